"""Draws the controls of the clip box or slab."""

import numpy as np
from imgui_bundle import imgui

from viewer.app.application import Application
from viewer.app.tools.clip import ClipShape, ClipTool
from viewer.document.values import NumberRange
from viewer.ui import widgets
from viewer.ui.bindings import draw_command_button, get_merge_key

_SIZE_TOOLTIPS = {"Width": "Across the heading.", "Length": "Along the heading.", "Height": "Upwards."}
_HANDLES_TOOLTIP = (
    "Drag a white handle to move a side, the yellow one to move it all, the green one to turn it."
)


def draw_panel(app: Application) -> None:
    tool = app.tools.get_tool(ClipTool)
    draw_command_button(app, "clip.off")
    for shape in ClipShape:
        imgui.same_line()
        draw_command_button(app, f"clip.{shape}")
    if (clip := app.settings.clip) is None:
        return
    unit, meters_per_unit = app.engine.coordinates.linear_unit
    radius, is_slab = app.engine.site.bulk_radius / meters_per_unit, np.count_nonzero(clip.sizes) == 1
    for axis, (name, tooltip) in enumerate(_SIZE_TOOLTIPS.items()):
        label, size = "Thickness" if is_slab else name, clip.sizes[axis] / meters_per_unit
        limits = NumberRange(radius / 5000, max(2 * radius, size))
        if size and (new_size := widgets.draw_slider(label, size, limits, f"%.2f {unit}", tooltip, True)):
            tool.set_clip("Resize clip", clip.resize_axis(axis, new_size * meters_per_unit), get_merge_key())
    if tool.shape != ClipShape.LEVEL:
        limits, tooltip = NumberRange(0, 360), "Clockwise from north."
        if (
            heading := widgets.draw_slider("Heading", clip.heading % 360, limits, "%.1f°", tooltip)
        ) is not None:
            tool.set_clip("Rotate clip", clip._replace(heading=heading), get_merge_key())
    if widgets.draw_checkbox("Show the handles", tool.shows_handles, _HANDLES_TOOLTIP):
        tool.shows_handles = not tool.shows_handles
