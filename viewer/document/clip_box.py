"""The box or slab outside of which nothing is drawn or measured."""

from dataclasses import dataclass

from viewer.document.base import DocumentObject
from viewer.document.settings import Settings
from viewer.geo.clip import ClipVolume


@dataclass(frozen=True)
class ClipBox(DocumentObject):
    """A document has at most one. Options and saved views give it as the `clip` setting."""

    volume: ClipVolume

    def __post_init__(self) -> None:
        vars(self)["volume"] = Settings.clip.parse_value(self.volume)
