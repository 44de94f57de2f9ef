"""Lists the pages that a pass draws, in a texture that `shaders/include/draw_list.glsl` reads."""

from dataclasses import dataclass, replace

import numpy as np

from viewer.core.arrays import Array, Floats, Indices, Mask, compute_lengths, ensure_capacity
from viewer.geo.view import View
from viewer.gpu.gpu import Gpu
from viewer.gpu.shaders import ShaderInputs
from viewer.gpu.texture_table import TextureTable
from viewer.render.layer_transforms import transform_positions
from viewer.streaming.page_table import PageTable
from viewer.streaming.selection import Selection

_ROW_DTYPE = np.dtype(
    [
        ("x", "f4"),
        ("y", "f4"),
        ("z", "f4"),
        ("step", "f4"),
        ("slot_and_count", "u4"),
        ("point_diameter", "f4"),
        ("stencil_id_and_receives", "u4"),
        ("stencil_end", "u4"),
    ]
)


@dataclass(frozen=True, eq=False)
class ResidentPages:
    """Resident pages of the tiles of a selection."""

    page_table: PageTable
    entries: Indices
    """Each page's entry in `page_table`."""
    rows: Indices
    """Each page's tile, as a row of the selection."""
    centers: Floats
    """Each page's center in view space, in column-major order."""
    tile_transforms: Floats | None
    """The transform from layer space to world space by row of the selection, if any layer is placed."""

    def __getitem__(self, indices: Indices) -> ResidentPages:
        centers = self.centers.T.take(indices, axis=1).T
        return replace(self, entries=self.entries[indices], rows=self.rows[indices], centers=centers)

    def __len__(self) -> int:
        return len(self.rows)

    def get_column(self, name: str) -> Array:
        """Return each page's value in the page table's column `name`. Geometry is in layer space."""
        return self.page_table.columns[name].take(self.entries, axis=0)

    def get_world_lengths(self, name: str) -> Floats:
        """Return the values of the column `name`, which are lengths, in world units."""
        if self.tile_transforms is None:
            return self.get_column(name)
        return self.get_column(name) * compute_lengths(self.tile_transforms[..., 0])[self.rows]


def find_pages(
    page_table: PageTable,
    selection: Selection,
    rows: Indices,
    tile_transforms: Floats | None,
    view: View,
    has_stencil: bool,
) -> ResidentPages:
    """Return the pages to draw for `rows` of `selection`. A tile evicted since its selection has none."""
    entries, page_counts = page_table.get_entries(selection.tiles[rows])
    page_rows, world_centers = rows.repeat(page_counts), page_table.columns["center"].take(entries, axis=0)
    if tile_transforms is not None:
        world_centers = transform_positions(tile_transforms.take(page_rows, axis=0), world_centers)
    centers = view.axes @ (world_centers - view.origin).T
    pages = ResidentPages(page_table, entries, page_rows, centers.T, tile_transforms)
    if clip := selection.visibility_filter.clip:
        radii = pages.get_world_lengths("radius")[:, None]
        is_inside = clip.contains_points(world_centers, selection.visibility_filter.site_axes, radii)
        pages = pages[np.flatnonzero(is_inside)]
    if not selection.fallback_levels[rows].any():
        return pages
    # A fallback tile draws only the pages in the slots of its missing children. Where child volumes overlap,
    # the slot is ambiguous, so a pass with a stencil draws those pages too and masks them for each pixel.
    is_in_gap = selection.is_gap[selection.get_child_slots(pages.rows, pages.get_column("child"))]
    is_in_gap |= pages.get_column("is_ambiguous") & has_stencil
    return pages[np.flatnonzero((selection.fallback_levels[pages.rows] == 0) | is_in_gap)]


class DrawList:
    def __init__(self, gpu: Gpu) -> None:
        self._rows = np.zeros(0, _ROW_DTYPE)
        self._row_table, self._transform_table = TextureTable(gpu, (4, "u4")), TextureTable(gpu, (4, "f4"))

    def upload_pages(
        self,
        selection: Selection,
        pages: ResidentPages,
        point_diameters: Floats | float,
        receives_shadows: Mask,
    ) -> ShaderInputs:
        """Replace the list with `pages`. `receives_shadows` is indexed by row of `selection`."""
        self._rows = ensure_capacity(self._rows, len(pages))
        rows = self._rows[: len(pages)]
        rows["x"], rows["y"], rows["z"] = pages.centers.T
        rows["step"], rows["point_diameter"] = pages.get_column("step"), point_diameters
        rows["slot_and_count"] = pages.get_column("slot_and_count")
        rows["stencil_id_and_receives"] = (selection.stencil_ids << 1 | receives_shadows)[pages.rows]
        rows["stencil_end"] = selection.stencil_ends[pages.rows]
        self._row_table.write_entries(rows.view(np.uint32).reshape(-1, 4))
        inputs = ShaderInputs({"draw_list": self._row_table.textures[0]})
        if pages.tile_transforms is None:
            return inputs
        matrix_rows = pages.tile_transforms.astype(np.float32).take(pages.rows, axis=0)
        self._transform_table.write_entries(matrix_rows.reshape(-1, 4))
        transform_texture = self._transform_table.textures[0]
        return inputs | ShaderInputs({"page_transforms": transform_texture}, {"LAYER_TRANSFORMS": 1})
