"""Collects the content types, attribute names and attribute samples of the tiles that were read."""

from collections import defaultdict
from dataclasses import dataclass, field, replace

from viewer.content.attributes import PointAttributes
from viewer.content.pages import PackedContent
from viewer.core.arrays import Floats, Indices
from viewer.streaming.tree import RETIRED, TileTree

# Color ranges sample the topmost tiles, which arrive first. Any other tile can be decoded again.
_MAX_SAMPLE_COUNT = 32


@dataclass(frozen=True, eq=False)
class TileSample:
    positions: Floats
    attributes: PointAttributes


@dataclass
class ContentSummary:
    attribute_names: set[str] = field(default_factory=set)
    classes: set[int] = field(default_factory=set)
    has_points: bool = False
    has_splats: bool = False
    needs_shading: bool = False
    """Whether any content is lit by its normals, or is colored by height because it has no color."""

    def merge_summary(self, other: ContentSummary) -> None:
        for name, value in vars(other).items():
            vars(self)[name] |= value


class ContentStatistics:
    def __init__(self, tree: TileTree) -> None:
        self._tree, self._generation = tree, tree.generation
        self._summaries = defaultdict[int, ContentSummary](ContentSummary)
        """By source tile."""
        self._samples: dict[int, TileSample] = {}
        """By tile, in layer space."""
        self._classes: dict[int, frozenset[int]] = {}
        """By tile, for every tile that has attributes."""

    @property
    def summary(self) -> ContentSummary:
        """The summary of all open layers."""
        self._discard_dropped_tiles()
        total = ContentSummary()
        for source_tile, summary in self._summaries.items():
            if self._tree.layers[source_tile] != RETIRED:
                total.merge_summary(summary)
        return total

    @property
    def tiles_with_attributes(self) -> list[int]:
        self._discard_dropped_tiles()
        return list(self._classes)

    def record_content(self, tile: int, content: PackedContent, keep_sample: bool = False) -> None:
        """Add the `content` of `tile`. With `keep_sample`, its sample is kept even past the limit."""
        self._discard_dropped_tiles()
        tree, attributes = self._tree, content.attributes
        summary = ContentSummary(
            set(attributes.samples),
            set(attributes.classes),
            has_points=bool(tree.point_counts[tile]),
            has_splats=bool(tree.splat_counts[tile]),
            needs_shading=not content.is_unlit,
        )
        self._summaries[tree.get_source_tile(tile)].merge_summary(summary)
        if attributes.samples:
            self._classes[tile] = attributes.classes
        if keep_sample or len(self._samples) < _MAX_SAMPLE_COUNT:
            self._samples[tile] = TileSample(content.sample_positions, attributes)

    def get_sample(self, tile: int) -> TileSample | None:
        """Return the sample of `tile` in world space, or None if it was not kept."""
        self._discard_dropped_tiles()
        sample = self._samples.get(tile)
        if sample is None or (transform := self._tree.get_layer_transform(tile)) is None:
            return sample
        return replace(sample, positions=sample.positions @ transform[:3, :3].T + transform[:3, 3])

    def get_classes(self, tiles: Indices) -> list[int]:
        """Return the sorted class codes that occur in `tiles`."""
        self._discard_dropped_tiles()
        return sorted({code for tile in tiles.tolist() for code in self._classes.get(tile, ())})

    def _discard_dropped_tiles(self) -> None:
        dropped, self._generation = self._tree.find_dropped_tiles(self._generation), self._tree.generation
        if dropped:
            for by_tile in (self._summaries, self._samples, self._classes):
                for tile in by_tile.keys() & dropped:
                    del by_tile[tile]
