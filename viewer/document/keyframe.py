"""A camera of the fly-through, and the JSON form of cameras."""

from dataclasses import dataclass
from typing import Any, Self

import msgspec

from viewer.document.base import DocumentObject
from viewer.document.values import Position
from viewer.geo.camera import Camera


class CameraEntry(msgspec.Struct):
    position: Position
    direction: Position
    up: Position
    fov_y: float
    ortho_height: float | None = None

    def to_camera(self) -> Camera:
        return Camera(*msgspec.structs.astuple(self))


@dataclass(frozen=True)
class Keyframe(DocumentObject):
    view_key = "keyframes"

    camera: Camera

    @classmethod
    def from_json(cls, entry: Any) -> Self:
        return cls(msgspec.convert(entry, CameraEntry, strict=False).to_camera())

    def to_json(self) -> dict[str, Any]:
        return self.camera.to_json()
