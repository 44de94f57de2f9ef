"""Reads and writes saved views, and turns a list of sources into a document."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from viewer.core import limits
from viewer.core.atomic_files import write_json
from viewer.core.errors import DataError, UsageError, prefix_errors
from viewer.document.document import Document
from viewer.document.layer_spec import LayerSpec
from viewer.document.serialization import VERSION_KEY, deserialize_document, serialize_document
from viewer.document.values import Location
from viewer.formats.decoding import decode_json
from viewer.geo.site import Site
from viewer.style.color_mapping import get_world_color_range
from viewer.style.height_scale import get_world_ground_height
from viewer.transport import uris


@dataclass(frozen=True)
class SavedView:
    """A document that is about to be opened."""

    document: Document
    has_camera: bool = False
    """If false, opening fits the camera to the layers."""
    stored_layer_count: int = 0
    """How many of the layers came from a file. The view opens even if some of those are missing."""
    has_world_color_range: bool = False
    """Whether heights in `color_range` are world meters, as in a file, instead of the legend's values."""
    has_world_ground_height: bool = False
    """The same for `ground_height`."""


def is_view_file(location: Location) -> bool:
    """A view is recognized by its content, so it may have any name."""
    if not os.path.isfile(location):  # noqa: PTH113 (is_file() raises where access is denied)
        return False
    with prefix_errors(location), Path(location).open("rb") as file:
        start = file.read(16)
        is_json = start.lstrip(b"\xef\xbb\xbf \t\r\n")[:1] in (b"{", b"")
        return is_json and f'"{VERSION_KEY}"'.encode() in start + file.read(limits.MAX_VIEW_FILE_BYTES)


def resolve_sources(sources: Sequence[Location], crs: str | None = None) -> SavedView:
    """Return the saved view among `sources`, or an empty one, with the other sources as further layers.

    A source that is a saved layer's URL with a query or a login supplies that layer's credentials instead.
    """
    view_paths = [source for source in sources if is_view_file(source)]
    if len(view_paths) > 1:
        raise UsageError("only one saved view can be open at a time")
    view = read_view(view_paths[0]) if view_paths else SavedView(Document())
    document = view.document
    for source in (os.fspath(source) for source in sources if source not in view_paths):
        stored_layers = document.get_objects(LayerSpec)[: view.stored_layer_count]
        if layer := find_layer_for_credentials(stored_layers, source):
            document = document.update_object(layer.id, source=source)
        else:
            document = document.add_objects(LayerSpec(source, crs=crs))
    return replace(view, document=document)


def find_layer_for_credentials(layers: Iterable[LayerSpec], source: str) -> LayerSpec | None:
    """Return the first of `layers` whose URL is `source` without its query and login."""
    return next((layer for layer in layers if uris.adds_credentials(source, layer.source)), None)


def read_view(location: Location) -> SavedView:
    path = Path(location)
    with prefix_errors(path):
        if path.stat().st_size > limits.MAX_VIEW_FILE_BYTES:
            raise DataError(f"a saved view may have at most {limits.MAX_VIEW_FILE_BYTES // 2**20} MB")
        entries = decode_json(path.read_bytes(), dict[str, Any], "saved view")
        document = deserialize_document(entries)
        specs = document.get_objects(LayerSpec)
        layers = [replace(spec, source=_to_absolute_source(spec.source, path)) for spec in specs]
    document, has_camera = document.set_objects(LayerSpec, layers), bool(entries.get("camera"))
    # The release that wrote every layer's placement and no layer's ID placed scans differently.
    if all("placement" in layer and "id" not in layer for layer in entries["layers"]):
        from viewer.app.view_migration import migrate_document

        document = migrate_document(document)
    return SavedView(
        document, has_camera, len(layers), has_world_color_range=True, has_world_ground_height=True
    )


def write_view(location: Location, document: Document, site: Site | None = None) -> None:
    """Replace only an earlier view. A URL is saved without its query and login, which may be secrets.

    `site` is needed to convert `ground_height` and a `color_range` of heights to world meters.
    """
    path = Path(location)
    if site:
        document = document.change_settings(
            color_range=get_world_color_range(site, document.settings),
            ground_height=get_world_ground_height(site, document.settings),
        )
    entries = serialize_document(document)
    with prefix_errors(path):
        exists = path.exists()
        for layer in entries["layers"]:
            layer["source"] = _to_relative_source(layer["source"], path)
    if exists and not is_view_file(path):
        raise UsageError(f"{path} is not a saved view, so it was not replaced")
    write_json(path, entries)


def _to_relative_source(source: str, view_path: Path) -> str:
    name = uris.get_display_name(uri := uris.to_source_uri(source))
    if not uri.startswith("file:"):
        return name
    # Only the directory is resolved, because a symbolic link to a tileset.json must stay beside its tiles.
    resolved = Path(name).parent.resolve() / Path(name).name
    if resolved.drive != view_path.resolve().drive:
        return resolved.as_posix()
    return Path(os.path.relpath(resolved, view_path.resolve().parent)).as_posix()


def _to_absolute_source(source: str, view_path: Path) -> str:
    return source if uris.is_http(source) else os.path.normpath(view_path.resolve().parent / source)
