"""Declares the subset of the glTF 2.0 JSON schema that the readers use."""

from typing import Annotated, Any

from msgspec import Meta, Struct, field

type Uint32 = Annotated[int, Meta(ge=0, lt=2**32)]
type Vector3 = tuple[float, float, float]
type Vector4 = tuple[float, float, float, float]
type Matrix = Annotated[list[float], Meta(min_length=16, max_length=16)]

# These are the values of `Primitive.mode`.
POINTS, LINES, LINE_LOOP, LINE_STRIP, TRIANGLES, TRIANGLE_STRIP, TRIANGLE_FAN = range(7)


class GltfObject(Struct, rename="camel", gc=False):
    """The base class of glTF objects."""


class Buffer(GltfObject):
    uri: str | None = None


class Meshopt(GltfObject):
    buffer: Uint32
    byte_length: Uint32
    byte_stride: Uint32
    count: Uint32
    mode: str
    byte_offset: Uint32 = 0
    filter: str = "NONE"


class BufferViewExtensions(GltfObject):
    meshopt: Meshopt | None = field(name="EXT_meshopt_compression", default=None)
    newer_meshopt: Meshopt | None = field(name="KHR_meshopt_compression", default=None)


class BufferView(GltfObject):
    buffer: Uint32
    byte_length: Uint32
    byte_offset: Uint32 = 0
    byte_stride: Uint32 = 0
    extensions: BufferViewExtensions = field(default_factory=BufferViewExtensions)


class SparseArray(GltfObject):
    buffer_view: Uint32
    byte_offset: Uint32 = 0
    component_type: int = 0


class Sparse(GltfObject):
    count: Uint32
    indices: SparseArray
    values: SparseArray


class Quantization(GltfObject):
    decode_matrix: list[float]


class AccessorExtensions(GltfObject):
    quantization: Quantization | None = field(name="WEB3D_quantized_attributes", default=None)


class Accessor(GltfObject):
    component_type: int
    count: Uint32
    type: str
    buffer_view: Uint32 | None = None
    byte_offset: Uint32 = 0
    normalized: bool = False
    min: list[float | None] = []
    max: list[float | None] = []
    sparse: Sparse | None = None
    extensions: AccessorExtensions | None = None


class Draco(GltfObject):
    buffer_view: Uint32
    attributes: dict[str, int]


class Spz(GltfObject):
    buffer_view: Uint32


class SpzExtensions(GltfObject):
    spz: Spz | None = field(name="KHR_gaussian_splatting_compression_spz_2", default=None)
    older_spz: Spz | None = field(name="KHR_gaussian_splatting_compression_spz", default=None)
    oldest_spz: Spz | None = field(name="KHR_spz_gaussian_splats_compression", default=None)


class Splatting(GltfObject):
    color_space: str = ""
    extensions: SpzExtensions = field(default_factory=SpzExtensions)


class TextureTransform(GltfObject):
    offset: tuple[float, float] = (0, 0)
    rotation: float = 0
    scale: tuple[float, float] = (1, 1)
    tex_coord: Uint32 | None = None


class TextureInfoExtensions(GltfObject):
    transform: TextureTransform | None = field(name="KHR_texture_transform", default=None)


class TextureInfo(GltfObject):
    index: Uint32
    tex_coord: Uint32 = 0
    extensions: TextureInfoExtensions = field(default_factory=TextureInfoExtensions)


class MapInfo(TextureInfo):
    scale: float = 1
    strength: float = 1


class MetadataTexture(TextureInfo):
    channels: list[Annotated[int, Meta(ge=0, le=3)]] = field(default_factory=lambda: [0])


class FeatureSet(GltfObject):
    texture: MetadataTexture | None = None
    attribute: Uint32 | None = None
    property_table: Uint32 | None = None
    null_feature_id: Uint32 | None = None
    label: str = ""


class Features(GltfObject):
    feature_ids: list[FeatureSet] = []


class PrimitiveMetadata(GltfObject):
    property_attributes: list[Uint32] = []
    property_textures: list[Uint32] = []


class PrimitiveExtensions(SpzExtensions):
    metadata: PrimitiveMetadata = field(name="EXT_structural_metadata", default_factory=PrimitiveMetadata)
    features: Features = field(name="EXT_mesh_features", default_factory=Features)
    splatting: Splatting | None = field(name="KHR_gaussian_splatting", default=None)
    draco: Draco | None = field(name="KHR_draco_mesh_compression", default=None)


class Primitive(GltfObject):
    attributes: dict[str, Uint32]
    mode: int = TRIANGLES
    indices: Uint32 | None = None
    material: Uint32 | None = None
    extensions: PrimitiveExtensions = field(default_factory=PrimitiveExtensions)


class Mesh(GltfObject):
    primitives: list[Primitive] = []


class Pbr(GltfObject):
    base_color_factor: Vector4 | None = None
    base_color_texture: TextureInfo | None = None
    # Like the maps of `Material`, these are validated when they are read, so an error affects only them.
    metallic_factor: Any = None
    roughness_factor: Any = None
    metallic_roughness_texture: Any = None


class SpecularGlossiness(GltfObject):
    diffuse_factor: Vector4 | None = None
    diffuse_texture: TextureInfo | None = None


class Technique(GltfObject):
    values: dict[str, Any] = {}


class MaterialExtensions(GltfObject):
    unlit: object = field(name="KHR_materials_unlit", default=None)
    specular_glossiness: SpecularGlossiness | None = field(
        name="KHR_materials_pbrSpecularGlossiness", default=None
    )
    technique: Technique | None = field(name="KHR_techniques_webgl", default=None)
    older_technique: Technique | None = field(name="KHR_technique_webgl", default=None)
    common: Technique | None = field(name="KHR_materials_common", default=None)


class Material(GltfObject):
    values: dict[str, Any] = {}
    """Drafts of glTF 2.0 store a technique's uniform values here."""
    pbr_metallic_roughness: Pbr = field(default_factory=Pbr)
    emissive_factor: Vector3 = (0, 0, 0)
    emissive_texture: TextureInfo | None = None
    normal_texture: Any = None
    occlusion_texture: Any = None
    alpha_mode: str = "OPAQUE"
    alpha_cutoff: float = 0.5
    double_sided: bool = False
    extensions: MaterialExtensions = field(default_factory=MaterialExtensions)


class Image(GltfObject):
    uri: str = ""
    buffer_view: Uint32 | None = None


class Sampler(GltfObject):
    mag_filter: int = 0
    wrap_s: int = 0
    wrap_t: int = 0


class ImageSource(GltfObject):
    source: Uint32 | None = None


class Texture(ImageSource):
    sampler: Uint32 | None = None
    extensions: dict[str, ImageSource] = {}


class Instancing(GltfObject):
    attributes: dict[str, Uint32]


class Visibility(GltfObject):
    visible: bool = True


class NodeExtensions(GltfObject):
    instancing: Instancing | None = field(name="EXT_mesh_gpu_instancing", default=None)
    instance_features: Features | None = field(name="EXT_instance_features", default=None)
    visibility: Visibility | None = field(name="KHR_node_visibility", default=None)


class Transformed(GltfObject):
    matrix: Matrix | None = None
    translation: Vector3 | None = None
    rotation: Vector4 | None = None
    scale: Vector3 | None = None


class Node(Transformed):
    children: list[Uint32] = []
    mesh: Uint32 | None = None
    external_asset: Uint32 | None = None
    extensions: NodeExtensions = field(default_factory=NodeExtensions)


class Scene(GltfObject):
    nodes: list[Uint32] = []


class Rtc(GltfObject):
    center: Vector3 = (0, 0, 0)


class Metadata(GltfObject):
    schema: dict[str, Any] | None = None
    schema_uri: str | None = None
    property_tables: list[dict[str, Any]] = []
    property_attributes: list[dict[str, Any]] = []
    property_textures: list[dict[str, Any]] = []


class Extensions(GltfObject):
    metadata: Metadata | None = field(name="EXT_structural_metadata", default=None)
    subtree: dict[str, Any] | None = field(name="3DTILES_subtree", default=None)
    rtc: Rtc = field(name="CESIUM_RTC", default_factory=Rtc)


class Document(GltfObject):
    accessors: list[Accessor] = []
    buffers: list[Buffer] = []
    buffer_views: list[BufferView] = []
    images: list[Image] = []
    samplers: list[Sampler] = []
    textures: list[Texture] = []
    extensions_used: list[str] = []
    extensions_required: list[str] = []
    materials: list[Material] = []
    meshes: list[Mesh] = []
    nodes: list[Node] = []
    scenes: list[Scene] = []
    scene: Uint32 = 0
    extensions: Extensions = field(default_factory=Extensions)
