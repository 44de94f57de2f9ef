"""Resolves the `color_by` setting to a `ColorMapping`, using samples of each layer's topmost tiles."""

import numpy as np

from viewer.content.attributes import CLASSIFICATION
from viewer.core.arrays import Floats
from viewer.core.errors import UsageError
from viewer.document.settings import Settings
from viewer.geo.site import Site
from viewer.streaming.content_statistics import TileSample
from viewer.streaming.decoding import decode_tile, record_result
from viewer.streaming.layer import Layer
from viewer.streaming.streamer import Streamer
from viewer.streaming.tree import READ
from viewer.style import palettes
from viewer.style.color_mapping import (
    BUILT_IN_COLOR_MODES,
    HEIGHT,
    LEVEL,
    RGB,
    TILE,
    ColorMapping,
    ColorMappingKind,
    compute_heights,
    get_world_color_range,
)

_SAMPLED_TILE_COUNT = 8
_MAX_SEARCHED_TILE_COUNT = 64
# A range omits this fraction of the values at each end, so that outliers cannot take most of the palette.
_OUTLIER_FRACTION = 0.005


def list_color_modes(streamer: Streamer) -> list[str]:
    """Return the valid values of `color_by` for the tiles that were read so far."""
    attribute_names = streamer.content_statistics.summary.attribute_names
    return [*BUILT_IN_COLOR_MODES, *sorted(attribute_names.difference(BUILT_IN_COLOR_MODES))]


def validate_color_mode(streamer: Streamer, layers: list[Layer], name: str) -> None:
    """Raise a `UsageError` unless `name` is a built-in mode or an attribute of `layers`."""
    if name not in BUILT_IN_COLOR_MODES:
        _load_samples(streamer, layers)
        if name not in (modes := list_color_modes(streamer)):
            raise UsageError(f"--color-by got {name!r}; this data has {', '.join(modes)}")


def create_color_mapping(
    streamer: Streamer, layers: list[Layer], site: Site, settings: Settings
) -> ColorMapping | None:
    """Return the mapping for `settings.color_by`, and activate the point attribute that it reads."""
    name = settings.color_by
    if name == RGB:
        return None
    if name in (LEVEL, TILE):
        return ColorMapping(name, ColorMappingKind.BY_TILE, palettes.get_categorical_palette(), site)
    samples = _load_samples(streamer, layers)
    if name == CLASSIFICATION:
        return ColorMapping(name, ColorMappingKind.CLASS, palettes.get_class_palette(), site)
    if name == HEIGHT:
        kind, values = ColorMappingKind.HEIGHT, [compute_heights(each.positions, site) for each in samples]
    else:
        kind = ColorMappingKind.VALUE
        values = [sample.attributes.samples.get(name, np.zeros(0)) for sample in samples]
        streamer.set_active_attribute(name)
    value_range = get_world_color_range(site, settings) or _compute_value_range(values)
    return ColorMapping(name, kind, palettes.get_color_map(settings.color_map), site, value_range)


def _compute_value_range(values_by_tile: list[Floats]) -> tuple[float, float]:
    if not len(values := np.concatenate([np.zeros(0), *values_by_tile])):
        return 0, 1
    low, high = np.quantile(values, [_OUTLIER_FRACTION, 1 - _OUTLIER_FRACTION], method="nearest")
    if low == high:
        low, high = values.min(), values.max()
    return float(low), float(high if high > low else low + max(1, abs(low) / 1e6))


def _load_samples(streamer: Streamer, layers: list[Layer]) -> list[TileSample]:
    """Return samples of all `layers`, including hidden ones, so that hiding one recolors no other."""
    tiles = (tile for layer in layers for tile in _find_topmost_tiles(streamer, layer.root))
    return [sample for tile in tiles if (sample := _load_sample(streamer, tile))]


def _find_topmost_tiles(streamer: Streamer, root: int) -> list[int]:
    """Return the first tiles with content under `root`, which depend on neither the view nor loading."""
    tree, found = streamer.tree, list[int]()
    tiles, searched_count = np.array([root]), 0
    while len(tiles) and len(found) < _SAMPLED_TILE_COUNT and searched_count < _MAX_SEARCHED_TILE_COUNT:
        indices = np.linspace(0, len(tiles) - 1, min(len(tiles), _SAMPLED_TILE_COUNT)).astype(int)
        streamer.read_tiles_blocking(tiles := tiles[indices])
        has_content, searched_count = tree.states[tiles] == READ, searched_count + len(tiles)
        found += tiles[has_content].tolist()
        tiles = tree.get_children(tiles[~has_content])
        tiles = tiles[~tree.is_empty_subtree[tiles]]
    return found


def _load_sample(streamer: Streamer, tile: int) -> TileSample | None:
    statistics = streamer.content_statistics
    if sample := statistics.get_sample(tile):
        return sample
    result = decode_tile(streamer.tree, tile)
    if result.content:
        statistics.record_content(tile, result.content, keep_sample=True)
    else:  # The file was deleted. Recording the failure prevents another read in every frame.
        record_result(streamer.tree, tile, result)
        streamer.page_table.evict_tile(tile)
    return statistics.get_sample(tile)
