"""Writes scan files for tests, and reads the points of converted tilesets."""

import json
import struct
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import laspy
import numpy as np
from pyproj import CRS, Transformer

from viewer.convert.scans import job
from viewer.formats.pnts import read_pnts
from viewer.formats.scans.options import ScanOptions

UTM_10_ORIGIN = (494_000, 4_877_500, 120)


def generate_scan_positions(count, origin=UTM_10_ORIGIN, extent=(300, 200, 20), seed=1):
    return (origin + np.random.default_rng(seed).random((count, 3)) * extent).round(3)


def write_las(path, positions, crs=None, keys=None, point_format=3, **fields):
    """Write a LAS or LAZ file with `crs` as WKT, and GeoTIFF `keys` of int, float or str values."""
    header = laspy.LasHeader(point_format=point_format, version="1.4" if point_format > 5 else "1.2")
    header.scales, header.offsets = [0.001] * 3, positions[0].round() if len(positions) else [0, 0, 0]
    records = {2112: (crs if "[" in crs else CRS(crs).to_wkt("WKT1_GDAL")).encode() + b"\0"} if crs else {}
    for record_id, data in (records | (_build_geotiff_records(keys) if keys else {})).items():
        header.vlrs.append(laspy.VLR("LASF_Projection", record_id, "", data))
    las = laspy.LasData(header)
    las.x, las.y, las.z = positions.T
    if "color" in fields:
        las.red, las.green, las.blue = fields.pop("color").T
    for name, values in fields.items():
        las[name] = values
    las.write(path)
    return path


def _build_geotiff_records(keys):
    directory, doubles, texts = struct.pack("<4H", 1, 1, 0, len(keys)), b"", b""
    for key, value in sorted(keys.items()):
        if isinstance(value, float):
            directory += struct.pack("<4H", key, 34736, 1, len(doubles) // 8)
            doubles += struct.pack("<d", value)
        elif isinstance(value, str):
            directory += struct.pack("<4H", key, 34737, len(value) + 1, len(texts))
            texts += value.encode() + b"|"
        else:
            directory += struct.pack("<4H", key, 0, 1, value)
    return {34735: directory, 34736: doubles, 34737: texts}


def patch_file(path, offset, data):
    content = bytearray(path.read_bytes())
    content[offset : offset + len(data)] = data
    path.write_bytes(content)


def write_ply(path, positions, colors, encoding="binary_little_endian", face_count=0):
    byte_order = ">" if encoding == "binary_big_endian" else "<"
    fields = [(axis, f"{byte_order}f8") for axis in "xyz"] + [
        (name, "u1") for name in ("red", "green", "blue")
    ]
    table = np.rec.fromarrays([*positions.T, *colors.T], fields)
    header = ["ply", f"format {encoding} 1.0", f"element vertex {len(table)}"]
    header += [f"property {'uchar' if code == 'u1' else 'double'} {name}" for name, code in fields]
    header += [f"element face {face_count}", "property list uchar uchar vertex_indices", "end_header\n"]
    body = table.tobytes() + b"\3\0\1\2" * face_count
    if encoding == "ascii":
        rows = [*table.tolist(), *[(3, 0, 1, 2)] * face_count]
        body = "".join(" ".join(map(str, row)) + "\n" for row in rows).encode()
    path.write_bytes("\n".join(header).encode() + body)
    return path


def write_ptx(path, scans):
    """Write `scans`, each a tuple of (local positions, colors, column-vector rotation, translation)."""
    lines = []
    for positions, colors, rotation, translation in scans:
        matrix = np.block([[rotation.T, np.zeros((3, 1))], [np.array(translation), 1]])
        rows = [[1], [len(positions) + 1], translation, *rotation.T, *matrix, [0, 0, 0, 0.5]]
        rows += [[*position, 0.25, *color] for position, color in zip(positions, colors, strict=True)]
        lines += [" ".join(map(str, row)) for row in rows]
    path.write_text("\n".join(lines) + "\n")
    return path


def write_e57(path, scans, crs=""):
    """Write `scans`, each a tuple of (columns by field name, wxyz quaternion, translation).

    Integer columns have a range of 16 bits, or of 8 bits if their dtype is uint8.
    """
    from pye57 import libe57

    file = libe57.ImageFile(str(path), "w")
    file.extensionsAdd("", libe57.E57_V1_0_URI)
    file.root().set("coordinateMetadata", libe57.StringNode(file, crs))
    file.root().set("data3D", scan_nodes := libe57.VectorNode(file, True))
    for columns, quaternion, translation in scans:
        scan, pose, prototype = (libe57.StructureNode(file) for _ in range(3))
        for part, names, values in (("translation", "xyz", translation), ("rotation", "wxyz", quaternion)):
            pose.set(part, node := libe57.StructureNode(file))
            for name, value in reversed(list(zip(names, values, strict=True))):
                node.set(name, libe57.FloatNode(file, float(value)))
        arrays, buffers = (
            [np.array(column, float) for column in columns.values()],
            libe57.VectorSourceDestBuffer(),
        )
        for (name, values), array in zip(columns.items(), arrays, strict=True):
            maximum = 255 if values.dtype == np.uint8 else 65535
            is_float = values.dtype.kind == "f"
            prototype.set(
                name, libe57.FloatNode(file, 0.0) if is_float else libe57.IntegerNode(file, 0, 0, maximum)
            )
            buffers.append(libe57.SourceDestBuffer(file, name, array, len(array), True, True))
        scan.set("pose", pose)
        scan.set(
            "points", points := libe57.CompressedVectorNode(file, prototype, libe57.VectorNode(file, True))
        )
        scan_nodes.append(scan)
        writer = points.writer(buffers)
        writer.write(len(arrays[0]))
        writer.close()
    file.close()
    return path


def build_e57_columns(positions, colors):
    names = "cartesianX", "cartesianY", "cartesianZ", "colorRed", "colorGreen", "colorBlue"
    return dict(zip(names, [*positions.T, *colors.T], strict=True))


def transform_to_ecef(positions, crs, height_unit_meters=1.0, geoid_height=0.0):
    x, y, z = positions.T
    transformer = Transformer.from_crs(crs, 4978, always_xy=True)
    return np.stack(transformer.transform(x, y, z * height_unit_meters + geoid_height), axis=1)


@dataclass
class ConvertedScan:
    positions: np.ndarray
    colors: np.ndarray | None
    attributes: dict
    asset: dict
    messages: str = ""


def read_converted_scan(directory):
    """Return every point of the tileset in `directory`, in world coordinates and in tile order."""

    def read_tiles(tile):
        if uri := tile.get("content", {}).get("uri"):
            data = (directory / uri).read_bytes()
            yield from read_tiles(json.loads(data)["root"]) if uri.endswith(".json") else [read_pnts(data)]
        for child in tile.get("children", ()):
            yield from read_tiles(child)

    tileset = json.loads((directory / "tileset.json").read_text())
    tiles, transform = list(read_tiles(tileset["root"])), np.reshape(tileset["root"]["transform"], (4, 4))
    local_positions = np.vstack([tile.origin + tile.positions for tile in tiles])
    positions = local_positions @ transform[:3, :3] + transform[3, :3]
    colors = None if tiles[0].colors is None else np.vstack([tile.colors for tile in tiles])
    attributes = {
        name: np.concatenate([tile.attributes[name] for tile in tiles]).ravel()
        for name in tiles[0].attributes
    }
    return ConvertedScan(positions, colors, attributes, tileset["asset"])


def convert_in_process(*paths, **options):
    """Convert `paths` without a child process, which is faster. They must be too small to need py3dtiles."""
    with tempfile.TemporaryDirectory() as directory:
        messages = job.write_conversion(
            paths, Path(directory), ScanOptions(**options), lambda *progress: None
        )
        return replace(read_converted_scan(Path(directory)), messages=" ".join(messages))
