"""The tool that puts a layer at a clicked position, and the other edits of a layer's pose."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

from viewer.app import layer_operations
from viewer.app.camera_operations import frame_layers
from viewer.app.operations import wait_until
from viewer.app.tools.pointer import Pixel
from viewer.app.tools.tool import Tool
from viewer.core.tasks import TaskSteps
from viewer.document.layer_spec import LayerSpec
from viewer.document.values import parse_position
from viewer.geo.placement import LocalOrigin, Placement
from viewer.streaming.layer import Layer


class LayerPlacementTool(Tool):
    id, title = "layer_placement", "Put..."
    description = "Stand the layer where you click next"
    prompt = "Click where the layer should stand"

    @property
    def layer(self) -> Layer | None:
        """The selected layer, if it is loaded."""
        specs = self.app.store.get_selected(LayerSpec)
        return self.app.engine.layer_set.find_layer(specs[0].id) if specs else None

    @property
    def is_enabled(self) -> bool:
        return self.layer is not None

    def handle_click(self, pixel: Pixel) -> None:
        app, layer = self.app, self.layer
        if (position := app.viewport.read_position(*pixel)) is None:
            return
        app.tools.activate_tool(None)
        if layer:
            half_height = float(layer.bulk.compute_projected_radii(layer.axes[2:])[0, 0])
            anchor = LocalOrigin(parse_position(position), app.engine.site.is_on_globe)
            self.change_placement(layer, anchor=anchor, move=(0, 0, half_height))

    def change_placement(self, layer: Layer, merge_key: Hashable = None, **fields: Any) -> None:
        with self.app.notifications.report_errors():
            placement = replace(layer.spec.placement or Placement(), **fields)
            layer_operations.set_placement(self.app.workspace, layer.id, placement, merge_key)

    def reset_placement(self, layer: Layer) -> None:
        with self.app.notifications.report_errors():
            layer_operations.set_placement(self.app.workspace, layer.id, None)

    def set_up_axis(self, layer: Layer, up_axis: str | None) -> None:
        """Change the up axis of a splat file, and frame all layers once the file has been read again."""
        app = self.app

        def frame_when_loaded() -> TaskSteps[None]:
            yield from wait_until(lambda: not app.engine.layer_set.is_loading)
            app.workspace.sync_engine()
            frame_layers(app.workspace)

        app.update_object("Change up axis", layer.spec, up_axis=up_axis)
        app.operations.start_operation("Framing the layers", frame_when_loaded())
