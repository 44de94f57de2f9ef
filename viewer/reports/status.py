"""Counts what a frame drew, and lists likely reasons why it differs from what the user expects."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from viewer.content.pages import PAGE_BYTES
from viewer.engine.viewport import Viewport
from viewer.formats.scan_record import ScanRecord, format_named_messages
from viewer.geo.datums import BY_LAYER_SUFFIX
from viewer.geo.site import Site
from viewer.geo.units import identify_unit
from viewer.streaming.layer import Layer, get_extents
from viewer.style.visibility_filter import VisibilityFilter


@dataclass(frozen=True)
class FrameStatistics:
    tiles: int
    points: int
    splats: int
    triangles: int
    fallback_tiles: int
    shadow_only_tiles: int
    cascades: int
    cache_bytes: int
    gpu_bytes: int


def compute_frame_statistics(viewport: Viewport) -> FrameStatistics:
    plan, streamer = viewport.plan, viewport.engine.streamer
    tiles = plan.selection.tiles
    casters = {tile for _, selection in plan.cascades for tile in selection.tiles.tolist()}
    return FrameStatistics(
        tiles=len(tiles),
        points=int(streamer.tree.point_counts[tiles].sum()),
        splats=int(streamer.tree.splat_counts[tiles].sum()),
        triangles=int(streamer.tree.triangle_counts[tiles].sum()),
        fallback_tiles=int(np.count_nonzero(plan.selection.fallback_levels)),
        shadow_only_tiles=len(casters - set(tiles.tolist())),
        cascades=len(plan.cascades),
        cache_bytes=streamer.page_table.used_page_count * PAGE_BYTES,
        gpu_bytes=viewport.engine.resources.tile_resources.byte_count,
    )


def list_view_warnings(viewport: Viewport) -> list[str]:
    """Return likely reasons why `viewport` does not show its layers as expected."""
    if viewport.engine.layer_set.placeholder:
        return []
    layers, site, view, eye = viewport.layers, viewport.engine.site, viewport.view, viewport.camera.position
    visibility_filter = VisibilityFilter.from_settings(viewport.settings, site)
    warnings = []
    if len({layer.is_on_globe for layer in layers if layer.visible}) > 1:
        warnings.append("Some layers are on the globe and some are not, so they lie far apart.")
    if not all(
        site.is_level_at(layer.bulk.centers[0]) for layer in layers if layer.visible and layer.is_on_globe
    ):
        warnings.append("The layers are far apart on the globe, and up and the sun are the first one's.")
    if site.height_datum.endswith(BY_LAYER_SUFFIX):
        datums = site.height_datum.removesuffix(BY_LAYER_SUFFIX)
        warnings.append(f"The layers' height datums differ ({datums}), so they may be tens of metres apart.")
    warnings += _describe_mixed_systems(site)
    if not visibility_filter.intersects_volumes(get_extents(layers)).any():
        warnings.append("The clip lies outside the data. Is it in the same coordinates?")
    if not view.intersects_volumes(get_extents(layers)).any():
        warnings.append("The camera faces away from the data.")
    elif view.get_pixels_per_unit(site.box.compute_distances(eye))[0] * site.radius < 1:
        warnings.append(
            "The camera is so far away that the data is under a pixel. Is it in the same coordinates?"
        )
    return warnings + _list_scan_messages(layers, lambda record: record.warnings)


def list_placement_notes(layers: list[Layer]) -> list[str]:
    """Return how the visible scans among `layers` were placed, and how accurately."""
    return _list_scan_messages(layers, lambda record: record.notes)


def _list_scan_messages(
    layers: list[Layer], get_messages: Callable[[ScanRecord], Iterable[str]]
) -> list[str]:
    return format_named_messages(
        (layer.title, message)
        for layer in layers
        if layer.visible
        for message in get_messages(layer.scan_record)
    )


def _describe_mixed_systems(site: Site) -> list[str]:
    systems = [system for system in site.source_systems if system]
    if not site.is_on_globe:
        units = sorted({identify_unit(system.height_metres).name for system in systems})
        message = f"The layers' units differ ({', '.join(units)}), so they are not to one scale."
        return [message] if len(units) > 1 else []
    if len(labels := list(dict.fromkeys(system.label for system in systems))) > 1:
        return [
            f"The layers' grids differ ({'; '.join(labels)}). Without --crs, coordinates are in the first."
        ]
    if len({system.pipeline for system in systems}) > 1:
        return [
            "The layers were placed by different transformations, so they may not meet. "
            "Convert them together to use one."
        ]
    return []
