"""A layer as the user describes it."""

from dataclasses import dataclass
from typing import Any

from viewer.document.base import DocumentObject
from viewer.document.settings import Settings
from viewer.document.values import ShadowMode
from viewer.geo.placement import Placement


@dataclass(frozen=True)
class LayerSpec(DocumentObject):
    view_key = "layers"

    source: str
    """A path, or a URL with any credentials."""
    visible: bool = True
    shadows: ShadowMode | None = None
    """None follows the scene's setting."""
    up_axis: str | None = None
    """The up axis of a splat file. None follows the scene's setting."""
    placement: Placement | None = None
    crs: str | None = None
    """The reference system of a scan that declares none."""

    def __post_init__(self) -> None:
        vars(self).update(
            visible=bool(self.visible),
            shadows=Settings.shadows.parse_value(self.shadows) if self.shadows else None,
            up_axis=Settings.up_axis.parse_value(self.up_axis) if self.up_axis else None,
        )

    def to_json(self) -> dict[str, Any]:
        """A layer's ID is saved, since other objects refer to it."""
        return (
            dict.fromkeys(("source", "visible", "shadows", "up_axis", "placement"))
            | super().to_json()
            | {"id": self.id}
        )

    def get_shadow_mode(self, settings: Settings) -> ShadowMode:
        return self.shadows or settings.shadows

    def get_up_axis(self, settings: Settings) -> str | None:
        return self.up_axis or settings.up_axis
