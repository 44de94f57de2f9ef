"""Moves a workspace's camera to standard views."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from viewer.app.workspace import Workspace
from viewer.core.errors import UsageError
from viewer.document.base import ObjectId
from viewer.geo import camera_motion
from viewer.streaming.layer import get_visible_or_all

# The view direction and the up vector of each standard view, as east, north and up components.
SIDES = {"top": ((0, 0, -1), (0, 1, 0)), "front": ((0, 1, 0), (0, 0, 1)), "side": ((-1, 0, 0), (0, 0, 1))}


def frame_layers(workspace: Workspace, layer_ids: Collection[ObjectId | None] = ()) -> None:
    """Fit the camera to those layers or, if there are none, to all visible ones."""
    site, layers = workspace.engine.site, workspace.engine.layers
    framed = [layer for layer in layers if layer.id in layer_ids] or get_visible_or_all(layers)
    points = np.concatenate([layer.outline for layer in framed])
    if not np.ptp(points, axis=0).any():
        points = site.box.compute_corners()
    camera = replace(site.overview_camera, ortho_height=workspace.document.camera.ortho_height)
    workspace.set_camera(camera.fit_to_points(points, workspace.settings.size))


def look_from_side(workspace: Workspace, side: str) -> None:
    """Orbit the center of the view, to look from the top, the front (south) or the side (east)."""
    if side not in SIDES:
        raise UsageError(f"there is no side {side!r}; there are {', '.join(SIDES)}")
    direction, up = np.array(SIDES[side]) @ workspace.engine.site.axes
    viewport = workspace.viewport
    workspace.set_camera(camera_motion.aim_camera(viewport.camera, viewport.read_focus(), direction, up))


def set_orthographic(workspace: Workspace, is_orthographic: bool) -> None:
    viewport = workspace.viewport
    workspace.set_camera(
        camera_motion.switch_projection(viewport.camera, viewport.read_focus(), is_orthographic)
    )
