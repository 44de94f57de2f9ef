"""Rewrites shaders so that a software renderer reads their uniforms cheaply.

In a fragment shader, and inside any branch or loop, llvmpipe loads each component of a uniform separately for
every lane. That can cost more than the rest of the shader. A flat varying or a variable is almost free.
"""

import re

import moderngl

_DECLARATION_PATTERN = re.compile(
    r"^uniform (float|int|bool|i?vec[234]|mat3) (\w+)(\[[1-4]\])?;", re.MULTILINE
)
"""Longer arrays are not matched, because shaders index them dynamically."""
_MAX_COMPONENT_COUNT = 120
COPIED_UNIFORM_SUFFIX = "_uniform"


def copy_uniforms_to_variables(shader: moderngl.ComputeShader, source: str) -> str:
    """Return a new source for `shader`, which reads each active uniform once, at the start of `main`."""
    names = {match[2] for match in _DECLARATION_PATTERN.finditer(source) if not match[3]}.intersection(shader)

    def declare_copy(match: re.Match[str]) -> str:
        glsl_type, name, _ = match.groups()
        copy = f"uniform {glsl_type} {name}{COPIED_UNIFORM_SUFFIX}; {glsl_type} {name};"
        return copy if name in names else match[0]

    assignments = [f"{name} = {name}{COPIED_UNIFORM_SUFFIX};" for name in sorted(names)]
    return _prepend_to_main(_DECLARATION_PATTERN.sub(declare_copy, source), [], assignments)


def move_uniforms_to_varyings(
    program: moderngl.Program, vertex_source: str, fragment_source: str
) -> list[str]:
    """Return new sources for `program`, in which as many of its active uniforms as fit are varyings."""
    declarations: dict[str, str] = {}
    words: list[str] = []
    assignments: list[str] = []
    for match in _DECLARATION_PATTERN.finditer(fragment_source):
        glsl_type, name, brackets = match.groups()
        uniform = program.get(name, None)
        if name in declarations or not isinstance(uniform, moderngl.Uniform):
            continue
        if len(words) + uniform.dimension * uniform.array_length > _MAX_COMPONENT_COUNT:
            continue
        declarations[name] = match[0]
        is_float = glsl_type.startswith(("float", "vec", "mat"))
        encode, decode = ("floatBitsToInt", "intBitsToFloat") if is_float else ("int", "int")
        for element in [f"{name}[{index}]" for index in range(uniform.array_length)] if brackets else [name]:
            indices = range(len(words), len(words) + uniform.dimension)
            words += [f"{encode}({element}{suffix})" for suffix in _list_subscripts(uniform.dimension)]
            arguments = ", ".join(f"{decode}({_get_word(index)})" for index in indices)
            assignments.append(f"{element} = {glsl_type}({arguments});")
    if not words:
        return [vertex_source, fragment_source]

    fragment_source = _DECLARATION_PATTERN.sub(
        lambda match: match[0].removeprefix("uniform ") if match[2] in declarations else match[0],
        fragment_source,
    )
    varying = f"ivec4 uniform_words[{-(-len(words) // 4)}];"
    stores = [f"{_get_word(index)} = {word};" for index, word in enumerate(words)]
    return [
        _prepend_to_main(vertex_source, [*declarations.values(), f"flat out {varying}"], stores),
        _prepend_to_main(fragment_source, [f"flat in {varying}"], assignments),
    ]


def _list_subscripts(component_count: int) -> list[str]:
    if component_count == 9:
        return [f"[{column}][{row}]" for column in range(3) for row in range(3)]
    return [f"[{index}]" for index in range(component_count)] if component_count > 1 else [""]


def _get_word(index: int) -> str:
    return f"uniform_words[{index // 4}][{index % 4}]"


def _prepend_to_main(source: str, declarations: list[str], statements: list[str]) -> str:
    return source.replace("void main() {", "\n".join([*declarations, "void main() {", *statements]))
