"""Defines the interface through which a layer reads its tiles, whatever their format or location."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np

from viewer.core.arrays import Floats, Indices
from viewer.formats.gltf_content import ContentPart
from viewer.formats.tiles import InheritedState, Tileset
from viewer.geo.volumes import BoundingVolumes

type ContentKey = Any
"""An item of `Tileset.get_references`. Only the source that created it interprets it."""

type Decoder = Callable[[], list[ContentPart] | Tileset]
"""Decodes bytes that are already read, to the content of a tile or to a tileset to attach under it."""


class LayerSource(Protocol):
    """Reads the tiles of one layer.

    The `load_` methods run on several worker threads at once. They wait for the bytes and return a `Decoder`,
    because many threads may wait for a server but only a few may decode. Either step raises a `DataError`
    that states the cause, and the caller adds the name. `state` is what the tile passes on to its content.
    """

    @property
    def uri(self) -> str: ...

    @property
    def name(self) -> str:
        """The path or URL to show, without credentials."""

    @property
    def is_remote(self) -> bool: ...

    def load_root(self, state: InheritedState) -> Decoder:
        """Read the root tileset, or the content of a source that has no hierarchy."""

    def load_content(self, tileset: Tileset, key: ContentKey, state: InheritedState) -> Decoder:
        """Read the content or child tileset that `key` identifies in `tileset`."""

    def get_name(self, tileset: Tileset, key: ContentKey | None) -> str:
        """Return the display name of `key` in `tileset`, or that of `tileset` itself if `key` is None."""

    def close(self) -> None:
        """Release all resources, and make reads that are in progress end promptly."""


def create_tileset(
    uri: str,
    parents: Indices,
    volumes: BoundingVolumes,
    geometric_errors: Floats,
    keys: Sequence[list[ContentKey]],
    is_additive: bool,
    up_axis: str = "",
) -> Tileset:
    """Return a tile hierarchy without transforms, for a source that has no tileset file.

    `uri` must be unique within the source. The tiles are in breadth-first order: `parents` is sorted and
    starts with -1. `keys` has the content keys of each tile.
    """
    tile_count, levels = len(parents), [slice(0, 1)]
    while (start := levels[-1].stop) < tile_count:
        levels.append(slice(start, int(np.searchsorted(parents, start))))
        if levels[-1].stop <= start:
            raise ValueError(f"parents[{start}] is {parents[start]}; expected an index below {start}")
    return Tileset(
        uri=uri,
        base_uri=uri,
        up_axis=up_axis,
        levels=levels,
        parents=parents,
        volumes=volumes,
        transforms=np.tile(np.eye(4), (tile_count, 1, 1)),
        geometric_errors=geometric_errors,
        is_additive=np.full(tile_count, is_additive),
        has_content=np.array([bool(tile_keys) for tile_keys in keys]),
        get_references=keys.__getitem__,
    )
