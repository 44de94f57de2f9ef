"""Defines an open layer, and derives its world-space geometry from its placement."""

from dataclasses import dataclass, field, replace
from pathlib import PurePath
from typing import TYPE_CHECKING

import numpy as np

from viewer.core.arrays import Floats, Indices, normalize_vectors
from viewer.document.layer_spec import LayerSpec
from viewer.document.values import parse_position
from viewer.formats.scan_record import ScanRecord
from viewer.geo.ground_plane import get_world_heights
from viewer.geo.placement import LocalOrigin, Placement
from viewer.geo.site import Site, fit_enu_box, get_enu_axes
from viewer.geo.source_system import SourceSystem
from viewer.geo.volumes import BoundingVolumes
from viewer.layers.source import LayerSource
from viewer.streaming.bulk_search import Bulk
from viewer.streaming.tree import TileTree

if TYPE_CHECKING:
    from viewer.layers.converted_source import ConvertedSource

# Snap distances, relative to the half extent along the snapped axis and to the largest half extent.
_SNAP_FRACTION, _SNAP_LONGEST_FRACTION = 0.1, 0.001


@dataclass(frozen=True, eq=False)
class SourceBounds:
    """The measured bounds of a source, in layer space."""

    extent: BoundingVolumes | None
    """A box around all content, or None if the box around `bulk` takes its place."""
    bulk: Bulk
    is_on_globe: bool


@dataclass(frozen=True, eq=False)
class LayerGeometry:
    """The world-space bounds of a layer. `Layer` documents the fields."""

    extent: BoundingVolumes
    bulk: BoundingVolumes
    outline: Floats
    sample: Floats
    is_on_globe: bool
    base_height: float
    """The world height of the street level if `has_street_level`, or else of the bottom of the bulk."""
    has_street_level: bool


@dataclass(frozen=True, eq=False, kw_only=True)
class Layer:
    """A loaded layer. An edit of its spec produces a new `Layer` with the same tiles."""

    spec: LayerSpec = field(repr=False)
    """Its `source` includes any credentials, which `name` omits."""
    source: LayerSource
    converted_source: ConvertedSource | None
    """The preview or conversion that `source` reads, for a file that needs one."""
    name: str
    key: int
    """The value of `TileTree.layers` for its tiles. Reloading the layer changes it."""
    root: int
    is_splat_file: bool
    loaded_up_axis: str | None
    source_bounds: SourceBounds
    default_pivot: LocalOrigin
    """The center of the layer without a placement."""
    height_datum: str
    scan_record: ScanRecord
    geometry: LayerGeometry

    @property
    def id(self) -> int:
        assert self.spec.id is not None
        return self.spec.id

    @property
    def visible(self) -> bool:
        return self.spec.visible

    @property
    def placement(self) -> Placement | None:
        return self.spec.placement

    @property
    def extent(self) -> BoundingVolumes:
        """A box that contains all content. For splats, it is the bulk."""
        return self.geometry.extent

    @property
    def bulk(self) -> BoundingVolumes:
        """An east-north-up box around the decoded content, without outliers or the slack of loose volumes."""
        return self.geometry.bulk

    @property
    def outline(self) -> Floats:
        """The positions that framing fits into the view."""
        return self.geometry.outline

    @property
    def sample(self) -> Floats:
        """Evenly spaced positions in the bulk."""
        return self.geometry.sample

    @property
    def is_on_globe(self) -> bool:
        return self.geometry.is_on_globe

    @property
    def axes(self) -> Floats:
        return get_enu_axes(self.bulk.centers[0], self.is_on_globe)

    @property
    def center(self) -> LocalOrigin:
        return get_center(self.geometry)

    @property
    def withheld_count(self) -> int:
        """The number of points that were omitted from a scan because it flags them as withheld."""
        return self.scan_record.withheld_count

    @property
    def source_system(self) -> SourceSystem | None:
        """The coordinate system of a scan, unless the placement has invalidated it."""
        system, placement = self.scan_record.system, self.placement or Placement()
        if not system or bool(system.pipeline) != self.is_on_globe:
            return None
        return system if self.is_on_globe or placement.scale == 1 else None

    @property
    def title(self) -> str:
        return get_title(self.name)

    @property
    def is_outdated(self) -> bool:
        """Whether it shows the preview of a conversion that has since finished."""
        return bool(self.converted_source and self.converted_source.tileset_path.as_uri() != self.source.uri)


def place_layer(tree: TileTree, layer: Layer, placement: Placement | None) -> Layer:
    """Apply `placement` to the tiles of `layer`, and return the layer with its new geometry.

    It reads and evicts nothing. A placement without a pivot gets `layer.default_pivot`.
    """
    transform, bounds = None, layer.source_bounds
    if placement:
        pivot = placement.pivot or layer.default_pivot
        placement, transform = replace(placement, pivot=pivot), placement.compute_transform(pivot)
        bulk, linear, translation = bounds.bulk, transform[:3, :3].T, transform[:3, 3]
        outline, sample = bulk.outline @ linear + translation, bulk.sample @ linear + translation
        street_position = None
        if bulk.street_position is not None and not any(placement.turn[1:]):
            street_position = bulk.street_position @ linear + translation
        bounds = SourceBounds(
            bounds.extent.apply_transform(transform) if bounds.extent else None,
            Bulk(outline, sample, bulk.margin * placement.scale, street_position),
            (placement.anchor or pivot).on_globe,
        )
    geometry = compute_geometry(bounds)
    tree.set_layer_transform(tree.get_source_tile(layer.root), transform)
    return replace(layer, spec=replace(layer.spec, placement=placement), geometry=geometry)


def compute_geometry(bounds: SourceBounds) -> LayerGeometry:
    bulk_box = fit_enu_box(bounds.bulk.outline, bounds.is_on_globe)
    extent = bounds.extent or bulk_box
    bulk_box = _snap_to_extent(bulk_box, extent)
    outline = _compute_framing_outline(bounds.bulk, bulk_box if bulk_box.radii[0] else extent)
    base_height = _compute_base_height(bounds, bulk_box)
    has_street_level = bounds.bulk.street_position is not None
    return LayerGeometry(
        extent, bulk_box, outline, bounds.bulk.sample, bounds.is_on_globe, base_height, has_street_level
    )


def get_center(geometry: LayerGeometry) -> LocalOrigin:
    return LocalOrigin(parse_position(geometry.bulk.centers[0]), geometry.is_on_globe)


def get_title(layer_name: str) -> str:
    path = PurePath(layer_name)
    return path.parent.name if path.name == "tileset.json" else path.name


def get_visible_roots(layers: list[Layer]) -> Indices:
    return np.array([layer.root for layer in layers if layer.visible], int)


def get_visible_or_all(layers: list[Layer]) -> list[Layer]:
    return [layer for layer in layers if layer.visible] or list(layers)


def get_site_layers(layers: list[Layer]) -> list[Layer]:
    """Return the layers that define the site: the visible ones or, if any is on the globe, only those."""
    layers = get_visible_or_all(layers)
    return [layer for layer in layers if layer.is_on_globe] or layers


def get_unanchored_or_all(layers: list[Layer]) -> list[Layer]:
    """Return the `layers` that were not placed onto another, or all if every one was."""
    return [layer for layer in layers if not (layer.placement and layer.placement.anchor)] or layers


def get_extents(layers: list[Layer]) -> BoundingVolumes:
    return BoundingVolumes(np.concatenate([layer.extent.rows for layer in layers]))


def get_bulks(layers: list[Layer]) -> BoundingVolumes:
    return BoundingVolumes(np.concatenate([layer.bulk.rows for layer in layers]))


def compute_height_range(layers: list[Layer], site: Site) -> tuple[float, float]:
    """Return the heights above `site.ground_center` that span the 1st to 99th percentile of each layer."""
    limits = []
    for layer in get_visible_or_all(layers):
        heights = np.sort((layer.sample - site.ground_center) @ site.axes[2])
        limits += [heights[len(heights) // 100], heights[-1 - len(heights) // 100]]
    return min(limits), max(limits)


def _compute_base_height(bounds: SourceBounds, box: BoundingVolumes) -> float:
    """The bottom of the bulk's `box` is not curved and may have slack, so it only limits the margin."""
    bulk = bounds.bulk
    if bulk.street_position is not None:
        return float(get_world_heights(bulk.street_position, bounds.is_on_globe))
    slack = ((bulk.outline - box.centers[0]) @ box.axes[0, 2]).min() + box.half_extents[0, 2]
    return float(get_world_heights(bulk.outline, bounds.is_on_globe).min() - np.clip(slack, 0, bulk.margin))


def _compute_framing_outline(bulk: Bulk, box: BoundingVolumes) -> Floats:
    # A single point, or collinear points, determine no camera distance.
    if np.sort(np.ptp(bulk.outline @ box.axes[0].T, axis=0))[1] <= box.radii[0] / 500:
        return box.compute_corners()
    return bulk.outline + normalize_vectors(bulk.outline - box.centers[0]) * bulk.margin


def _snap_to_extent(bulk: BoundingVolumes, extent: BoundingVolumes) -> BoundingVolumes:
    """Move each face of `bulk` to that of `extent` if it is near, since coarse tiles miss the extremes."""
    axes, center, half_extents = bulk.axes[0], bulk.centers[0], bulk.half_extents[0]
    measured = np.stack([-half_extents, half_extents])
    declared = np.stack(extent.compute_bounds(axes, center))
    tolerance = _SNAP_FRACTION * half_extents + _SNAP_LONGEST_FRACTION * half_extents.max()
    bounds = np.where(np.abs(declared - measured) <= tolerance, declared, measured)
    return BoundingVolumes.from_points((center + bounds @ axes)[None], axes[None])
