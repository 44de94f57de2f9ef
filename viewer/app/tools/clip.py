"""The tool that creates the clip box at the center of the view, and resizes, moves and rotates it."""

import itertools
import math
from collections.abc import Hashable, Iterator
from enum import StrEnum

import numpy as np

from viewer.app.commands.command import Command
from viewer.app.tools.drag_geometry import (
    MIN_VIEW_SINE,
    compute_axis_offset,
    compute_plane_offset,
    create_ray,
)
from viewer.app.tools.overlay import Color, Handle, Line, Marker, Shape
from viewer.app.tools.pointer import Pixel
from viewer.app.tools.tool import Drag, Tool
from viewer.core.arrays import Floats
from viewer.geo.clip import ClipVolume
from viewer.geo.volumes import CORNER_SIGNS

_MENU = ("Tools", "Clip")
# The key of a face's handle is its axis and sign.
_MOVE_KEY, _ROTATE_KEY = "move", "rotate"
_ROTATION_HANDLE_DISTANCE = 1.3
_EDGES = [
    pair for pair in itertools.combinations(CORNER_SIGNS, 2) if np.count_nonzero(pair[0] != pair[1]) == 1
]


class ClipShape(StrEnum):
    BOX = "box"
    UPRIGHT = "upright"
    LEVEL = "level"


_DESCRIPTIONS = {
    ClipShape.BOX: "Keep what is inside a box",
    ClipShape.UPRIGHT: "Keep an upright slab, like a section",
    ClipShape.LEVEL: "Keep a level slab, like a floor plan",
}


class ClipTool(Tool):
    id, title = "clip", "Clip"

    def reset(self) -> None:
        self.shows_handles = True

    @property
    def shape(self) -> ClipShape | None:
        if (clip := self.app.settings.clip) is None:
            return None
        if clip.sizes.all():
            return ClipShape.BOX
        return ClipShape.UPRIGHT if clip.width or clip.length else ClipShape.LEVEL

    def list_commands(self) -> list[Command]:
        def create_shape_command(shape: ClipShape) -> Command:
            return Command(
                f"clip.{shape}",
                shape.title(),
                _MENU,
                lambda app: self.create_clip(shape),
                f"{_DESCRIPTIONS[shape]}. It starts at the center of the view",
                is_checked=lambda app: self.shape == shape,
            )

        off_command = Command(
            "clip.off",
            "Off",
            _MENU,
            lambda app: self.set_clip("Remove clip", None),
            "Show everything",
            is_checked=lambda app: self.shape is None,
        )
        return [off_command, *map(create_shape_command, ClipShape)]

    def set_clip(self, label: str, clip: object, merge_key: Hashable = None) -> None:
        self.app.apply_edit(label, lambda document: document.change_settings(clip=clip), merge_key)

    def create_clip(self, shape: ClipShape) -> None:
        """Put a clip at the center of the view, aligned with the camera and small enough to be seen whole."""
        viewport, site, view = self.app.viewport, self.app.engine.site, self.app.viewport.view
        surface = viewport.read_position(view.size[0] / 2, view.size[1] / 2)
        center = site.bulk_center if surface is None else surface
        visible_size = abs(view.get_pixel_size(center)) * min(view.size)
        side = min(0.45 * visible_size, float(site.bulk.half_extents[0, :2].max()) or site.bulk_radius)
        east, north, _ = site.axes @ view.axes[0]
        heading = round(math.degrees(math.atan2(-north, east))) % 360
        data_height = 2.1 * site.bulk.half_extents[0, 2]
        if shape == ClipShape.BOX and 0 < data_height <= side:
            center = center + (site.bulk_center - center) @ site.axes[2] * site.axes[2]
        height = min(data_height, side) or side
        sizes = {
            ClipShape.BOX: (side, side, height),
            ClipShape.UPRIGHT: (0, side / 10, 0),
            ClipShape.LEVEL: (0, 0, height / 5),
        }
        self.set_clip("Add clip", (*center, *sizes[shape], heading))
        self.shows_handles = True

    def continue_drag(self, drag: Drag, pixel: Pixel) -> None:
        if self.app.settings.clip and (start_clip := drag.start_document.settings.clip):
            label = {_MOVE_KEY: "Move clip", _ROTATE_KEY: "Rotate clip"}.get(drag.handle.key, "Resize clip")
            self.set_clip(label, self._compute_dragged_clip(start_clip, drag, pixel), drag)

    def describe_overlay(self) -> Iterator[Shape]:
        if (clip := self.app.settings.clip) is None or not self.shows_handles:
            return
        center, half_axes = np.array(clip.centre), self._compute_half_axes(clip)
        for start, end in _EDGES:
            yield Line(center + start @ half_axes, center + end @ half_axes)
        if self.shape != ClipShape.LEVEL:
            position = center + _ROTATION_HANDLE_DISTANCE * half_axes[0]
            yield Line(center + half_axes[0], position)
            yield self._create_handle(position, Color.GREEN, _ROTATE_KEY, "Drag to turn the clip")
        for axis, sign in itertools.product(np.flatnonzero(clip.sizes).tolist()[::-1], (-1, 1)):
            position = center + sign * half_axes[axis]
            yield self._create_handle(position, Color.WHITE, (axis, sign), "Drag to move this side")
        yield self._create_handle(center, Color.YELLOW, _MOVE_KEY, "Drag to move the clip")

    def _create_handle(self, position: Floats, color: Color, key: object, tooltip: str) -> Marker:
        if self.app.tools.active:
            return Marker(position, color)
        return Handle(position, color, key=key, tooltip=tooltip)

    def _compute_dragged_clip(self, clip: ClipVolume, drag: Drag, pixel: Pixel) -> ClipVolume:
        """Return `clip`, which is from the start of `drag`, as it is with the pointer at `pixel`."""
        site, view, position = self.app.engine.site, self.app.viewport.view, drag.handle.position
        start, end = (create_ray(view, each, site.bulk_radius) for each in (drag.start_pixel, pixel))
        axes, bounded_axes = clip.get_axes(site.axes), np.flatnonzero(clip.sizes).tolist()
        if drag.handle.key not in (_MOVE_KEY, _ROTATE_KEY):
            axis, sign = drag.handle.key
            return clip.move_face(
                axis, sign, sign * compute_axis_offset(position, axes[axis], start, end), site.axes
            )
        if drag.handle.key == _MOVE_KEY and len(bounded_axes) == 1:
            normal = axes[bounded_axes[0]]
            return clip.translate_by(normal * compute_axis_offset(position, normal, start, end))
        normal = axes[2] if abs(start.direction @ axes[2]) > MIN_VIEW_SINE else start.direction
        offset = compute_plane_offset(position, normal, start, end)
        if drag.handle.key == _MOVE_KEY:
            return clip.translate_by(offset)
        east, north, _ = site.axes @ (position + offset - clip.centre)
        return clip._replace(heading=math.degrees(math.atan2(-north, east)) % 360)

    def _compute_half_axes(self, clip: ClipVolume) -> Floats:
        """Return the vectors from the center to three faces. An unbounded size is drawn to fit the view."""
        site, view = self.app.engine.site, self.app.viewport.view
        max_radius = 0.35 * view.get_pixel_size(np.array(clip.centre)) * min(view.size)
        axes, min_radius = clip.get_axes(site.axes), min(max_radius, site.bulk_radius) / 8
        radii = np.clip(site.bulk.compute_projected_radii(axes)[0], min_radius, max_radius)
        return axes * np.where(clip.sizes > 0, clip.half_extents, radii)[:, None]
