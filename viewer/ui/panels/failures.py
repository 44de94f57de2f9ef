"""Lists the tiles and layers that could not be loaded."""

from viewer.app.application import Application
from viewer.ui import theme, widgets
from viewer.ui.bindings import draw_command_button

_MAX_LISTED_COUNT = 50


def draw_panel(app: Application) -> None:
    failures = app.engine.failures
    draw_command_button(app, "file.retry")
    for failure in failures[:_MAX_LISTED_COUNT]:
        widgets.draw_text(failure.tile, theme.WARNING_COLOR)
        widgets.draw_note(failure.cause)
    if len(failures) > _MAX_LISTED_COUNT:
        widgets.draw_note(f"And {len(failures) - _MAX_LISTED_COUNT:,} more; all are printed on closing.")
