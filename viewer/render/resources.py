"""Creates the resources that all viewports and analyses share."""

from viewer.gpu.gpu import Gpu
from viewer.gpu.tile_resources import TileResources
from viewer.render.casters import CasterRasterizer
from viewer.render.depth_queries import DepthQueries
from viewer.render.meshes import MeshRasterizer
from viewer.render.tile_batcher import TileBatcher
from viewer.streaming.streamer import Streamer


class RenderResources:
    """Becomes the storage of `streamer`. Its OpenGL objects last as long as the context of `gpu`."""

    def __init__(self, gpu: Gpu, streamer: Streamer) -> None:
        self.gpu, self.tree, self.content_statistics = gpu, streamer.tree, streamer.content_statistics
        self.tile_resources = streamer.storage = TileResources(gpu, streamer.page_table.capacity)
        self.batcher = TileBatcher(gpu, streamer, self.tile_resources)
        self.mesh_rasterizer = MeshRasterizer(gpu, self.batcher)
        self.caster_rasterizer = CasterRasterizer(gpu, self.batcher, self.mesh_rasterizer)
        self.depth_queries = DepthQueries(gpu, self.caster_rasterizer)
