"""Detects the format of a scan from its content, and lists the scans in a directory."""

import re
from contextlib import suppress
from enum import Enum, auto
from pathlib import Path

from viewer.core.errors import DataError, prefix_errors
from viewer.formats import las_header, ply
from viewer.formats.text_numbers import is_number
from viewer.formats.text_rows import find_rows

_E57_MAGIC = b"ASTM-E57"
_LAS_FORMAT_OFFSET, _LAZ_BITS = 104, 0xC0
# A PTX header has two counts, the scanner's position and axes, and a 4x4 matrix.
_PTX_HEADER = re.compile(
    rb"(?: *\d+ *\r?\n){2}(?: *(?:\S+ +){2}\S+ *\r?\n){4}(?: *(?:\S+ +){3}\S+ *\r?\n){4}"
)
_SPLAT_PROPERTIES = {"scale_0", "rot_0", "f_dc_0"}
_SCAN_SUFFIXES = {".las", ".laz", ".e57", ".ply", ".ptx", ".pts", ".xyz"}


class ScanFormat(Enum):
    LAS = auto()
    LAZ = auto()
    E57 = auto()
    PLY = auto()
    PTX = auto()
    TEXT = auto()

    @property
    def has_native_decoder(self) -> bool:
        return self in (ScanFormat.LAZ, ScanFormat.E57)


def detect_scan_format(path: Path) -> ScanFormat:
    """Return the format of `path`, which is TEXT for a file without a signature."""
    with path.open("rb") as file:
        prefix = file.read(2048)
    if prefix.startswith(las_header.MAGIC):
        is_compressed = prefix.ljust(_LAS_FORMAT_OFFSET + 1, b"\0")[_LAS_FORMAT_OFFSET] & _LAZ_BITS
        return ScanFormat.LAZ if is_compressed else ScanFormat.LAS
    if prefix.startswith(_E57_MAGIC):
        return ScanFormat.E57
    if prefix.startswith(ply.MAGICS) and read_point_ply_header(path):
        return ScanFormat.PLY
    return ScanFormat.PTX if _PTX_HEADER.match(prefix.replace(b"\t", b" ")) else ScanFormat.TEXT


def read_point_ply_header(path: Path) -> ply.Header | None:
    """Return the header of a PLY file whose vertices are points, or None if they are splats or absent."""
    with path.open("rb") as file:
        header = ply.read_ply_header(file.read(ply.MAX_HEADER_BYTES))
    vertices = next((element for element in header.elements if element.name == "vertex"), None)
    names = set(vertices.dtype.names or ()) if vertices else set()
    return header if names.issuperset("xyz") and names.isdisjoint(_SPLAT_PROPERTIES) else None


def is_scan(path: Path) -> bool:
    """Return whether `path` is a scan file. Only the start of the file is read."""
    try:
        if not path.is_file():
            return False
        if detect_scan_format(path) != ScanFormat.TEXT:
            return True
        if (rows := find_rows(path)) is None:
            return False
        first_rows = rows.first_cells[:20]
        numeric_row_count = sum(
            is_number(cells[0]) and sum(map(is_number, cells)) >= 3 for cells in first_rows
        )
        return 2 * numeric_row_count >= len(first_rows) or rows.header is not None
    except DataError:  # The file has a scan's signature, and its reader reports the error.
        return True
    except OSError:
        return False


def is_scan_candidate(path: Path) -> bool:
    """Return whether `path` is a scan, or has the suffix of one."""
    return path.suffix.lower() in _SCAN_SUFFIXES or is_scan(path)


def list_directory_files(directory: Path) -> list[Path]:
    """Return the files directly in `directory`, sorted by name and excluding hidden files."""
    with prefix_errors(directory):
        return sorted(path for path in directory.iterdir() if path.is_file() and path.name[0] != ".")


def find_scans(directory: Path) -> tuple[list[Path], dict[Path, str]]:
    """Return the scans in `directory`, and the reason for skipping each file that resembles one."""
    files = list(filter(is_scan_candidate, list_directory_files(directory)))
    omissions = {path: "it is not a readable scan" for path in files if not is_scan(path)}
    scans = [path for path in files if path not in omissions]
    tables = [path for path in scans if _is_table(path)]
    if len(tables) < len(scans):  # Such tables are usually control points, trajectories or reports.
        omissions |= dict.fromkeys(tables, "it is a text table among scans of other formats")
    return [path for path in scans if path not in omissions], omissions


def _is_table(path: Path) -> bool:
    with suppress(DataError, OSError):
        return path.suffix.lower() not in _SCAN_SUFFIXES and detect_scan_format(path) == ScanFormat.TEXT
    return False
