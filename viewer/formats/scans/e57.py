"""Reads E57 files, which contain any number of Cartesian or spherical scans, each with a pose.

pye57's reader loads an entire scan and truncates colors to 8 bits, so this module uses its libE57 bindings.
"""

from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
from pye57 import libe57
from pye57.utils import convert_spherical_to_cartesian, get_fields
from pyquaternion import Quaternion

from viewer.core.arrays import Array, Floats
from viewer.core.errors import DataError, UsageError
from viewer.formats.scans.scan import ATTRIBUTES, DEFAULT_GRAY, SAMPLE_POINTS, create_records
from viewer.formats.scans.spatial_reference import SpatialReference, parse_reference

_BATCH_POINTS = 250_000
_CARTESIAN_FIELDS = ("cartesianX", "cartesianY", "cartesianZ")
_SPHERICAL_FIELDS = ("sphericalRange", "sphericalAzimuth", "sphericalElevation")
_COLOR_FIELDS = ("colorRed", "colorGreen", "colorBlue")
_MAX_COLOR = 65535


class E57Scan:
    def __init__(self, path: Path) -> None:
        self.path, self.reference, self.withheld_count = path, SpatialReference(), 0
        self.warnings: list[str] = []
        with self._open_root() as root:
            scans = [root["data3D"][index] for index in range(root["data3D"].childCount())]
            self._point_counts, names = [], set[str]()
            for scan in scans:
                has_points = scan.isDefined("points")
                self._point_counts.append(scan["points"].childCount() if has_points else 0)
                names.update(_list_fields(scan) if has_points else ())
            crs_text = str(_get_value(root, "coordinateMetadata", "")).strip()
        self.attributes = tuple(name for name in ATTRIBUTES if name in names)
        self._has_color = names.issuperset(_COLOR_FIELDS)
        if crs_text:
            try:
                self.reference = parse_reference(crs_text)
            except UsageError:
                self.warnings.append(f"its coordinate system, {crs_text[:60]!r}, cannot be parsed")

    def read_batches(self) -> Iterator[tuple[Array, float]]:
        with self._open_root() as root:
            for index in np.flatnonzero(self._point_counts).tolist():
                read_count, preceding_count = 0, sum(self._point_counts[:index])
                try:
                    with _translate_errors():
                        for records, count in self._read_scan(root["data3D"][index], _BATCH_POINTS):
                            read_count += count
                            yield records, (preceding_count + read_count) / sum(self._point_counts)
                except DataError as error:
                    skipped_count = self._point_counts[index] - read_count
                    self.warnings.append(f"{skipped_count:,} points of scan {index + 1} are skipped: {error}")

    def read_sample(self, fraction: float) -> Array | None:
        """Return points from the start of each scan, because libE57 cannot seek."""
        sample_count, samples = int(SAMPLE_POINTS * fraction), []
        if sum(self._point_counts) <= 2 * sample_count:
            return None
        run_points = sample_count // len(self._point_counts) + 1
        with self._open_root() as root:
            for index in np.flatnonzero(self._point_counts).tolist():
                batches = self._read_scan(root["data3D"][index], 4 * run_points)
                with suppress(DataError, StopIteration), _translate_errors(), closing(batches):
                    samples.append(next(batches)[0][::4])
        return np.concatenate(samples) if samples else None

    @contextmanager
    def _open_root(self) -> Iterator[Any]:
        with _translate_errors(), closing(libe57.ImageFile(str(self.path), "r")) as file:
            yield file.root()

    def _read_scan(self, scan: Any, batch_points: int) -> Generator[tuple[Array, int]]:
        """Yield the valid points of each batch, and the batch's size."""
        stored_fields = set(_list_fields(scan))
        axes = next(
            (fields for fields in (_CARTESIAN_FIELDS, _SPHERICAL_FIELDS) if stored_fields.issuperset(fields)),
            None,
        )
        if axes is None:
            raise DataError("it has neither Cartesian nor spherical coordinates")
        state_field = "cartesianInvalidState" if axes is _CARTESIAN_FIELDS else "sphericalInvalidState"
        names = [name for name in (*axes, *_COLOR_FIELDS, *ATTRIBUTES, state_field) if name in stored_fields]
        fields = {"position": [0, 1, 2]} | {name: [names.index(name)] for name in ATTRIBUTES if name in names}
        if stored_fields.issuperset(_COLOR_FIELDS):
            fields["color"] = [3, 4, 5]
        table, buffers = np.empty((len(names), batch_points)), libe57.VectorSourceDestBuffer()
        for name, column in zip(names, table, strict=True):
            buffers.append(
                libe57.SourceDestBuffer(scan.destImageFile(), name, column, len(column), True, True)
            )
        rotation, translation = _read_pose(scan)
        with closing(scan["points"].reader(buffers)) as reader:
            while count := reader.read():
                columns = (
                    table[:, :count][:, table[-1, :count] == 0] if state_field in names else table[:, :count]
                )
                with np.errstate(all="ignore"):
                    positions = columns[:3].T
                    if axes is _SPHERICAL_FIELDS:
                        positions = convert_spherical_to_cartesian(positions)
                    columns[:3] = (positions @ rotation.T + translation).T
                    if "color" in fields:
                        columns[3:6] = _normalize_colors(scan, columns[3:6])
                records = create_records(columns, fields)
                if self._has_color and "color" not in fields:
                    records["color"] = DEFAULT_GRAY * 257
                yield records, count


def _list_fields(scan: Any) -> list[str]:
    return get_fields(libe57.StructureNode(scan["points"].prototype()))


def _get_value(node: Any, path: str, default: Any) -> Any:
    if not node.isDefined(path):
        return default
    leaf = node[path]
    return leaf.scaledValue() if isinstance(leaf, libe57.ScaledIntegerNode) else leaf.value()


def _read_pose(scan: Any) -> tuple[Floats, Floats]:
    quaternion = [float(_get_value(scan, f"pose/rotation/{name}", 0)) for name in "wxyz"]
    translation = [float(_get_value(scan, f"pose/translation/{name}", 0)) for name in "xyz"]
    with np.errstate(all="ignore"):
        rotation = Quaternion(quaternion).rotation_matrix if any(quaternion) else np.eye(3)
    return rotation, np.array(translation)


def _normalize_colors(scan: Any, colors: Floats) -> Floats:
    """Scale `colors` to 16 bits, since the scans of one file may have different ranges."""
    prototype = libe57.StructureNode(scan["points"].prototype())["colorRed"]
    default = prototype.maximum() if 0 < prototype.maximum() <= _MAX_COLOR else 1
    maximum = float(_get_value(scan, "colorLimits/colorRedMaximum", default))
    # Some writers declare the largest value that occurs, or only the limit of the data type.
    full_scale = next((limit for limit in (1, 255, 1023, 4095) if maximum <= limit), _MAX_COLOR)
    return colors if full_scale == _MAX_COLOR else colors * (_MAX_COLOR / full_scale)


@contextmanager
def _translate_errors() -> Iterator[None]:
    try:
        yield
    # The bindings raise the last three for a node whose type violates the specification.
    except (libe57.E57Exception, RuntimeError, ValueError, TypeError, AttributeError) as error:
        summary = str(error).strip().partition("\n")[0]
        raise DataError(f"is truncated, or is not valid E57: {summary[:200]}") from error
