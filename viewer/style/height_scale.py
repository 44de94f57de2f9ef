"""Converts the heights in the settings between world meters and the displayed unit and datum."""

from dataclasses import dataclass

from viewer.document.settings import Settings
from viewer.geo.coordinates import Coordinates, get_site_coordinates
from viewer.geo.site import Site

type ValueRange = tuple[float, float]


@dataclass(frozen=True)
class HeightScale:
    """It assumes that the geoid height is constant across `site`."""

    coordinates: Coordinates
    site: Site

    @classmethod
    def from_settings(cls, site: Site, settings: Settings) -> HeightScale:
        return cls(get_site_coordinates(site, settings.crs, settings.units), site)

    def to_display_height(self, world_height: float) -> float:
        return round(self.coordinates.to_display_height(world_height, self.site.bulk_center), 9)

    def to_world_height(self, display_height: float) -> float:
        return round(self.coordinates.to_world_height(display_height, self.site.bulk_center), 9)

    def to_display_range(self, world_range: ValueRange) -> ValueRange:
        low, high = (self.coordinates.to_display_height(end, self.site.bulk_center) for end in world_range)
        return _round_range(low, high)

    def to_world_range(self, display_range: ValueRange) -> ValueRange:
        low, high = (self.coordinates.to_world_height(end, self.site.bulk_center) for end in display_range)
        return _round_range(low, high)


def get_world_ground_height(site: Site, settings: Settings) -> float | None:
    """Return `settings.ground_height` in world meters."""
    if settings.ground_height is None:
        return None
    return HeightScale.from_settings(site, settings).to_world_height(settings.ground_height)


def _round_range(low: float, high: float) -> ValueRange:
    """Round `low` and `high`, so that a round trip leaves them unchanged, unless that makes them equal."""
    rounded = round(low, 9), round(high, 9)
    return rounded if rounded[0] != rounded[1] else (low, high)
