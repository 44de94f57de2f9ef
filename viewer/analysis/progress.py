"""Combines the progress of an analysis's stages into one fraction that never decreases."""

from contextlib import closing

from viewer.core.tasks import Progress, TaskSteps


def run_stage[T](steps: TaskSteps[T], description: str, index: int = 0, stage_count: int = 1) -> TaskSteps[T]:
    """Run `steps` as stage `index` of `stage_count`, and scale their progress to that stage's interval."""
    fraction = 0.0
    with closing(steps):
        while True:
            try:
                step = next(steps)
            except StopIteration as stop:
                result: T = stop.value
                return result
            if isinstance(step, Progress):
                fraction = max(fraction, step.fraction)
                step = Progress(description, index + fraction, stage_count)
            yield step
