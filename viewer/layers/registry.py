"""Selects the `LayerSource` for a location.

To add a source, implement `LayerSource` in a new module of this package, and add its factory to
`SOURCE_FACTORIES`.
"""

import os
from collections.abc import Callable, Mapping

from viewer.layers.source import LayerSource
from viewer.layers.tileset_source import TilesetSource
from viewer.transport.source import Source

type SourceFactory = Callable[[Source], LayerSource | None]
"""Returns a source that owns the given transport, or None if its `uri` is not of the factory's format.

It runs on the UI thread, so it decides from the URI and leaves all reading to `LayerSource.load_root`.
"""

SOURCE_FACTORIES: list[SourceFactory] = [
    TilesetSource,  # It accepts every URI, so it stays last.
]


def open_source(location: str | os.PathLike[str], headers: Mapping[str, str] | None = None) -> LayerSource:
    """Return the source for the path or URL `location`. `headers` are sent only to its origin."""
    return create_layer_source(Source(location, headers))


def create_layer_source(transport: Source) -> LayerSource:
    """Return the first registered source that accepts the URI of `transport`, which it then owns."""
    return next(source for create_source in SOURCE_FACTORIES if (source := create_source(transport)))
