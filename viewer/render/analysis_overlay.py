"""Uploads the analysis results that color the scene. See `shaders/include/analysis_overlay.glsl`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

import moderngl
import numpy as np

from viewer.core import limits
from viewer.core.arrays import Floats
from viewer.core.diagnostics import Failure
from viewer.document.values import ObserverParameters
from viewer.gpu.gpu import Gpu
from viewer.gpu.shaders import ShaderInputs

FACE_SIZE, HORIZON_ROWS = 1024, 512
# An observer has a texture layer for each face of its cube, and one for its horizon table.
_LAYERS_PER_OBSERVER = 7
# The right, up and forward axes of each cube face, in the observer's axes.
# The faces are front, right, back, left, top and bottom.
_X, _Y, _Z = np.eye(3)
FACE_AXES = np.array(
    [[_X, _Y, _Z], [-_Z, _Y, _X], [-_X, _Y, -_Z], [_Z, _Y, -_X], [_X, -_Z, _Y], [_X, _Z, -_Y]]
)
SUN_HOURS_COLORS = (
    np.array([[24, 22, 84], [96, 38, 142], [190, 62, 116], [246, 138, 56], [252, 236, 110]]) / 255
)


@dataclass(frozen=True, eq=False)
class ObserverDepthCube:
    """A cube map of the depths around an observer."""

    observer: ObserverParameters
    eye: Floats
    axes: Floats
    """The observer's right, up and forward axes, as rows."""
    face_size: int
    faces: dict[int, Floats]
    """The depths by index in `FACE_AXES`. A face outside the observer's field of view is absent."""
    target_height: float
    horizon: Floats | None = None
    """The table that `viewer/analysis/horizon.py` computes."""


@dataclass(frozen=True, eq=False)
class SunMap:
    """A grid of the hours of sun on the topmost surface, in rows from the south. Empty cells are NaN."""

    hours: Floats
    heights: Floats
    """The heights above `corner`."""
    corner: Floats
    """The world position of the southwest corner."""
    cell: float
    """The side length of a cell."""
    position_tolerance: float
    """The maximum distance between `heights` and the surface."""
    day: date
    daylight_hours: float
    failed: list[Failure]
    filtered_by: list[str]


class AnalysisOverlay:
    """Holds the textures of some depth cubes and of one sun map. Unchanged results are not uploaded again."""

    def __init__(self, gpu: Gpu) -> None:
        self._gpu = gpu
        self._depth_cubes: list[ObserverDepthCube] = []
        self._sun_map: SunMap | None = None
        self._cube_texture: moderngl.TextureArray | None = None
        self._sun_map_texture: moderngl.Texture | None = None

    def set_depth_cubes(self, depth_cubes: Sequence[ObserverDepthCube]) -> None:
        if len(depth_cubes) != len(self._depth_cubes):
            if self._cube_texture:
                self._cube_texture.release()
            size = FACE_SIZE, FACE_SIZE, _LAYERS_PER_OBSERVER * len(depth_cubes)
            self._cube_texture = self._gpu.ctx.texture_array(size, 1, dtype="f4") if depth_cubes else None
            self._depth_cubes = []
        for index, cube in enumerate(depth_cubes):
            if self._cube_texture and self._depth_cubes[index : index + 1] != [cube]:
                layers = cube.faces | ({} if cube.horizon is None else {len(FACE_AXES): cube.horizon})
                for layer, values in layers.items():
                    height, width = values.shape
                    viewport = (0, 0, _LAYERS_PER_OBSERVER * index + layer, width, height, 1)
                    self._cube_texture.write(values, viewport)
        self._depth_cubes = list(depth_cubes)

    def set_sun_map(self, sun_map: SunMap | None) -> None:
        if sun_map is self._sun_map:
            return
        if self._sun_map_texture:
            self._sun_map_texture.release()
        self._sun_map, self._sun_map_texture = sun_map, None
        if sun_map:
            self._sun_map_texture = self._gpu.create_texture(sun_map.hours.T.shape, 2, "f4")
            cells = np.stack([sun_map.hours, sun_map.heights], axis=-1)
            self._sun_map_texture.write(np.nan_to_num(cells, nan=-1e30).astype(np.float32))

    def get_shader_inputs(self, origin: Floats, axes: Floats, site_axes: Floats) -> ShaderInputs:
        """Return the inputs of a shader whose positions are offsets from `origin` along `axes`."""
        inputs = ShaderInputs({"up": axes @ site_axes[2]})
        if self._depth_cubes:
            inputs |= self._get_observer_inputs(origin, axes)
        if sun_map := self._sun_map:
            uniforms = {
                "sun_map": self._sun_map_texture,
                "sun_map_corner": axes @ (sun_map.corner - origin),
                "sun_map_axes": site_axes @ axes.T,
                "sun_map_cell_size": sun_map.cell,
                "sun_map_tolerance": sun_map.position_tolerance,
                "sun_hours_colors": SUN_HOURS_COLORS,
                "daylight_hours": sun_map.daylight_hours,
            }
            inputs |= ShaderInputs(uniforms, {"SUN_HOURS": 1})
        return inputs

    def release(self) -> None:
        self.set_depth_cubes([])
        self.set_sun_map(None)

    def _get_observer_inputs(self, origin: Floats, axes: Floats) -> ShaderInputs:
        cubes = self._depth_cubes
        positions, forwards, rights = np.zeros((3, limits.MAX_OBSERVERS, 4))
        for index, cube in enumerate(cubes):
            # At 360 degrees the limit is -2, so that rounding cannot exclude the backward direction.
            min_cosine = math.cos(math.radians(cube.observer.fov / 2)) - (cube.observer.fov == 360)
            positions[index] = *axes @ (cube.eye - origin), cube.observer.range
            forwards[index] = *axes @ cube.axes[2], min_cosine
            rights[index] = *axes @ cube.axes[0], cube.face_size
        uniforms = {
            "observer_count": len(cubes),
            "observer_positions": positions,
            "observer_forwards": forwards,
            "observer_rights": rights,
            "depth_maps": self._cube_texture,
            "target_height": cubes[0].target_height,
            "horizon_mask": sum((cube.horizon is not None) << index for index, cube in enumerate(cubes)),
            "face_axes": FACE_AXES.transpose(1, 2, 0),
        }
        return ShaderInputs(uniforms, {"SIGHTLINES": 1})
