"""Packs Gaussian splats for the GPU. `shaders/include/splats.glsl` unpacks them.

A page starts with the axes of its node. A range of texels follows for each of: position, rotation, scale with
opacity, color, and every eight bytes of harmonics. That is 32 bytes a splat, or 80 at degree 3.
"""

import numpy as np

from viewer.content.child_assignment import assign_children
from viewer.content.page_layout import SortedPositions, TileContext
from viewer.content.pages import PAGE_TEXELS, SPLATS, PackedContent
from viewer.core.arrays import Array, Floats, compute_lengths
from viewer.formats.splats import SH_COEFFICIENT_COUNTS, Splats, limit_opacity
from viewer.geo.bulk import compute_bulk_outline
from viewer.geo.transforms import compute_max_scales

_HEADER_TEXELS = 8
_TEXELS_PER_SPLAT = [4 + -(-3 * count // 8) for count in SH_COEFFICIENT_COUNTS]
PAGE_SPLATS = [(PAGE_TEXELS - _HEADER_TEXELS) // texels // 8 * 8 for texels in _TEXELS_PER_SPLAT]


def pack_splats(splats: Splats, context: TileContext) -> PackedContent | None:
    splats = limit_opacity(splats)
    transform, degree = context.transform @ splats.transform, splats.harmonics.degree
    node_scale = compute_max_scales(transform)
    visible = np.flatnonzero(splats.opacities >= 1 / 255)
    if not len(visible) or node_scale == 0:
        return None
    positions = SortedPositions.from_positions(splats.positions[visible], np.zeros(3), transform)
    # Splats extend past their volumes, so each is assigned to the nearest child at any distance.
    assignment = assign_children(positions, context, PAGE_SPLATS[degree], spacing=np.inf)
    layout = positions.split_into_pages(
        assignment.children, np.zeros(len(visible), bool), PAGE_SPLATS[degree]
    )
    pages, indices = layout.pages, visible[layout.element_indices]
    scales = np.abs(splats.scales) * np.float32(node_scale)
    radii = 3 * (splats.sizes * np.float32(node_scale))
    pages["kind"], pages["is_linear"] = SPLATS + degree, splats.is_linear
    pages["splat_radius"] = radii[indices].max(axis=1)
    # A captured surface has very thin splats and a few huge ones, so its thickness is the median width.
    widths = scales.sum(axis=1) - scales.min(axis=1) - radii / 3
    pages["splat_width"] = np.median(widths[indices[:, ::8]], axis=1)

    texels = np.zeros((len(pages), PAGE_TEXELS), np.int64)
    header = [*(transform[:3, :3] / node_scale).T.ravel(), splats.is_antialiased, splats.is_linear]
    texels.view(np.float32)[:, : len(header)] = header
    blocks = [layout.packed_positions, *(column[indices] for column in _encode_columns(splats, scales))]
    for index, block in enumerate(blocks):
        texels[:, _HEADER_TEXELS + index * block.shape[1] :][:, : block.shape[1]] = block
    outline = positions.origin + compute_bulk_outline(positions.offsets, radii[visible[positions.order]])
    return PackedContent(pages, texels, np.inf, outline, positions.sample_positions(), assignment.areas)


def _encode_columns(splats: Splats, scales: Floats) -> list[Array]:
    def encode_logarithms(values: Floats) -> Floats:
        return (np.log2(np.maximum(values, 1e-20)) + 40) * 1024

    def pack_uint16x4(xyz: Floats, w: Floats) -> Array:
        components = np.column_stack([xyz, w]) + 0.5
        return components.clip(0, 65535).astype(np.uint16, order="C").view(np.int64)[:, 0]

    norms, identity = compute_lengths(splats.rotations)[:, None], np.array([0, 0, 0, 1], np.float32)
    rotations = np.where(norms > 0, splats.rotations / norms, identity) * 32767 + 32768
    harmonics = splats.harmonics.quantized.reshape(len(scales), -1)
    padded = np.zeros((len(scales), -(-harmonics.shape[1] // 8) * 8), np.int8)
    padded[:, : harmonics.shape[1]] = harmonics
    return [
        pack_uint16x4(rotations[:, :3], rotations[:, 3]),
        pack_uint16x4(encode_logarithms(scales), splats.opacities * 65535),
        pack_uint16x4((splats.colors + 8) * 4096, encode_logarithms(splats.harmonics.step_sizes)),
        *padded.view(np.int64).T,
    ]
