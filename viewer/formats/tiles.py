"""Defines the result of decoding a tileset or subtree: columns with one row per tile, parents first."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from viewer.core.arrays import Floats, Indices, Mask
from viewer.formats.scan_record import ScanRecord
from viewer.geo.volumes import BoundingVolumes
from viewer.transport.source import File


class DeclaredAxis(str):
    """An up axis that a tileset declares. External tilesets inherit it, unlike an axis that the user set."""

    __slots__ = ()


# py3dtiles 12 writes its glTF meshes y-up, as specified, but its glTF points z-up.
POINTS_Z_UP = DeclaredAxis("Y, but Z for points")
# In 3D Tiles 2.0, contents share the axes of their tile. A 1.x tileset below it does not inherit that.
GLTF_TILESET_AXIS = DeclaredAxis("Z")


@dataclass(frozen=True, eq=False)
class InheritedState:
    """The state that content inherits from its tile. An empty `up_axis` selects the format's default."""

    transform: Floats = field(default_factory=lambda: np.eye(4))
    is_additive: bool = False
    up_axis: str = ""


class Subtree(Protocol):
    """A reference to a subtree of an implicit tileset, which is read on demand."""

    @property
    def uri(self) -> str: ...

    def read(self, file: File, inherited: InheritedState) -> Tileset: ...


@dataclass(frozen=True, eq=False)
class Tileset:
    """The tiles of one file, with adjacent siblings. Volumes, transforms and errors are in world space."""

    uri: str
    """This is the file that the tiles were read from."""
    base_uri: str
    """Content and subtree references are relative to this URI."""
    up_axis: str
    levels: list[slice]
    parents: Indices
    volumes: BoundingVolumes
    transforms: Floats
    geometric_errors: Floats
    is_additive: Mask
    has_content: Mask
    get_references: Callable[[int], list[str | Subtree]]
    request_volumes: dict[int, BoundingVolumes] = field(default_factory=dict)
    version: str = ""
    declared_extensions: frozenset[str] = frozenset()
    content_volumes: dict[tuple[int, str], BoundingVolumes] = field(default_factory=dict)
    """These are the contents' own volumes, keyed by row and URI. They are read only in strict mode."""
    height_datum: str = ""
    """This is the vertical datum of a converted tileset whose heights are not ellipsoidal."""
    outline: Floats | None = None
    """These positions bound the content without its outliers, if the converter recorded them."""
    scan_record: ScanRecord = field(default_factory=ScanRecord)
