"""Reads JSON camera files, which contain one camera or a list of cameras."""

from pathlib import Path

from viewer.core.errors import DataError, prefix_errors
from viewer.document.keyframe import CameraEntry
from viewer.document.values import Location
from viewer.formats.decoding import decode_json
from viewer.geo.camera import Camera


def read_camera(path: Location) -> Camera:
    with prefix_errors(path):
        return decode_json(Path(path).read_bytes(), CameraEntry, "camera").to_camera()


def read_camera_path(path: Location) -> list[Camera]:
    with prefix_errors(path):
        entries = decode_json(Path(path).read_bytes(), list[CameraEntry], "list of cameras")
        if not entries:
            raise DataError("the list of cameras is empty; expected at least one camera")
        return [entry.to_camera() for entry in entries]
