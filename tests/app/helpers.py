"""Functions that operate an `Application` without a window."""

import time

import numpy as np

from viewer.app.tools.pointer import PointerAction, PointerEvent


def update_until(app, condition):
    deadline = time.monotonic() + 60
    while True:
        delay = app.update()
        if condition():
            return
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0 if delay == 0 else 0.002)


def update_until_idle(app):
    update_until(app, lambda: app.is_idle)


def drag_pointer(app, pixels):
    """Press at the first of `pixels` and release at the last. A single pixel is a click."""
    app.tools.handle_pointer_event(PointerEvent(PointerAction.PRESS, pixels[0]))
    for pixel in pixels[1:]:
        app.tools.handle_pointer_event(PointerEvent(PointerAction.MOVE, pixel))
        app.update()
    app.tools.handle_pointer_event(PointerEvent(PointerAction.RELEASE, pixels[-1]))


def drag_positions(app, *positions):
    drag_pointer(app, [app.viewport.view.project(np.array(position)) for position in positions])


def click_positions(app, *positions):
    for position in positions:
        drag_positions(app, position)


def undo_all(app):
    """Undo every edit, and return their labels from the first to the last."""
    labels = []
    while label := app.store.undo_label:
        labels.insert(0, label)
        app.execute_command("edit.undo")
    return labels
