"""Writes a source of every kind, and serves them from a loopback server that can be stopped and started."""

import socket
import threading

from tests.analysis.wall_scenes import write_wall_scene
from tests.builders import RED, build_box, build_point_cloud, build_point_grid, build_tile, write_tileset
from tests.mesh_builders import build_material, build_rectangle_tile
from tests.scan_builders import generate_scan_positions, write_las
from tests.splat_builders import build_dot_splat, create_random_gaussians
from tests.transport.server import Server, close_connection
from viewer.formats.scans import las
from viewer.layers import converted_source_pool

_PREVIEW_POINT_COUNT = 2000


def lower_preview_thresholds(monkeypatch):
    """Make small files open through a preview, as large ones do."""
    monkeypatch.setattr(converted_source_pool, "_MAX_UNCONVERTED_SPLATS", _PREVIEW_POINT_COUNT)
    monkeypatch.setattr(las, "_MAX_UNSAMPLED_POINTS", _PREVIEW_POINT_COUNT)
    monkeypatch.setattr(las, "_SAMPLE_POINTS", _PREVIEW_POINT_COUNT)
    monkeypatch.setattr(las, "_SAMPLE_RUNS_LAS", 20)


def write_nested_tileset(directory, x=(-20, 20), y=(-20, 20), levels=2, name="tileset.json"):
    """Write a quadtree in which each tile has a tileset file of its own, which the pruner can drop."""
    side, children = x[1] - x[0], []
    for index in range(4 if levels else 0):
        left, bottom = x[0] + index % 2 * side / 2, y[0] + index // 2 * side / 2
        quadrant = (left, left + side / 2), (bottom, bottom + side / 2)
        child_path = write_nested_tileset(directory, *quadrant, levels - 1, f"{index}{name}")
        children.append(build_tile(build_box(*quadrant, (0, 1)), child_path.name, side / 8))
    content = f"{name}.pnts", build_point_cloud(build_point_grid(x, y, 0, side / 40), (255, 80 * levels, 0))
    return write_tileset(
        directory, build_tile(build_box(x, y, (0, 1)), content, side / 8, children), name, "REPLACE"
    )


def write_sources(directory):
    """Return the paths of points, nested tilesets, meshes, a small and a large splat file, and a scan."""
    glass = build_rectangle_tile((-5, 5), (-5, 5), 5, material=build_material(RED, 0.5, alphaMode="BLEND"))
    paths = [
        write_wall_scene(directory / "yard", step=0.5),
        write_nested_tileset(directory / "nested", levels=3),
        write_wall_scene(directory / "meshes", "mesh", extra_tiles=[glass]),
    ]
    for name, count in (("splats", 500), ("many splats", 2 * _PREVIEW_POINT_COUNT)):
        paths.append(path := directory / f"{name}.splat")
        path.write_bytes(build_dot_splat(create_random_gaussians(count, degree=0, size=0.1)))
    positions = generate_scan_positions(20_000, extent=(60, 40, 3))
    return [*paths, write_las(directory / "scan.las", positions, "EPSG:32610")]


class RestartableServer(Server):
    """It keeps its port while it is stopped, so that connections are refused and can reach nothing else."""

    def __init__(self, directory):
        super().__init__(directory)
        self.is_running = True

    def stop(self):
        self.is_running = False
        self.shutdown()
        self.socket.close()
        self.socket = socket.socket()
        self.server_bind()

    def start(self):
        self.server_activate()
        self.is_running = True
        threading.Thread(target=self.serve_forever, args=[0.005], daemon=True).start()

    def get_responder(self, path):
        return super().get_responder(path) if self.is_running else close_connection
