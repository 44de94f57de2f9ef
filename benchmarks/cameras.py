"""Computes a benchmark's cameras from the content of any source, and prints them as a `--path` file."""

import argparse
import json

import numpy as np

import viewer
from viewer.geo.camera import Camera
from viewer.geo.site import Site

_CAMERA_COUNT, _ELEVATION, _FOV_Y = 12, 30, 60
_MAX_DISTANCE_RATIO, _MIN_DISTANCE_RATIO = 1.4, 0.25
"""The distances from the center of the content, in units of its radius."""


def create_cameras(site: Site) -> list[Camera]:
    """Return one turn around the bulk of `site`, with distances from far to close.

    The path starts at a middle distance, because the first camera determines the loading time.
    """
    ratios = np.geomspace(_MAX_DISTANCE_RATIO, _MIN_DISTANCE_RATIO, _CAMERA_COUNT)
    cameras = []
    for index, ratio in enumerate(np.roll(ratios, _CAMERA_COUNT // 2)):
        offset = site.get_direction(180 + 360 * index / _CAMERA_COUNT, _ELEVATION)
        position = site.bulk_center + ratio * site.bulk_radius * offset
        cameras.append(Camera(position, -offset, site.axes[2], _FOV_Y))
    return cameras


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source")
    with viewer.open(parser.parse_args().source) as scene:
        print(json.dumps([camera.to_json() for camera in create_cameras(scene.site)]))


if __name__ == "__main__":
    main()
