"""Lists the tools, in the order in which their overlays are drawn."""

from viewer.app.tools import (
    clip,
    layer_placement,
    measurement,
    observer,
    pick,
    sight_line,
    sun_area,
    tile_inspection,
)
from viewer.app.tools.tool import Tool

TOOL_TYPES: list[type[Tool]] = [
    sight_line.SightLineTool,
    observer.ObserverTool,
    sun_area.SunAreaTool,
    layer_placement.LayerPlacementTool,
    clip.ClipTool,
    pick.PickTool,
    measurement.DistanceTool,
    measurement.HeightTool,
    measurement.AreaTool,
    measurement.VolumeTool,
    measurement.SectionTool,
    tile_inspection.TileInspectionTool,
]
