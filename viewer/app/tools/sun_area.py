"""The tool that limits the sun map to an area, and shows the hours under the pointer."""

from collections.abc import Iterator

from viewer.analysis.sun_hours import probe_sun_map
from viewer.app.tools.overlay import Shape, Tooltip
from viewer.app.tools.pointer import Pixel
from viewer.app.tools.tool import Tool
from viewer.document.settings import Settings
from viewer.document.values import DISTANCE_RANGE, SunArea, parse_position

_MAX_DEFAULT_RADIUS = 200


class SunAreaTool(Tool):
    id, title = "sun_area", "Choose an area"
    description = Settings.sun_area.help.removesuffix(".")
    prompt = "Click the center of the area"

    @property
    def is_enabled(self) -> bool:
        return self.app.settings.sun_hours is not None

    def handle_click(self, pixel: Pixel) -> None:
        app, area = self.app, self.app.settings.sun_area
        if (center := app.viewport.read_position(*pixel)) is not None:
            default_radius = min(
                max(app.engine.site.bulk_radius / 4, DISTANCE_RANGE.low), _MAX_DEFAULT_RADIUS
            )
            app.tools.activate_tool(None)
            app.change_settings(
                sun_area=SunArea(parse_position(center), area.radius if area else default_radius)
            )

    def describe_overlay(self) -> Iterator[Shape]:
        app, tools, sun_map = self.app, self.app.tools, self.app.engine.overlays.sun_map
        if not (sun_map and tools.pointer and tools.is_hovering) or tools.active:
            return
        if (position := app.positions.poll_position("pointer", tools.pointer)) is not None:
            tolerance = app.viewport.view.get_pixel_size(position)
            hours = probe_sun_map(app.engine.create_analysis_context(), sun_map, position, tolerance)
            yield Tooltip("Not on the map" if hours is None else f"{hours:.1f} hours of sun")
