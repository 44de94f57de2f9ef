"""Reads 3D Tiles tilesets and single content files from a disk, an archive or a server."""

from functools import partial

from viewer.core.errors import DataError
from viewer.formats.content import read_content
from viewer.formats.tiles import InheritedState, Subtree, Tileset
from viewer.layers.source import Decoder
from viewer.transport.source import Source
from viewer.transport.uris import get_display_name


class TilesetSource:
    """A `LayerSource` whose content keys are URI references or the subtrees of an implicit tileset."""

    def __init__(self, transport: Source) -> None:
        self._transport = transport
        self.uri, self.is_remote = transport.uri, transport.is_remote
        self.name = get_display_name(transport.uri)

    def load_root(self, state: InheritedState) -> Decoder:
        return partial(read_content, self._transport.read(self.uri), state)

    def load_content(self, tileset: Tileset, key: str | Subtree, state: InheritedState) -> Decoder:
        file = self._transport.read(self._resolve_key(tileset, key))
        return partial(read_content if isinstance(key, str) else key.read, file, state)

    def get_name(self, tileset: Tileset, key: str | Subtree | None) -> str:
        """Return the name of the file of `key`, or that of `tileset` if `key` is embedded or invalid."""
        try:
            uri = self._resolve_key(tileset, key) if key else tileset.uri
        except DataError:
            uri = tileset.uri
        return get_display_name(tileset.uri if uri.startswith("data:") else uri)

    def close(self) -> None:
        self._transport.close()

    def _resolve_key(self, tileset: Tileset, key: str | Subtree) -> str:
        return self._transport.resolve(tileset.base_uri, key if isinstance(key, str) else key.uri)
