"""Stores the meshes and textures of resident tiles, which count against the same budget as pages."""

from collections.abc import Hashable
from dataclasses import dataclass, field

import moderngl
import numpy as np

from viewer.content.mesh_batches import MeshBatch, compute_gpu_bytes, get_texture_sizes
from viewer.content.shared_sizes import SharedSizeCounter
from viewer.core.arrays import Floats
from viewer.formats.images import Image
from viewer.formats.meshes import MapType, Material, Texture
from viewer.gpu import raw

_VERTEX_ATTRIBUTES = (("3f4", "position"), ("4i2", "normal"), ("2f4", "uv"), ("4u2", "color"))
_MAP_ATTRIBUTES = (("4f4", "first_map_uvs"), ("4f4", "second_map_uvs"))
_INSTANCE_ATTRIBUTES = (("4f4", "instance_x"), ("4f4", "instance_y"), ("4f4", "instance_z"))
_FORMAT_BYTES = {"3f4": 12, "4i2": 8, "2f4": 8, "4u2": 8, "4f4": 16}


@dataclass(eq=False)
class Drawable:
    """The buffers and material state of one mesh batch. `origin` is in layer space."""

    origin: Floats
    alpha_mode: str
    alpha_cutoff: float
    culls_back_faces: bool
    is_unlit: bool
    is_baked: bool
    is_untextured: bool
    is_plain: bool
    """See `MeshBatch.is_plain`."""
    triangle_count: int
    metallic: float
    roughness: float
    mode: int
    instance_count: int
    texture: moderngl.Texture | None
    maps: dict[MapType, moderngl.Texture]
    map_factors: Floats | None
    """The uniform `map_factors` of `mesh_textures.glsl`, or None for a material without maps or emission."""
    buffers: tuple[moderngl.Buffer, ...]
    """The vertex, instance and index buffers."""
    _vertex_arrays: dict[int, moderngl.VertexArray] = field(default_factory=dict)

    def draw(self, program: moderngl.Program) -> None:
        if program.glo not in self._vertex_arrays:
            vertices, instances, indices = self.buffers
            attributes = _VERTEX_ATTRIBUTES + (_MAP_ATTRIBUTES if self.maps else ())
            bindings = [_describe_buffer(program, vertices, attributes, "v")]
            if program.get("instance_x", None):
                bindings.append(_describe_buffer(program, instances, _INSTANCE_ATTRIBUTES, "i"))
            self._vertex_arrays[program.glo] = program.ctx.vertex_array(program, bindings, indices)
        self._vertex_arrays[program.glo].render(self.mode, instances=self.instance_count)

    def release(self) -> None:
        for vertex_array in self._vertex_arrays.values():
            vertex_array.release()
        for buffer in self.buffers:
            buffer.release()


class MeshStore:
    def __init__(self, ctx: moderngl.Context, anisotropy: float) -> None:
        self._ctx, self._anisotropy = ctx, anisotropy
        self.drawables: dict[int, list[Drawable]] = {}
        self._size_counter = SharedSizeCounter()
        self._textures: dict[Hashable, moderngl.Texture] = {}
        # A reference keeps the image of a shared texture decoded, so that later tiles can reuse it.
        self._shared_images: dict[Hashable, Image] = {}

    @property
    def byte_count(self) -> int:
        return self._size_counter.total

    def add_tile(self, tile: int, batches: list[MeshBatch]) -> None:
        for texture in {texture for batch in batches for texture in batch.material.textures}:
            if texture.key in self._textures:
                self._shared_images[texture.key] = texture.image
            else:
                self._textures[texture.key] = self._upload_texture(texture)
        self._size_counter.add_tile(tile, compute_gpu_bytes(batches), get_texture_sizes(batches))
        self.drawables[tile] = []
        for batch in batches:
            material, is_lines = batch.material, batch.indices.shape[1] == 2
            drawable = Drawable(
                batch.origin,
                material.alpha_mode,
                material.alpha_cutoff,
                culls_back_faces=not material.is_double_sided,
                is_unlit=material.is_unlit or is_lines,
                is_baked=material.is_baked,
                is_untextured=material.is_untextured and not is_lines,
                is_plain=batch.is_plain,
                triangle_count=batch.triangle_count,
                metallic=material.metallic,
                roughness=material.roughness,
                mode=moderngl.LINES if is_lines else moderngl.TRIANGLES,
                instance_count=len(batch.instances),
                texture=self._textures[material.texture.key] if material.texture else None,
                maps={each.map_type: self._textures[each.texture.key] for each in material.maps},
                map_factors=_pack_map_factors(material),
                buffers=tuple(map(self._ctx.buffer, (batch.vertices, batch.instances, batch.indices))),
            )
            self.drawables[tile].append(drawable)

    def remove_tile(self, tile: int) -> None:
        for drawable in self.drawables.pop(tile):
            drawable.release()
        for key in self._size_counter.remove_tile(tile):
            self._textures.pop(key).release()
            self._shared_images.pop(key, None)

    def _upload_texture(self, source: Texture) -> moderngl.Texture:
        texture = self._ctx.texture(source.image.pixels.shape[1::-1], 4, source.image.pixels)
        texture.build_mipmaps()
        texture.filter = (
            moderngl.LINEAR_MIPMAP_LINEAR,
            moderngl.NEAREST if source.has_nearest_filter else moderngl.LINEAR,
        )
        texture.anisotropy = self._anisotropy
        raw.set_wrap_modes(texture, *source.wrap_modes)
        return texture


def _pack_map_factors(material: Material) -> Floats | None:
    if not (material.maps or any(material.emission)):
        return None
    factors = np.array([[0] * len(MapType), [*material.emission, 0]], np.float32)
    for each in material.maps:
        factors[0, each.map_type] = each.strength
    return factors


def _describe_buffer(
    program: moderngl.Program, buffer: moderngl.Buffer, attributes: tuple[tuple[str, str], ...], divisor: str
) -> tuple[moderngl.Buffer | str, ...]:
    """Return moderngl's description of `buffer`, with padding for the attributes that `program` lacks."""
    active_names = [name for _, name in attributes if program.get(name, None) is not None]
    layout = " ".join(
        data_format if name in active_names else f"{_FORMAT_BYTES[data_format]}x1"
        for data_format, name in attributes
    )
    return buffer, f"{layout}/{divisor}", *active_names
