"""Merges scans into one coordinate frame, and accumulates their bounds and value ranges."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

import numpy as np

from viewer.convert.scans.inputs import ScanInput, ScanInputs
from viewer.core import limits
from viewer.core.arrays import Array, Floats, Indices, split_into_blocks
from viewer.core.errors import DataError, prefix_errors
from viewer.core.threads import map_in_threads
from viewer.formats.points import Points
from viewer.formats.scans.options import ScanOptions
from viewer.formats.scans.scan import ATTRIBUTES, DEFAULT_GRAY, Scan
from viewer.geo.site import get_enu_axes

_MAX_SINGLE_THREAD_POINTS = 500_000


class MergedCloud:
    """Call `add_scan` for every scan before `transform_to_frame`, which needs their combined extent."""

    def __init__(self, options: ScanOptions) -> None:
        self.point_count = 0
        self.transform: Floats = np.eye(4)
        """The frame-to-world matrix. The frame of georeferenced scans is east, north and up."""
        self.min_corner: Floats = np.full(3, np.inf)
        self.max_corner: Floats = -self.min_corner
        self.inputs = ScanInputs(options)
        self.batch_sizes: list[int] = []
        self._batch_inputs: list[ScanInput] = []
        self._scan_start_indices: list[int] = []
        self._max_color_values: list[float] = []
        self._attributes: set[str] = set()
        self._intensity_type: type = np.uint16

    def add_scan(self, scan: Scan, batches: Iterable[Array]) -> Iterator[Array]:
        """Yield each non-empty batch, still in the file's coordinates. The caller stores them in order."""
        self._scan_start_indices.append(self.point_count)
        self._max_color_values.append(0)
        self._attributes.update(scan.attributes)
        scan_input = self.inputs.add_scan(scan)
        with prefix_errors(scan.path):
            for records in filter(len, (_drop_invalid_records(batch, scan_input) for batch in batches)):
                self.inputs.sample_positions(scan_input, records["position"])
                self.batch_sizes.append(len(records))
                self._batch_inputs.append(scan_input)
                self._update_statistics(records)
                yield records

    def transform_to_frame(self, batches: Iterable[Array]) -> Iterator[Array]:
        """Transform the `batches` from `add_scan` in place, and yield them for the caller to store."""
        self.inputs.select_georeferences()
        for index, (scan_input, records) in enumerate(zip(self._batch_inputs, batches, strict=True)):
            georeference, positions = scan_input.georeference, records["position"]
            blocks = [positions[block] for block in split_into_blocks(len(positions))]
            # Each thread builds its own transformer, which only a large batch repays.
            map_blocks = map_in_threads if len(positions) > _MAX_SINGLE_THREAD_POINTS else map
            if georeference:
                with prefix_errors(scan_input.scan.path):
                    list(map_blocks(partial(_georeference_block, georeference), blocks))
            if index == 0:
                self.transform = _create_frame_transform(positions.mean(axis=0), bool(georeference))
            for min_corner, max_corner in map_blocks(self._transform_block, blocks):
                self.min_corner = np.minimum(self.min_corner, min_corner)
                self.max_corner = np.maximum(self.max_corner, max_corner)
            yield records

    def create_tile_points(self, records: Array, indices: Indices) -> Points:
        """Return the tile content for `indices` into `records`, which holds every transformed batch."""
        tile_records = np.take(records, indices)
        min_corner, max_corner = compute_bounds(tile_records["position"])
        # Some readers parse a tile's center in single precision.
        origin = ((min_corner + max_corner) / 2).astype(np.float32).astype(float)
        dtypes = {"intensity": self._intensity_type, "classification": np.uint8}
        attributes: dict[str, Array] = {
            name: tile_records[name].astype(dtypes[name]) for name in ATTRIBUTES if name in self._attributes
        }
        offsets = np.empty((len(indices), 3), np.float32)
        for axis, coordinates in enumerate(tile_records["position"].T):
            offsets[:, axis] = coordinates - origin[axis]
        colors = self._quantize_colors(tile_records["color"], indices)
        return Points(offsets, origin, colors, attributes=attributes)

    def _transform_block(self, positions: Floats) -> tuple[Floats, Floats]:
        """Transform world `positions` to the frame in place, and return their bounds."""
        columns = self.transform[:3, :3].T @ (positions.T.copy() - self.transform[:3, 3:])
        for axis, column in enumerate(columns):
            positions[:, axis] = column
        return columns.min(axis=1), columns.max(axis=1)

    def _update_statistics(self, records: Array) -> None:
        self.point_count += len(records)
        if self.point_count > limits.MAX_SCAN_POINTS:
            raise DataError(
                f"the point count, {self.point_count:,}, exceeds the limit of {limits.MAX_SCAN_POINTS:,}"
            )
        for block in split_into_blocks(len(records)):
            max_color_value = float(records["color"][block].T.copy().max())
            self._max_color_values[-1] = max(self._max_color_values[-1], max_color_value)
            intensity = records["intensity"][block].copy()
            if (intensity != intensity.clip(0, 65535).round()).any():
                self._intensity_type = np.float32

    def _quantize_colors(self, colors: Floats, indices: Indices) -> Array | None:
        """Scale `colors` to 8 bits from each file's range of 1, 255 or 65,535. All zeros means no color."""
        if not any(self._max_color_values):
            return None
        max_values = np.array(self._max_color_values)
        scan_indices = np.searchsorted(self._scan_start_indices, indices, "right") - 1
        scales = np.select([max_values <= 1, max_values <= 255], [255, 1], 1 / 256).astype(np.float32)
        offsets = np.select([max_values == 0, max_values <= 255], [DEFAULT_GRAY, 0.5], 0).astype(np.float32)
        scales, offsets = scales[scan_indices], offsets[scan_indices]
        return np.stack([(channel * scales + offsets).astype(np.uint8) for channel in colors.T], axis=1)


def _georeference_block(georeference: Callable[[Floats], Floats], positions: Floats) -> None:
    positions[:] = georeference(positions)


def _drop_invalid_records(records: Array, scan_input: ScanInput) -> Array:
    positions = records["position"]
    if not len(records) or np.abs(compute_bounds(positions)).max() <= limits.MAX_COORDINATE:
        return records
    is_valid = (np.abs(positions) <= limits.MAX_COORDINATE).all(axis=1)
    scan_input.invalid_count += len(records) - int(is_valid.sum())
    return records[is_valid]


def compute_bounds(positions: Floats) -> tuple[Floats, Floats]:
    # Reducing contiguous columns is several times faster than reducing along the first axis.
    blocks = (positions[block].T.copy() for block in split_into_blocks(len(positions)))
    corners = np.array([(columns.min(axis=1), columns.max(axis=1)) for columns in blocks])
    return corners[:, 0].min(axis=0), corners[:, 1].max(axis=0)


def _create_frame_transform(origin: Floats, is_on_globe: bool) -> Floats:
    transform = np.eye(4)
    transform[:3, :3], transform[:3, 3] = get_enu_axes(origin, is_on_globe).T, origin.round()
    return transform
