"""The separate stages of `Scene.render`, for tests that inspect them."""

from viewer.export.images import resolve_image
from viewer.reports.status import compute_frame_statistics


def load_view(scene):
    scene.run_task(scene.viewport.load_view())


def read_image(scene):
    """Return the last frame that was drawn, without loading or drawing anything else."""
    return scene.run_task(resolve_image(scene.viewport))


def get_statistics(scene):
    return compute_frame_statistics(scene.viewport)
