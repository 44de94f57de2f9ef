"""Draws the notification, and the progress of tiles, tasks and exports."""

import time
from typing import Any

from imgui_bundle import ImVec2, imgui

from viewer.app.application import Application
from viewer.app.operations import PROGRESS_DELAY_SECONDS
from viewer.core.tasks import Task
from viewer.engine.overlay_analyses import SUN_MAP_KEY
from viewer.ui import theme, widgets

_EXPORT_POPUP = "Saving"


def draw_status(app: Application) -> None:
    screen, em, request = imgui.get_io().display_size, imgui.get_font_size(), app.viewport.tile_request
    message, tasks = app.notifications.message, _list_cancelable_tasks(app)
    analysis = None if app.exports.current else app.engine.scheduler.foreground_task
    pending_count = 0 if app.exports.current else request.pending_count
    if not (message or tasks or analysis or pending_count):
        return
    width = (26 if message or tasks else 15) * em
    imgui.set_next_window_pos(ImVec2(screen.x / 2, screen.y - 4.6 * em), pivot=ImVec2(0.5, 1))
    imgui.set_next_window_size_constraints(ImVec2(width, 0), ImVec2(width, screen.y))
    flags = theme.FIXED_WINDOW_FLAGS | imgui.WindowFlags_.no_focus_on_appearing
    imgui.begin("Status", flags=flags | (0 if tasks or analysis else imgui.WindowFlags_.no_inputs))
    with widgets.enter_scope("Status"):
        if message:
            widgets.draw_text(message)
        if pending_count:
            loaded_count = request.requested_count - pending_count
            widgets.draw_note(f"Loading {loaded_count:,} of {request.requested_count:,} tiles")
            widgets.draw_progress_bar(loaded_count / request.requested_count)
        for index, (task, text) in enumerate(tasks.items()):
            widgets.draw_note(text)
            widgets.draw_progress_bar(task.progress.fraction)
            if widgets.draw_button(f"Cancel##{index}"):
                app.operations.cancel_task(task)
        if analysis:
            widgets.draw_note(analysis.title)
            widgets.draw_progress_bar(analysis.progress.fraction)
            if analysis is app.engine.analyses.get_task(SUN_MAP_KEY) and widgets.draw_button("Cancel"):
                app.change_settings(sun_hours=None)
    imgui.end()


def draw_export_progress(app: Application) -> None:
    """The popup is modal, since an export fails if its layers change."""
    export = app.exports.current
    elapsed_seconds = time.perf_counter() - export.started_at if export else 0
    if elapsed_seconds > PROGRESS_DELAY_SECONDS and not imgui.is_popup_open("", imgui.PopupFlags_.any_popup):
        imgui.open_popup(_EXPORT_POPUP)
    imgui.set_next_window_pos(imgui.get_main_viewport().get_center(), pivot=ImVec2(0.5, 0.5))
    flags = imgui.WindowFlags_.no_decoration | imgui.WindowFlags_.always_auto_resize
    if not imgui.begin_popup_modal(_EXPORT_POPUP, flags=flags)[0]:
        return
    if export:
        (width, height), fraction = export.size, export.task.progress.fraction
        imgui.text_unformatted(f"{export.task.title}, {width} x {height}")
        widgets.draw_progress_bar(fraction, 20 * imgui.get_font_size())
        widgets.draw_note(f"{fraction:.0%} in {elapsed_seconds:.0f} s")
        with widgets.enter_scope(_EXPORT_POPUP):
            if widgets.draw_button("Cancel", "Stop, and keep nothing (Esc)."):
                app.exports.cancel_export()
    if not app.exports.current:
        imgui.close_current_popup()
    imgui.end_popup()


def describe_task(task: Task[Any]) -> str:
    stage = task.progress.description
    return f"{task.title}..." if stage == task.title else f"{task.title}. {stage}..."


def _list_cancelable_tasks(app: Application) -> dict[Task[Any], str]:
    """Return the text for each background task, except the one that a dialog shows."""
    tasks = [*app.operations.slow_tasks, *app.engine.layer_set.load_tasks]
    texts = {task: describe_task(task) for task in tasks if task is not app.files.dialog_task}
    for layer in app.engine.layers:
        if layer.converted_source and (task := layer.converted_source.task):
            texts[task] = f"This is a preview of {layer.title}. {task.progress.description}..."
    return texts
