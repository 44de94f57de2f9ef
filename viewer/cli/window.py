"""`tileview window`: opens the interactive window."""

from pathlib import Path

from viewer.cli import options
from viewer.cli.console import report_failures
from viewer.document.settings import Settings


@options.add_sources
@options.add_camera_option
@options.add_header_option
@options.add_setting_options(Settings.get_declarations())
def open_window(sources: list[str], camera: Path | None, header: list[str], settings: Settings) -> None:
    """Open the window. This is the default command."""
    from contextlib import closing

    from viewer.app.startup import open_workspace

    with closing(open_workspace(sources, camera, settings, header, is_interactive=True)) as workspace:
        # The GUI libraries are imported while the first tiles decode.
        from viewer.ui.window import run_window

        report_failures(run_window(workspace, sources, fits_camera=camera is None))
