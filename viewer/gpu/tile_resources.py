"""Stores the resident tiles on the GPU."""

from viewer.content.pages import PackedContent
from viewer.core.arrays import Indices
from viewer.gpu.gpu import Gpu
from viewer.gpu.mesh_store import MeshStore
from viewer.gpu.page_store import PageStore


class TileResources:
    """Implements the streamer's `TileStorage`, for a cache of `capacity` pages."""

    def __init__(self, gpu: Gpu, capacity: int) -> None:
        self._gpu = gpu
        self.page_store = PageStore(gpu, capacity)
        # On llvmpipe, anisotropic filtering is many times slower than trilinear filtering.
        self.mesh_store = MeshStore(gpu.ctx, anisotropy=1 if gpu.device.is_software else 16)

    @property
    def byte_count(self) -> int:
        return self.page_store.byte_count + self.mesh_store.byte_count

    def upload_tile(self, tile: int, slots: Indices, content: PackedContent) -> None:
        with self._gpu.make_current():
            if len(slots):
                shares_budget = bool(self.mesh_store.drawables)
                self.page_store.write_pages(slots, content.texels, shares_budget)
            if content.batches:
                self.mesh_store.add_tile(tile, content.batches)

    def evict_tile(self, tile: int) -> None:
        if tile in self.mesh_store.drawables:
            with self._gpu.make_current():
                self.mesh_store.remove_tile(tile)

    def set_capacity(self, capacity: int) -> None:
        with self._gpu.make_current():
            self.page_store.reset_storage(capacity)
