"""Places the ground plane, at the height in the settings or else at the base of the layers."""

from dataclasses import replace

from viewer.document.settings import Settings
from viewer.geo.ground_plane import GroundPlane
from viewer.geo.site import Site
from viewer.streaming.layer import Layer, get_site_layers, get_unanchored_or_all
from viewer.style.height_scale import get_world_ground_height


def create_ground_plane(layers: list[Layer], site: Site, settings: Settings) -> GroundPlane | None:
    """Return the ground plane, or None if it is off.

    A layer that was put onto another does not move the plane. At the bottom of a scan or of terrain it hides
    nothing, because finer tiles than those measured may reach lower.
    """
    if not settings.ground:
        return None
    if (height := get_world_ground_height(site, settings)) is not None:
        return GroundPlane.from_height(site, height, hides_content=True)
    geometries = [layer.geometry for layer in get_unanchored_or_all(get_site_layers(layers))]
    lowest = min(geometries, key=lambda geometry: geometry.base_height)
    return GroundPlane.from_height(site, lowest.base_height, lowest.has_street_level)


def create_shadow_catcher(layers: list[Layer], site: Site, settings: Settings) -> GroundPlane | None:
    """Return a plane for the shadows of a city that has no terrain, unless the user has set `ground`."""
    if "ground" in settings.overrides or settings.background != "sky":
        return None
    if not all(layer.geometry.has_street_level for layer in get_unanchored_or_all(get_site_layers(layers))):
        return None
    plane = create_ground_plane(layers, site, settings.replace(ground=True))
    return plane and replace(plane, hides_content=False, is_shadow_catcher=True)
