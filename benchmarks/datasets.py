"""Finds the public data sets that the benchmarks use. They are not part of this repository."""

import argparse
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path


class MissingDatasetError(Exception):
    pass


@dataclass(frozen=True)
class Dataset:
    pattern: str
    """A glob pattern, which may match at any depth of a data directory."""
    origin: str
    """The GitHub repository, and the path in it."""

    def find_files(self, data_directories: Sequence[Path]) -> list[Path]:
        """Return the matching files of the first of `data_directories` that has any."""
        for directory in data_directories:
            if paths := sorted(directory.resolve().rglob(self.pattern)):
                return paths
        raise MissingDatasetError(f"no --data directory contains {self.pattern}; copy it from {self.origin}")

    def find_file(self, data_directories: Sequence[Path]) -> Path:
        return self.find_files(data_directories)[0]


_ION_SPLATS_ORIGIN = "flywave/flywave.gl, @flywave/flywave-examples/resources/3dtile/gaussianSplatting"
AUTZEN = Dataset("ion-autzen/tileset.json", "ElhamAZM/datapoint, autzens")
ION_SPLATS = Dataset("ion-splats/tileset.json", _ION_SPLATS_ORIGIN)
ION_SPLAT_TILES = Dataset("ion-splats/1/*.glb", _ION_SPLATS_ORIGIN)
DJI_TERRA = Dataset("dji-terra/tileset.json", "azman1101/test-3d")
CONTEXT_CAPTURE = Dataset("contextcapture/Production_1.json", "weiya-hu/out3d")
BIKER_SPLATS = Dataset("biker.spz", "playcanvas/engine, examples/assets/splats")
HOUSE_SPLATS = Dataset("fourth_st.spz", "PDAL/PDAL, test/data/spz")
LONE_STAR_SCAN = Dataset("lone-star.copc.laz", "PDAL/PDAL, test/data/copc")
METADATA_SAMPLE = Dataset("1.1/MetadataGranularities/tileset.json", "CesiumGS/3d-tiles-samples, 1.1")


def add_data_option(parser: argparse.ArgumentParser) -> None:
    description = "directories that contain the public data sets of benchmarks/datasets.py"
    parser.add_argument("--data", nargs="+", type=resolve_path, default=[], metavar="DIR", help=description)


def add_output_option(parser: argparse.ArgumentParser) -> None:
    default, description = Path(tempfile.gettempdir(), "tileview-benchmark"), "generated inputs and images"
    parser.add_argument("--output", type=resolve_path, default=default, metavar="DIR", help=description)


def resolve_path(text: str) -> Path:
    return Path(text).resolve()
