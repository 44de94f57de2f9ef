"""Builds the shader inputs of the visibility filter and the color mapping, which compile out if unused."""

import numpy as np

from viewer.core.arrays import Floats
from viewer.geo.view import View
from viewer.gpu.gpu import Gpu
from viewer.gpu.shaders import ShaderInputs
from viewer.gpu.texture_table import TextureTable
from viewer.render.draw_list import ResidentPages
from viewer.streaming.selection import Selection
from viewer.streaming.tree import TileTree
from viewer.style.color_mapping import ColorMapping, ColorMappingKind, get_height_reference
from viewer.style.palettes import PALETTE_SIZE
from viewer.style.visibility_filter import VisibilityFilter

_MAX_FLOAT = 1e30


class StyleBinder:
    def __init__(self, gpu: Gpu, tree: TileTree) -> None:
        self._tree = tree
        self._palette_table = TextureTable(gpu, (4, "f4"))
        self._coefficient_table = TextureTable(gpu, (2, "f4"))
        self._uploaded_palette: Floats | None = None

    def upload_style(
        self,
        view: View,
        selection: Selection,
        color_mapping: ColorMapping | None,
        pages: ResidentPages | None = None,
    ) -> ShaderInputs:
        """Return the inputs of `clip_box.glsl` and `color_mapping.glsl`, valid until the next call.

        `pages` are those of the draw list, in its order, or None for meshes.
        """
        inputs = _get_filter_inputs(selection.visibility_filter, view)
        if color_mapping is None:
            return inputs
        palette, site = color_mapping.palette, color_mapping.site
        if palette is not self._uploaded_palette:
            colors = np.column_stack([palette, np.ones(PALETTE_SIZE)])
            self._palette_table.write_entries(colors.astype(np.float32))
            self._uploaded_palette = palette
        if pages is not None:
            coefficients = self._compute_palette_coefficients(color_mapping, selection, pages)
            self._coefficient_table.write_entries(coefficients.astype(np.float32))
        (low, high), (origin_height, curvature) = color_mapping.value_range, get_height_reference(site)
        uniforms = {
            "palette": self._palette_table.textures[0],
            "page_palette_coefficients": self._coefficient_table.textures[0],
            "height_origin": view.to_view(site.bulk_center),
            "height_axis": view.axes @ site.axes[2],
            "height_mapping": (low - origin_height, high - low, curvature),
        }
        return inputs | ShaderInputs(uniforms, {"COLOR_MAPPING": color_mapping.kind})

    def _compute_palette_coefficients(
        self, color_mapping: ColorMapping, selection: Selection, pages: ResidentPages
    ) -> Floats:
        """Return each page's offset and slope, which map a quantized attribute value to a palette index."""
        if color_mapping.kind == ColorMappingKind.BY_TILE:
            indices = color_mapping.get_palette_indices(self._tree, selection.tiles)[pages.rows]
            return np.column_stack([indices, np.zeros(len(pages))])
        low, high = color_mapping.value_range
        coefficients = np.column_stack([pages.get_column("value_low") - low, pages.get_column("value_step")])
        return (coefficients * (PALETTE_SIZE - 1) / (high - low)).clip(-_MAX_FLOAT, _MAX_FLOAT)


def _get_filter_inputs(visibility_filter: VisibilityFilter, view: View) -> ShaderInputs:
    inputs = ShaderInputs()
    if clip := visibility_filter.clip:
        axes = clip.get_axes(visibility_filter.site_axes)
        rows = np.column_stack([axes @ view.axes.T, axes @ (view.origin - clip.centre)])
        inputs |= ShaderInputs({"clip_box": rows / clip.half_extents[:, None]}, {"CLIP_BOX": 1})
    if visibility_filter.hidden_classes:
        bits = sum(1 << code for code in visibility_filter.hidden_classes)
        words = [bits >> 32 * index & 0xFFFFFFFF for index in range(8)]
        inputs |= ShaderInputs({"hidden_classes": words}, {"HIDES_CLASSES": 1})
    return inputs
