"""Compiles shaders from the files in `shaders/`, and binds their inputs.

The files may use two extensions to GLSL. `#include "name"` inserts a file from `shaders/include`, only at its
first occurrence, even if that is inside an `#if`. `TEXELS(2D, r32ui) name;` declares a read-only texture,
which is read with `fetch(name, texel)`.
"""

import logging
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from operator import methodcaller
from typing import Any, Literal

import moderngl
import numpy as np

from viewer.core.bundled import SHADER_DIRECTORY
from viewer.gpu.device import Device
from viewer.gpu.uniform_rewriting import (
    COPIED_UNIFORM_SUFFIX,
    copy_uniforms_to_variables,
    move_uniforms_to_varyings,
)

type Shader = moderngl.Program | moderngl.ComputeShader
type _Setter = Callable[[Any], None]

FULLSCREEN_VERTEX_FILENAME = "fullscreen.vert"
_INCLUDE_PATTERN = re.compile(r'^#include "(.+)"$', re.MULTILINE)
_TEXELS_PATTERN = re.compile(r"TEXELS\((\w+), (\w+)\) (\w+);")
_IMAGE_PATTERN = re.compile(r"binding = (\d+)\).*image2D\w* (\w+);")
_SAMPLER_PATTERN = re.compile(r"uniform u?sampler\w+ (\w+);")
# Shaders assign the lower image units to their writable images.
_FIRST_READ_ONLY_IMAGE_UNIT = 3


@dataclass(frozen=True, eq=False)
class ShaderInputs:
    """Uniform values, textures and buffers by GLSL name, and the defines that select a shader variant."""

    uniforms: dict[str, Any] = field(default_factory=dict)
    defines: dict[str, int] = field(default_factory=dict)

    def __or__(self, other: ShaderInputs) -> ShaderInputs:
        return ShaderInputs(self.uniforms | other.uniforms, self.defines | other.defines)

    def with_uniforms(self, **uniforms: Any) -> ShaderInputs:
        return ShaderInputs(self.uniforms | uniforms, self.defines)

    def with_defines(self, **defines: int) -> ShaderInputs:
        return ShaderInputs(self.uniforms, self.defines | defines)


@dataclass(eq=False)
class _Bindings:
    image_units: dict[str, int]
    sampler_names: set[str]
    deferred: tuple[str, ...] | None = None
    setters: list[tuple[str, _Setter]] = field(default_factory=list)
    """For each active input that is not `deferred`, its name and the function that binds a value."""


def compile_shader(
    ctx: moderngl.Context, filenames: tuple[str, ...], defines: dict[str, int], device: Device
) -> Shader:
    """Compile `filenames`: one compute shader, or a vertex shader and a fragment shader."""
    units: dict[str, int] = {}
    uses_image_load = device.uses_image_load

    def declare_texture(match: re.Match[str]) -> str:
        dimensions, image_format, name = match.groups()
        prefix = "u" * image_format.endswith("ui")
        if not uses_image_load:
            return f"uniform {prefix}sampler{dimensions} {name};"
        unit = units.setdefault(name, _FIRST_READ_ONLY_IMAGE_UNIT + len(units))
        return f"layout({image_format}, binding = {unit}) readonly uniform {prefix}image{dimensions} {name};"

    is_compute = len(filenames) == 1
    version = 430 if uses_image_load or is_compute else 330
    header = f"#version {version} core\n" + "".join(
        f"#define {name} {int(value)}\n"
        for name, value in sorted((defines | {"USES_IMAGE_LOAD": uses_image_load}).items())
    )
    sources = [header + _TEXELS_PATTERN.sub(declare_texture, _read_source(name)) for name in filenames]
    shader = ctx.compute_shader(sources[0]) if is_compute else ctx.program(sources[0], sources[1])
    if device.is_software and isinstance(shader, moderngl.ComputeShader):
        sources = [copy_uniforms_to_variables(shader, sources[0])]
        shader.release()
        shader = ctx.compute_shader(sources[0])
    elif device.is_software and filenames[0] == FULLSCREEN_VERTEX_FILENAME:
        assert isinstance(shader, moderngl.Program)
        sources = move_uniforms_to_varyings(shader, sources[0], sources[1])
        shader.release()
        shader = ctx.program(sources[0], sources[1])
    # moderngl can neither read nor set the unit of an image uniform.
    image_units = {name: int(unit) for source in sources for unit, name in _IMAGE_PATTERN.findall(source)}
    shader.extra = _Bindings(image_units, set(_SAMPLER_PATTERN.findall("".join(sources))))
    return shader


def bind_uniforms(shader: Shader, uniforms: dict[str, Any], deferred: tuple[str, ...] = ()) -> None:
    """Set each active uniform and storage block of `shader` from `uniforms`.

    A driver may keep a uniform active although no reachable code reads it, so a value may be absent or None.
    The caller sets the uniforms named in `deferred`, and may use texture unit 0 for them.
    """
    bindings: _Bindings = shader.extra
    if bindings.deferred != deferred:
        bindings.deferred, bindings.setters = deferred, list(_create_setters(shader, deferred))
    for name, set_value in bindings.setters:
        if (value := uniforms.get(name)) is None:
            report_absent_input(name)
        else:
            set_value(value)


def _create_setters(shader: Shader, deferred: tuple[str, ...]) -> Iterator[tuple[str, _Setter]]:
    unit, bindings = 0, shader.extra
    for declared_name in shader:
        name, member = declared_name.removesuffix(COPIED_UNIFORM_SUFFIX), shader[declared_name]
        if not isinstance(member, moderngl.Uniform | moderngl.StorageBlock) or name in deferred:
            continue
        if isinstance(member, moderngl.StorageBlock):
            yield name, methodcaller("bind_to_storage_buffer", member.binding)
        elif (image_unit := bindings.image_units.get(name)) is not None:
            yield (
                name,
                methodcaller("bind_to_image", image_unit, write=image_unit < _FIRST_READ_ONLY_IMAGE_UNIT),
            )
        elif name in bindings.sampler_names:
            # An unread sampler needs a unit too, because samplers of different types must not share one.
            member.value = unit = unit + 1
            yield name, methodcaller("use", unit)
        else:
            yield name, _create_value_setter(member)


def _create_value_setter(uniform: moderngl.Uniform) -> _Setter:
    """A program keeps its uniforms' values, so the setter skips one that is unchanged."""
    # GLSL matrices are column-major. Other 2D arrays are arrays of vectors.
    order: Literal["C", "F"] = "F" if uniform.dimension == 9 else "C"
    previous: object = None

    def set_value(value: Any) -> None:
        nonlocal previous
        if isinstance(value, np.ndarray):
            value = value.astype(np.float32).tobytes(order)
            if type(previous) is not bytes or value != previous:
                uniform.write(value)
        elif type(value) is not type(previous) or value != previous:
            uniform.value = value
        previous = value

    return set_value


def report_absent_input(name: str) -> None:
    """Log the active uniform `name`. Mesa removes unread uniforms, so tests on it treat this as an error."""
    logging.getLogger(__name__).debug("the active uniform %s has no value", name)


def _read_source(filename: str) -> str:
    """Return the source in `filename` with its includes expanded."""
    included: set[str] = set()

    def expand_include(match: re.Match[str]) -> str:
        if match[1] in included:
            return ""
        included.add(match[1])
        included_source = (SHADER_DIRECTORY / "include" / match[1]).read_text("utf-8")
        return _INCLUDE_PATTERN.sub(expand_include, included_source)

    source = '#include "fetch.glsl"\n' + (SHADER_DIRECTORY / filename).read_text("utf-8")
    return _INCLUDE_PATTERN.sub(expand_include, source)
