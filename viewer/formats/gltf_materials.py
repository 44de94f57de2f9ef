"""Reads the colors, textures and render state of glTF materials. Unknown extensions are ignored."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from viewer.core import diagnostics, limits
from viewer.core.arrays import Array, Floats
from viewer.core.errors import DataError
from viewer.formats import gltf_schema as schema
from viewer.formats.decoding import convert_value, get_item
from viewer.formats.failures import LimitError
from viewer.formats.gltf import Gltf
from viewer.formats.images import Image, decode_image
from viewer.formats.meshes import Material, Texture
from viewer.transport.uris import get_display_name

_GL_NEAREST = 9728


@dataclass(frozen=True, eq=False)
class ResolvedMaterial:
    base_color: schema.Vector4 | None
    material: Material
    texture_info: schema.TextureInfo | None
    declared: schema.Material


class MaterialReader:
    def __init__(self, gltf: Gltf) -> None:
        self._gltf = gltf
        self._images: dict[int, Image | None] = {}
        self._distinct_images: set[Image] = set()
        self._image_bytes = 0

    def read_material(self, primitive: schema.Primitive, load_texture: bool) -> ResolvedMaterial:
        """Return the material of `primitive`. Its texture is decoded only with `load_texture`."""
        declared, texture = schema.Material(), None
        color, texture_info, is_unlit = _get_base_color_and_texture(declared)
        if primitive.material is not None:
            with self._gltf.failures.isolate(f"material {primitive.material}"):
                declared = get_item(self._gltf.document.materials, primitive.material, "material")
                color, texture_info, is_unlit = _get_base_color_and_texture(declared)
                texture = self.read_texture(texture_info.index) if texture_info and load_texture else None
        material = Material(
            texture, declared.alpha_mode, declared.alpha_cutoff, declared.double_sided, is_unlit
        )
        return ResolvedMaterial(color, material, texture_info, declared)

    def read_texture(self, index: int) -> Texture | None:
        texture = get_item(self._gltf.document.textures, index, "texture")
        if (image_index := select_image(texture)) is None:
            return None
        if image_index not in self._images:
            self._images[image_index] = self._load_image(image_index)
        if (image := self._images[image_index]) is None:
            return None
        sampler = get_sampler(self._gltf, texture)
        return Texture(
            image, (sampler.wrap_s, sampler.wrap_t), has_nearest_filter=sampler.mag_filter == _GL_NEAREST
        )

    def _load_image(self, index: int) -> Image | None:
        """Return image `index`, or record a failure and return `None`, so that the mesh is still drawn."""
        uri = self._gltf.file.uri
        try:
            image = get_item(self._gltf.document.images, index, "image")
            if image.buffer_view is None:
                image_uri = self._gltf.file.resolve(image.uri)
                uri = uri if image_uri.startswith("data:") else image_uri
            decoded = read_image(self._gltf, index)
        except DataError as error:
            diagnostics.record_failure(get_display_name(uri), f"a texture is skipped: {error}")
            return None
        if decoded not in self._distinct_images:
            self._distinct_images.add(decoded)
            self._image_bytes += decoded.pixels.nbytes
        if self._image_bytes > limits.MAX_TILE_TEXTURE_BYTES:
            raise LimitError(
                f"the decoded textures exceed the limit of {limits.MAX_TILE_TEXTURE_BYTES >> 20} MB"
            )
        return decoded


def select_image(texture: schema.Texture) -> int | None:
    """Return the image index of `texture`. The core source precedes extensions, since it decodes fastest."""
    sources = [texture.source, *(source.source for source in texture.extensions.values())]
    return next((source for source in sources if source is not None), None)


def read_image(gltf: Gltf, index: int) -> Image:
    image = get_item(gltf.document.images, index, "image")
    if image.buffer_view is not None:
        return decode_image(gltf.buffers.read_view(image.buffer_view))
    return decode_image(gltf.file.source.read(gltf.file.resolve(image.uri)).data)


def get_sampler(gltf: Gltf, texture: schema.Texture) -> schema.Sampler:
    if texture.sampler is None:
        return schema.Sampler()
    return get_item(gltf.document.samplers, texture.sampler, "sampler")


def get_texture_coordinates(columns: dict[str, Array], texture_info: schema.TextureInfo) -> Floats:
    transform = texture_info.extensions.transform
    override = None if transform is None else transform.tex_coord
    name = f"TEXCOORD_{texture_info.tex_coord if override is None else override}"
    if name not in columns or columns[name].shape[1] < 2:
        raise DataError(f"a textured primitive has no {name}")
    if transform is None:
        return columns[name][:, :2]
    cosine, sine = np.cos(transform.rotation), np.sin(transform.rotation)
    return (columns[name][:, :2] * transform.scale) @ np.array(
        [[cosine, -sine], [sine, cosine]]
    ) + transform.offset


def _get_base_color_and_texture(
    material: schema.Material,
) -> tuple[schema.Vector4 | None, schema.TextureInfo | None, bool]:
    """Return the base color of `material`, its base texture, and whether it is unlit."""
    extensions, pbr = material.extensions, material.pbr_metallic_roughness
    color, texture_info = pbr.base_color_factor, pbr.base_color_texture
    if specular_glossiness := extensions.specular_glossiness:
        color, texture_info = specular_glossiness.diffuse_factor, specular_glossiness.diffuse_texture
    if not (color or texture_info):
        techniques = (extensions.common, extensions.older_technique, extensions.technique)
        values = {
            name: value for technique in techniques if technique for name, value in technique.values.items()
        }
        color, texture_info = _parse_technique_values(values | material.values)
    # Photogrammetry that predates KHR_materials_unlit uses emission with a black base color instead.
    if any(material.emissive_factor) and not any((color or (1,))[:3]):
        return (*material.emissive_factor, color[3] if color else 1), material.emissive_texture, True
    # Other exporters keep the base color, and emit the same texture at full strength.
    emits_base_texture = texture_info is not None and texture_info == material.emissive_texture
    is_unlit = extensions.unlit is not None or (emits_base_texture and min(material.emissive_factor) >= 1)
    return color, texture_info, is_unlit


def _parse_technique_values(
    values: dict[str, Any],
) -> tuple[schema.Vector4 | None, schema.TextureInfo | None]:
    """Infer the base color and texture from a technique's uniform `values`. Its shaders are not run."""
    diffuse = next((value for name, value in values.items() if "diffuse" in name.lower()), None)
    # Drafts of glTF 2.0 specify a texture as a bare index, or as a list of one.
    match diffuse:
        case int(index) | [int(index)]:
            diffuse = {"index": index}
    if isinstance(diffuse, list) and len(diffuse) in (3, 4):
        return convert_value(
            {"baseColorFactor": [*diffuse, 1][:4]}, schema.Pbr, "a technique"
        ).base_color_factor, None
    texture_info = next((value for value in (diffuse, *values.values()) if isinstance(value, dict)), None)
    return None, convert_value(
        texture_info, schema.TextureInfo, "a technique's texture"
    ) if texture_info else None


def compute_vertex_colors(columns: dict[str, Array], factor: schema.Vector4 | None) -> Floats:
    """Return linear RGBA for each vertex, or a single row if `columns` has no COLOR_0."""
    vertex_colors = columns.get("COLOR_0")
    colors = np.full((1 if vertex_colors is None else len(vertex_colors), 4), factor or 1, np.float32)
    if vertex_colors is not None:
        if vertex_colors.dtype.kind != "f":
            diagnostics.record_violation(
                "color-not-normalized", "COLOR_0 has integers that are not marked as normalized"
            )
        colors[:, : vertex_colors.shape[1]] *= vertex_colors / (
            1 if vertex_colors.dtype.kind == "f" else np.iinfo(vertex_colors.dtype).max
        )
    return np.nan_to_num(colors).clip(0, 1)
