"""Opens and closes the sources of layers, including the conversions that some of them need."""

import re
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from urllib.parse import quote

import msgspec
import numpy as np

from viewer.core.diagnostics import Failure
from viewer.core.errors import ViewerError
from viewer.core.tasks import TaskSteps, run_in_thread
from viewer.document.document import Document
from viewer.document.layer_spec import LayerSpec
from viewer.document.measurement import Measurement
from viewer.document.settings import Settings
from viewer.layers.converted_source_pool import ConvertedSourcePool
from viewer.layers.registry import open_source
from viewer.streaming.layer import Layer
from viewer.streaming.layer_loading import load_layer
from viewer.streaming.streamer import Streamer
from viewer.transport import uris

CREDENTIALS_HINT = "a view stores no credentials: open it together with this URL and its query or login"
PLACEHOLDER_ID = -1
_ACCESS_DENIED = re.compile(r"HTTP 40[013] |login page")


class LayerLoader:
    """`headers` are sent only to the origins of `trusted_locations`, whatever is opened later."""

    def __init__(
        self,
        streamer: Streamer,
        conversions: ConvertedSourcePool,
        headers: Mapping[str, str] | None,
        trusted_locations: Iterable[str],
    ) -> None:
        self._streamer, self._conversions, self._headers = streamer, conversions, headers
        self._trusted_origins = set(map(_get_origin, trusted_locations)) - {None}

    def load_layer(self, spec: LayerSpec, settings: Settings) -> TaskSteps[Layer]:
        """Return a layer that the caller must pass to `LayerSet.install_layer` or to `close_layer`."""
        up_axis = spec.get_up_axis(settings)
        headers = self._headers if _get_origin(spec.source) in self._trusted_origins else None
        with ExitStack() as cleanup:
            converted = yield from self._conversions.acquire_source(spec.source, spec.crs, up_axis)
            cleanup.callback(self._conversions.release_source, converted)
            location = converted.tileset_path if converted else spec.source
            source = yield from run_in_thread(
                lambda _: open_source(location, headers), discard=lambda opened: opened.close()
            )
            cleanup.callback(source.close)
            layer = yield from load_layer(self._streamer, source, spec, up_axis, converted)
            cleanup.pop_all()
        return layer

    def close_layer(self, layer: Layer) -> None:
        tree = self._streamer.tree
        tree.retire_layer(tree.get_source_tile(layer.root))
        layer.source.close()
        self._conversions.release_source(layer.converted_source)


def describe_missing_layer(spec: LayerSpec, error: BaseException) -> Failure:
    name = uris.get_display_name(uri := uris.to_tileset_uri(spec.source))
    cause = str(error).removeprefix(f"{name}: ")
    if uri == name and isinstance(error, ViewerError) and _ACCESS_DENIED.search(cause):
        cause += f"; {CREDENTIALS_HINT}"
    return Failure(name, cause)


def create_placeholder_spec(document: Document) -> LayerSpec:
    """Return a layer without content around the measurements of `document`, or else at its camera."""
    measured = [point for measurement in document.get_objects(Measurement) for point in measurement.points]
    points = np.array(measured) if measured else document.camera.position[None]
    center = points.mean(axis=0)
    sphere = [*center.tolist(), max(float(np.linalg.norm(points - center, axis=1).max()), 1)]
    root = {"boundingVolume": {"sphere": sphere}, "geometricError": 0, "refine": "ADD"}
    tileset = {"asset": {"version": "1.1"}, "geometricError": 0, "root": root}
    return LayerSpec(f"data:application/json,{quote(msgspec.json.encode(tileset))}", id=PLACEHOLDER_ID)


def _get_origin(location: str) -> object:
    return uris.get_origin(uris.to_tileset_uri(location))
