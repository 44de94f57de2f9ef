"""Draws the controls of the size of points."""

from viewer.app.application import Application
from viewer.document.settings import Settings
from viewer.document.values import POINT_MULTIPLIER, POINT_PIXELS, PointSize
from viewer.ui import widgets
from viewer.ui.bindings import change_settings


def has_points(app: Application) -> bool:
    return app.engine.streamer.content_statistics.summary.has_points


def draw_panel(app: Application) -> None:
    size, is_fixed = app.settings.point_size
    limits, value_format = (POINT_PIXELS, "%.1f px") if is_fixed else (POINT_MULTIPLIER, "%.2f x")
    if new_size := widgets.draw_slider("Size", size, limits, value_format, Settings.point_size.help, True):
        change_settings(app, point_size=PointSize(new_size, is_fixed))
    if widgets.draw_checkbox(
        "Fixed size in pixels", is_fixed, "Otherwise points are as large as their spacing."
    ):
        change_settings(app, point_size=None if is_fixed else "2px")
