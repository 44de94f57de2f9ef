"""Defines the result of decoding a mesh, in any format."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

from viewer.core.arrays import Array, Floats, Indices
from viewer.core.errors import DataError
from viewer.formats.failures import FailureCollector
from viewer.formats.gltf_schema import FeatureSet
from viewer.formats.images import Image

type PropertyTableReader = Callable[[], list[dict[str, Array]]]
"""Reads the features' property tables on demand. Picking and validation use them, and rendering does not."""
type TextureSampler = Callable[[Indices, Floats], dict[str, Any]]
"""Takes the vertex indices and barycentric weights of a position, and returns a texture's metadata there."""

NO_VALUE = object()
"""In a property table, the value of a feature that has `noData` where there is no default."""


class IncompleteTablesError(DataError):
    """Some properties could not be read. `tables` has the others."""

    def __init__(self, message: str, tables: list[dict[str, Array]]) -> None:
        super().__init__(message)
        self.tables = tables


def require_complete_tables(
    tables: list[dict[str, Array]], failures: FailureCollector
) -> list[dict[str, Array]]:
    if failures:
        raise IncompleteTablesError("; ".join(failures.format_messages()), tables)
    return tables


@dataclass(frozen=True)
class Texture:
    image: Image
    wrap_modes: tuple[int, int]
    has_nearest_filter: bool

    @property
    def key(self) -> Hashable:
        """The key is equal in every tile that uses this texture, and holds no reference to its pixels."""
        return self.image.digest, self.wrap_modes, self.has_nearest_filter


class MapType(IntEnum):
    """The textures of a material besides its base color, in the order of `mesh_textures.glsl`."""

    METALLIC_ROUGHNESS = 0
    NORMAL = 1
    OCCLUSION = 2
    EMISSIVE = 3


@dataclass(frozen=True)
class MaterialMap:
    map_type: MapType
    texture: Texture
    strength: float = 1
    """The scale of a normal map, or the strength of an occlusion map."""


@dataclass(frozen=True)
class Material:
    """The properties of a material except its base color, which is multiplied into the vertex colors."""

    texture: Texture | None = None
    alpha_mode: str = "OPAQUE"
    alpha_cutoff: float = 0.5
    is_double_sided: bool = False
    is_unlit: bool = False
    is_baked: bool = False
    """Whether its colors include the lighting of the real scene. It is set when the mesh is packed."""
    metallic: float = 0
    roughness: float = 1
    emission: tuple[float, float, float] = (0, 0, 0)
    """The emitted color is linear."""
    maps: tuple[MaterialMap, ...] = ()

    @property
    def is_untextured(self) -> bool:
        """Whether it is lit, and has no texture that would show its shape."""
        return not (self.is_unlit or self.texture or self.maps)

    @property
    def is_glossy(self) -> bool:
        """Whether its shading needs more than a diffuse term."""
        return not self.is_unlit and (self.roughness < 1 or bool(self.maps) or any(self.emission))

    @property
    def textures(self) -> list[Texture]:
        return [*filter(None, [self.texture]), *(each.texture for each in self.maps)]


@dataclass(frozen=True, eq=False)
class Mesh:
    """A mesh that is drawn once for each of `instance_transforms`, which map it to the tile's coordinates."""

    positions: Floats
    indices: Array
    """Each row is a triangle or a line."""
    colors: Floats
    """The colors are linear RGBA, with one row per vertex or a single row for all vertices."""
    material: Material
    instance_transforms: Floats
    normals: Floats | None = None
    uvs: Floats | None = None
    attributes: dict[str, Array] = field(default_factory=dict)
    """These have one row per vertex. BATCHID and FEATURE_ID_n index the result of `read_tables`."""
    instance_attributes: dict[str, Array] = field(default_factory=dict)
    read_tables: PropertyTableReader = list
    feature_sets: Sequence[FeatureSet] = ()
    texture_samplers: Sequence[TextureSampler] = ()
    map_uvs: dict[MapType, Floats] = field(default_factory=dict)
    """The texture coordinates of each of the material's maps."""
