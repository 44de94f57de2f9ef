"""Declares the subset of the tileset JSON schema that is read, with the names of both 1.0 and 1.1."""

from typing import Annotated, Any

from msgspec import Meta, Raw, Struct, field

from viewer.core import limits
from viewer.geo.source_system import SourceSystem

type Number = Annotated[float, Meta(ge=-limits.MAX_COORDINATE, le=limits.MAX_COORDINATE)]
type Levels = Annotated[int, Meta(ge=0, le=limits.MAX_IMPLICIT_LEVELS)]


class TilesetObject(Struct, rename="camel", gc=False):
    """The base class of tileset objects."""


class S2Cell(TilesetObject):
    token: Annotated[str, Meta(pattern="^[0-9a-bA-B][0-9a-fA-F]{0,15}$")]
    minimum_height: Number
    maximum_height: Number


class VolumeExtensions(TilesetObject):
    s2: S2Cell | None = field(name="3DTILES_bounding_volume_S2", default=None)


class Volume(TilesetObject):
    box: Annotated[list[Number], Meta(min_length=12, max_length=12)] | None = None
    region: Annotated[list[Number], Meta(min_length=6, max_length=6)] | None = None
    sphere: Annotated[list[Number], Meta(min_length=4, max_length=4)] | None = None
    extensions: VolumeExtensions | None = None

    @property
    def s2(self) -> S2Cell | None:
        return self.extensions.s2 if self.extensions else None


class Content(TilesetObject):
    uri: str | None = None
    url: str | None = None
    bounding_volume: Raw = Raw()
    """Rendering does not use this, so it stays unparsed and cannot make the tileset invalid."""


class Contents(TilesetObject):
    content: list[Content] = []
    contents: list[Content] = []


class Subtrees(TilesetObject):
    uri: str


class ImplicitTiling(TilesetObject):
    subdivision_scheme: str
    subtree_levels: Annotated[int, Meta(ge=1, le=20)]
    subtrees: Subtrees
    available_levels: Levels | None = None
    maximum_level: Levels | None = None


class TileExtensions(TilesetObject):
    implicit_tiling: ImplicitTiling | None = field(name="3DTILES_implicit_tiling", default=None)
    multiple_contents: Contents | None = field(name="3DTILES_multiple_contents", default=None)


class Tile(TilesetObject):
    bounding_volume: Volume | None = None
    viewer_request_volume: Volume | None = None
    geometric_error: float | None = None
    refine: str | None = None
    transform: Annotated[list[Number], Meta(min_length=16, max_length=16)] | None = None
    content: Content | None = None
    contents: list[Content] | None = None
    children: list[Tile] | None = None
    implicit_tiling: ImplicitTiling | None = None
    extensions: TileExtensions | None = None

    @property
    def tiling(self) -> ImplicitTiling | None:
        return self.implicit_tiling or (self.extensions.implicit_tiling if self.extensions else None)

    @property
    def all_contents(self) -> list[Content]:
        if self.content:
            return [self.content]
        extension = self.extensions.multiple_contents if self.extensions else None
        return self.contents or (extension.contents or extension.content if extension else [])


class Asset(TilesetObject):
    version: str | float | None = None
    gltf_up_axis: str | None = None
    extras: object = None


class ConverterExtras(TilesetObject, omit_defaults=True):
    """The `asset.extras` that `tileview convert` writes."""

    height_datum: str = ""
    """This is the vertical datum of world coordinates, if it is not the WGS 84 ellipsoid."""
    outline: list[tuple[Number, Number, Number]] = []
    source_system: SourceSystem | None = None
    withheld_count: Annotated[int, Meta(ge=0)] = 0
    notes: list[str] = []
    """These describe how the scans were georeferenced, and with what accuracy."""
    warnings: list[str] = []
    """These describe the skipped data, and why the georeferencing may be wrong."""


class SchemaContainer(TilesetObject):
    schema: dict[str, Any] | None = None
    schema_uri: str | None = None


class DocumentExtensions(TilesetObject):
    metadata: SchemaContainer | None = field(name="3DTILES_metadata", default=None)


class Document(SchemaContainer, kw_only=True):
    root: Tile
    asset: Asset | None = None
    geometric_error: float | None = None
    extensions_used: list[str] | None = None
    extensions_required: list[str] | None = None
    extensions: DocumentExtensions | None = None
