"""Generates the demo's two tilesets: `python scripts/make_demo.py [OUTPUT_DIR]`."""

import argparse
import sys
from pathlib import Path

import numpy as np

# This lets the script run in a checkout where tileview is not installed.
sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from demo import ground, layout
from demo.ambient_occlusion import bake_ambient_occlusion
from demo.buildings import build_village
from demo.cherry_tree import build_cherry_tree
from demo.harbor import build_harbor
from demo.landmarks import build_landmarks
from demo.plants import build_plants
from demo.shapes import PointCloud, merge_clouds
from demo.terrain import Terrain, build_boulders
from demo.tiling import write_tileset

from viewer.convert.splats.tileset_writer import write_tile
from viewer.convert.splats.tileset_writer import write_tileset as write_splat_tileset
from viewer.document.values import parse_position
from viewer.geo import ellipsoid
from viewer.geo.placement import LocalOrigin

SEED = 7
# This is open water in the Tyrrhenian Sea. The height is approximately that of the geoid there.
LONGITUDE, LATITUDE, HEIGHT = 12.0, 39.8, 46.0


def build_island() -> PointCloud:
    terrain = Terrain()
    # Each part has its own random stream, so that a change to one part does not affect the others.
    generators = np.random.default_rng(SEED).spawn(5)
    objects = merge_clouds(
        [
            *build_village(terrain, generators[0]),
            *build_landmarks(generators[1]),
            *build_harbor(terrain, generators[2]),
            *build_plants(terrain, generators[3]),
            *build_boulders(terrain, generators[4]),
        ]
    )
    objects = objects.select_points(~terrain.is_buried(objects.positions))
    return bake_ambient_occlusion(
        merge_clouds([ground.build_land(terrain), ground.build_sea(terrain), objects])
    )


def main() -> None:
    parser = argparse.ArgumentParser(description="Generate the demo.")
    parser.add_argument("output_dir", nargs="?", type=Path, default=Path(__file__).parents[1] / "assets/demo")
    output_directory = parser.parse_args().output_dir
    longitude, latitude = np.radians([LONGITUDE, LATITUDE])
    placement = LocalOrigin(
        parse_position(ellipsoid.to_ecef(longitude, latitude, HEIGHT)), on_globe=True
    ).enu_to_world
    point_count = write_tileset(build_island(), placement, output_directory / "island")
    plaza_transform = np.eye(4)
    plaza_transform[:3, 3] = layout.PLAZA_CENTER
    tree = build_cherry_tree(np.random.default_rng(SEED))
    # The tree has too few splats to need coarser levels, so it is a single tile.
    root = write_tile(output_directory / "cherry-tree", "splats.glb", [tree])
    write_splat_tileset(output_directory / "cherry-tree", root, tree.transform, placement @ plaza_transform)
    total_bytes = sum(file.stat().st_size for file in output_directory.glob("*/*"))
    print(
        f"{point_count:,} points and {len(tree.positions):,} splats, "
        f"{total_bytes / 1e6:.2f} MB, in {output_directory}"
    )


if __name__ == "__main__":
    main()
