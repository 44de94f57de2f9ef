"""Draws the controls of the size and lighting of Gaussian splats."""

from viewer.app.application import Application
from viewer.document.settings import Settings
from viewer.document.values import SPLAT_SCALE
from viewer.ui import widgets
from viewer.ui.bindings import change_settings, draw_setting_checkbox


def has_splats(app: Application) -> bool:
    return app.engine.streamer.content_statistics.summary.has_splats


def draw_panel(app: Application) -> None:
    scale, tooltip = app.settings.splat_scale, Settings.splat_scale.help
    if new_scale := widgets.draw_slider("Scale", scale, SPLAT_SCALE, "%.2f x", tooltip, True):
        change_settings(app, splat_scale=new_scale)
    draw_setting_checkbox(app, "Receive shadows", Settings.splats_receive)
