"""Converts splat files to tilesets with levels of detail. `pipeline.py` runs the stages."""

from collections.abc import Sequence
from pathlib import Path

from viewer.convert.splats.options import SplatOptions
from viewer.convert.splats.pipeline import convert_splats, write_splat_preview
from viewer.core import child_process
from viewer.core.tasks import ProgressCallback

__all__ = ["SplatOptions", "convert_splats", "convert_splats_in_subprocess", "write_splat_preview"]


def convert_splats_in_subprocess(
    inputs: Sequence[Path], output_directory: Path, options: SplatOptions, on_progress: ProgressCallback
) -> list[str]:
    """Run `convert_splats` in a child process, so that it does not block the UI.

    The child deletes `output_directory` if this process is killed.
    """
    arguments = [path.absolute() for path in inputs], output_directory, options
    return list(
        child_process.run_in_child_process(
            "viewer.convert.splats:convert_splats", arguments, output_directory, on_progress
        )
    )
