"""Converts splats, and reads files and tilesets back in world coordinates."""

import json
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tests.splat_builders import compute_harmonic_basis, compute_rotation_matrices
from viewer.convert.splats import SplatOptions, convert_splats
from viewer.core.arrays import normalize_vectors
from viewer.formats.content import read_content
from viewer.formats.tiles import InheritedState
from viewer.reports.check import NOTE, check_source
from viewer.transport.source import Source

_VIEW_DIRECTIONS = normalize_vectors(np.array([[1.0, 2, 3], [-3, 1, 0.5], [0.2, -1, -1]]))


@dataclass
class WorldSplats:
    """Stores splats in world coordinates. `view_colors` has their colors from `_VIEW_DIRECTIONS`."""

    positions: np.ndarray
    covariances: np.ndarray
    opacities: np.ndarray
    view_colors: np.ndarray
    degrees: np.ndarray
    flags: np.ndarray

    def __getitem__(self, indices):
        return WorldSplats(*(column[indices] for column in vars(self).values()))


def write_file(path, data):
    path.write_bytes(data)
    return path


def convert_sources(tmp_path, *sources, **options):
    directory = Path(tempfile.mkdtemp(dir=tmp_path))
    convert_splats(sources, directory, SplatOptions(**options), lambda *_: None)
    return directory


def list_check_problems(directory):
    return [
        problem
        for problem in check_source(Source(directory / "tileset.json"), lambda *_: None)
        if problem.severity != NOTE
    ]


def list_tiles(directory):
    tiles = [json.loads((directory / "tileset.json").read_text())["root"]]
    for tile in tiles:
        tiles += tile.get("children", ())
    return tiles


def read_leaf_splats(directory):
    root, *_ = tiles = list_tiles(directory)
    transform = np.reshape(root.get("transform", np.eye(4)), (4, 4)).T
    return read_world_splats(
        *(directory / tile["content"]["uri"] for tile in tiles if "children" not in tile),
        root_transform=transform,
    )


def read_world_splats(*paths, up_axis="", root_transform=None):
    rows = []
    for source in map(Source, paths):
        for splats in read_content(source.read(source.uri), InheritedState(up_axis=up_axis)):
            transform = splats.transform if root_transform is None else root_transform @ splats.transform
            linear, count = transform[:3, :3], len(splats.positions)
            rotations = compute_rotation_matrices(normalize_vectors(splats.rotations.astype(float)))
            axes = linear @ rotations * splats.scales[:, None]
            harmonics = splats.harmonics.values
            directions = normalize_vectors(_VIEW_DIRECTIONS @ np.linalg.inv(linear).T)
            basis = compute_harmonic_basis(directions, 1 + harmonics.shape[1])[:, 1:]
            rows.append(
                (
                    splats.positions @ linear.T + transform[:3, 3],
                    axes @ axes.mT,
                    splats.opacities,
                    splats.colors[:, None] + basis @ harmonics,
                    np.full(count, splats.harmonics.degree),
                    np.tile([splats.is_antialiased, splats.is_linear], (count, 1)),
                )
            )
    return WorldSplats(*map(np.concatenate, zip(*rows, strict=True)))


def sort_by_position(splats):
    return splats[np.argsort(splats.positions @ [1, 2**0.5, 3**0.5])]
