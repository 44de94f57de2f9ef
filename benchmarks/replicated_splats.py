"""Generates 3.4 million splats: twelve scaled copies of the ion capture, in the bounds of the original."""

import itertools
import json
import shutil
from pathlib import Path

import numpy as np


def generate_replicated_splats(source_tileset: Path, output_directory: Path) -> Path:
    """Return the path of the tileset."""
    source_directory, directory = source_tileset.parent, output_directory / "many-splats"
    (directory / "1").mkdir(parents=True, exist_ok=True)
    for tile in source_directory.glob("1/*.glb"):
        shutil.copyfile(tile, directory / "1" / tile.name)
    tileset = json.loads(source_tileset.read_text())
    root, copies = tileset["root"], []
    box = np.reshape(root["boundingVolume"]["box"], (4, 3))
    for column, row in itertools.product(range(3), range(4)):
        transform = np.diag([0.25, 0.25, 0.25, 1])
        transform[3, :3] = 0.75 * box[0] + (column - 1) * box[1] / 2 + (row - 1.5) * box[2] / 2
        copies.append(root | {"transform": transform.ravel().tolist()})
    (directory / "tileset.json").write_text(json.dumps(tileset | {"root": root | {"children": copies}}))
    return directory / "tileset.json"
