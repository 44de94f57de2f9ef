"""Draws the controls of the level of detail and of the memory budget."""

from imgui_bundle import imgui

from viewer.app.application import Application
from viewer.document.settings import Settings
from viewer.document.values import GPU_MEMORY, NumberRange
from viewer.ui import theme, widgets
from viewer.ui.bindings import change_settings

_SSE_LIMITS = NumberRange(0.5, 128)


def draw_panel(app: Application) -> None:
    sse, budget = app.settings.sse, app.engine.cache_budget
    if widgets.draw_checkbox(
        "Automatic", sse is None, "Smooth in motion, and about a point a pixel at rest."
    ):
        change_settings(app, sse=16 if sse is None else None)
    if sse and (
        new_sse := widgets.draw_slider("Error", sse, _SSE_LIMITS, "%.1f px", Settings.sse.help, True)
    ):
        change_settings(app, sse=new_sse)
    # A new budget empties the cache, so it applies only when the slider is released.
    storage, key = imgui.get_state_storage(), imgui.get_id("budget")
    megabytes, limits = (
        budget.resolve_megabytes(app.settings.gpu_memory),
        NumberRange(GPU_MEMORY.low, budget.max_megabytes),
    )
    if new_budget := widgets.draw_slider(
        "Memory", megabytes, limits, "%.0f MB", Settings.gpu_memory.help, True
    ):
        storage.set_int(key, round(new_budget))
    if imgui.is_item_deactivated_after_edit() and storage.get_int(key):
        change_settings(app, gpu_memory=storage.get_int(key))
        storage.set_int(key, 0)
    if app.viewport.plan.is_memory_limited:
        widgets.draw_text("Detail is limited by memory.", theme.WARNING_COLOR)
