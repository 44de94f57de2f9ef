"""Amends the document where an edit has made another part of it invalid. Undo reverts both together."""

from typing import TYPE_CHECKING

from viewer.app.layer_operations import turn_off_analyses
from viewer.app.workspace import Workspace
from viewer.core.errors import UsageError
from viewer.core.tasks import Task
from viewer.document.settings import Settings
from viewer.style.color_mapping import HEIGHT
from viewer.style.height_scale import HeightScale, ValueRange

if TYPE_CHECKING:
    from viewer.app.application import Application


class EditConsequences:
    def __init__(self, app: Application) -> None:
        self._app, self._height_settings = app, HeightSettingsTracker(app.workspace)
        self._anchored_objects: object = None
        self._anchored_layers: object = None
        self._anchoring_task: Task[None] | None = None

    def update(self) -> None:
        """Do nothing while a layer is loading, because the site does not yet match the document."""
        if not self._app.engine.layer_set.is_loading:
            self._height_settings.sync_heights()
            self._turn_off_invalid_analyses()
            self._anchor_objects()

    def _turn_off_invalid_analyses(self) -> None:
        """A change of layers may leave an observer far from the data, or the sun without a location."""
        app, error = self._app, self._app.engine.overlays.error
        try:
            app.engine.compute_sun_angles(app.settings)
        except UsageError as sun_error:
            error = sun_error
        if error:
            app.notifications.show_message(f"The true sun and the observers were turned off: {error}")
            turn_off_analyses(app.workspace)

    def _anchor_objects(self) -> None:
        """Find the layers of objects that have none, such as those of a view whose layers were missing."""
        app, objects, task = self._app, self._app.document.objects, self._anchoring_task
        # The objects are compared by identity, because equality ignores their anchors.
        is_unchanged = objects is self._anchored_objects and app.engine.layers == self._anchored_layers
        if is_unchanged or (task and not task.is_done):
            return
        self._anchored_objects, self._anchored_layers = objects, app.engine.layers
        if not app.engine.layer_set.placeholder and any(each.get_unanchored_positions() for each in objects):
            self._anchoring_task = app.operations.start_operation("Anchoring", app.workspace.anchor_objects())


class HeightSettingsTracker:
    """Keeps `ground_height` and a `color_range` of heights at their elevations in a new unit or datum."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._previous: tuple[Settings, HeightScale] | None = None

    def sync_heights(self) -> None:
        """Convert each setting if the coordinates have changed since the last call and it has not."""
        workspace, settings = self._workspace, self._workspace.settings
        if not _get_height_range(settings) and settings.ground_height is None:
            self._previous = None
            return
        scale, values = HeightScale.from_settings(workspace.engine.site, settings), dict[str, object]()
        if self._previous and self._previous[1].coordinates is not scale.coordinates:
            previous, previous_scale = self._previous
            # The tests are for identity, since an undo or a new view may bring equal values in another unit.
            if (heights := _get_height_range(settings)) and heights is _get_height_range(previous):
                values["color_range"] = scale.to_display_range(previous_scale.to_world_range(heights))
            if (height := settings.ground_height) is not None and height is previous.ground_height:
                values["ground_height"] = scale.to_display_height(previous_scale.to_world_height(height))
        if values:
            workspace.amend_document(lambda document: document.change_settings(**values))
        self._previous = workspace.settings, scale


def _get_height_range(settings: Settings) -> ValueRange | None:
    return settings.color_range if settings.color_by == HEIGHT else None
