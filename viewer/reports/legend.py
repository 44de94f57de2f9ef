"""Describes the legends that explain the colors of a frame."""

import math
from dataclasses import dataclass, field

import numpy as np

from viewer.core.arrays import Floats
from viewer.document.settings import Settings
from viewer.engine.viewport import Viewport
from viewer.geo import asprs
from viewer.geo.datums import BY_LAYER_SUFFIX, ELLIPSOIDAL, UNKNOWN_DATUM
from viewer.geo.site import UNKNOWN_UNIT
from viewer.render.analysis_overlay import SUN_HOURS_COLORS, SunMap
from viewer.streaming.frame_plan import FramePlan
from viewer.streaming.streamer import Streamer
from viewer.style.color_mapping import LEVEL, TILE, ColorMapping, ColorMappingKind
from viewer.style.height_scale import HeightScale

MAX_TITLE_LENGTH = 30
_HEIGHT_TITLES = {ELLIPSOIDAL: "Ellipsoidal height", UNKNOWN_DATUM: "Height (datum unknown)"}


@dataclass(frozen=True, eq=False)
class Legend:
    """Has either a `ramp` of color stops over `value_range`, or `swatches`, which are colors by label."""

    title: str
    ramp: Floats | None = None
    value_range: tuple[float, float] = (0, 1)
    swatches: dict[str, Floats] = field(default_factory=dict)

    @property
    def ticks(self) -> list[tuple[float, str]]:
        """The fraction of the ramp and the label of each tick. Longer labels give fewer ticks."""
        low, high = self.value_range
        decimals = max(0, 2 - math.floor(math.log10(abs(high - low) or 1)))
        format_spec = f".{decimals}f" if decimals < 7 and max(abs(low), abs(high)) < 1e12 else ".6g"
        max_length = max(len(format(end, format_spec)) for end in self.value_range)
        fractions = np.linspace(0, 1, 5 if max_length <= 4 else 3 if max_length <= 7 else 2).tolist()
        return [(fraction, format(low + fraction * (high - low), format_spec)) for fraction in fractions]


def list_legends(viewport: Viewport) -> list[Legend]:
    """Return the legends of the colors in the current plan of `viewport`."""
    sun_map = viewport.engine.overlays.sun_map
    legends = (
        create_sun_legend(sun_map) if sun_map else None,
        create_color_legend(viewport.plan, viewport.engine.streamer),
    )
    return list(filter(None, legends))


def create_sun_legend(sun_map: SunMap) -> Legend:
    return Legend(f"Hours of sun, {sun_map.day}", SUN_HOURS_COLORS, (0, sun_map.daylight_hours))


def create_color_legend(plan: FramePlan, streamer: Streamer) -> Legend | None:
    """Return the legend of `plan.color_mapping`, with only the classes or levels of the drawn tiles."""
    mapping, tiles = plan.color_mapping, plan.selection.tiles
    if mapping is None or mapping.name == TILE:
        return None
    if mapping.kind == ColorMappingKind.CLASS:
        codes = [
            code
            for code in streamer.content_statistics.get_classes(tiles)
            if code not in plan.visibility_filter.hidden_classes
        ]
        return Legend(
            "Classification", swatches={asprs.get_class_label(each): mapping.palette[each] for each in codes}
        )
    if mapping.name == LEVEL:
        levels = np.unique(mapping.get_palette_indices(streamer.tree, tiles)).tolist()
        return Legend("Level", swatches={str(level): mapping.palette[level] for level in levels})
    if mapping.kind == ColorMappingKind.HEIGHT:
        return _create_height_legend(mapping, plan.settings)
    return Legend(mapping.name.capitalize(), mapping.palette, mapping.value_range)


def _create_height_legend(mapping: ColorMapping, settings: Settings) -> Legend:
    """Return a legend of heights, in the same datum and unit as a picked height."""
    scale = HeightScale.from_settings(mapping.site, settings)
    title, unit = scale.coordinates.datum, scale.coordinates.height_unit
    if not mapping.site.is_on_globe:
        title = "Height"
    elif title.endswith(BY_LAYER_SUFFIX):
        title = "Height (mixed datums)"
    else:
        title = _HEIGHT_TITLES.get(title, title)
    if unit != UNKNOWN_UNIT:
        title = f"{title[: MAX_TITLE_LENGTH - len(unit) - 2]}, {unit}"
    return Legend(title, mapping.palette, scale.to_display_range(mapping.value_range))
