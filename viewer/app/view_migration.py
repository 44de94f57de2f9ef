"""Moves the contents of a legacy view with the scans that it opens directly.

Such a view has world positions from when PROJ selected a datum transformation for each point of a scan.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from viewer.core.arrays import Floats, compute_lengths, normalize_vectors
from viewer.document.document import Document
from viewer.document.keyframe import Keyframe
from viewer.document.layer_spec import LayerSpec
from viewer.document.measurement import Measurement
from viewer.document.settings import Settings
from viewer.document.values import Position, parse_position
from viewer.geo.camera import Camera
from viewer.geo.placement import LocalOrigin, Placement
from viewer.geo.planar import compute_heights
from viewer.geo.site import get_enu_axes
from viewer.layers.converted_source_pool import may_need_conversion
from viewer.style.color_mapping import HEIGHT

if TYPE_CHECKING:
    from viewer.convert.scans.legacy_placement import ScanDisplacement


def migrate_document(document: Document) -> Document:
    migration = _ViewMigration(document.get_objects(LayerSpec))
    if not migration.is_needed:
        return document
    keyframes = [Keyframe(migration.migrate_camera(each.camera)) for each in document.get_objects(Keyframe)]
    return (
        replace(document, camera=migration.migrate_camera(document.camera))
        .set_objects(LayerSpec, migration.layers)
        .set_objects(Measurement, map(migration.migrate_measurement, document.get_objects(Measurement)))
        .set_objects(Keyframe, keyframes)
        .change_settings(**migration.migrate_settings(document.settings))
    )


@dataclass(frozen=True)
class _Motion:
    """The displacement of one scan, between its legacy and its current placement matrix."""

    displacement: ScanDisplacement
    before: Floats
    after: Floats
    is_on_globe: bool = True

    @property
    def center(self) -> Floats:
        return _apply_matrix(self.before, self.displacement.center)

    @property
    def scale(self) -> float:
        return float(compute_lengths(self.before[0, :3]))

    def measure_distance(self, point: Floats) -> float:
        return self.scale * self.displacement.measure_distance(
            _apply_matrix(np.linalg.inv(self.before), point)
        )

    def move_position(self, point: Floats | Position) -> Position:
        unplaced = _apply_matrix(np.linalg.inv(self.before), np.array([point]))
        return parse_position(_apply_matrix(self.after, self.displacement.move_positions(unplaced))[0])

    def rotate_vector(self, vector: Floats) -> Floats:
        return (
            vector @ np.linalg.inv(self.before[:3, :3]).T @ self.displacement.rotation @ self.after[:3, :3].T
        )

    def rotate_heading(self, heading: float, point: Position) -> float:
        before, after = (
            get_enu_axes(np.array(each), self.is_on_globe) for each in (point, self.move_position(point))
        )
        direction = [math.sin(math.radians(heading)), math.cos(math.radians(heading)), 0] @ before
        east, north, _ = after @ self.rotate_vector(direction)
        return round(math.degrees(math.atan2(east, north)), 6) % 360

    def measure_height_change(self, point: Floats) -> float:
        before, after = compute_heights(np.array([point, self.move_position(point)]), self.is_on_globe)
        return float(after - before)


class _ViewMigration:
    """Each object follows the nearest scan. Beside other layers, only an object at a scan does."""

    def __init__(self, layers: Sequence[LayerSpec]) -> None:
        displacements = list(map(_find_displacement, layers))
        self.is_needed = any(each and not each.is_negligible for each in displacements)
        self.layers = list(layers)
        if not self.is_needed:
            return
        self._motions: list[_Motion] = []
        self._has_other_layers = any(
            layer.visible and not each for layer, each in zip(layers, displacements, strict=True)
        )
        pairs = list(enumerate(zip(layers, displacements, strict=True)))
        hidden: list[_Motion] = []
        # An anchor lies on another layer, so layers without one go first.
        for index, (layer, displacement) in sorted(pairs, key=lambda pair: _has_anchor(pair[1][0])):
            placement = self._migrate_placement(layer.placement, displacement, [*self._motions, *hidden])
            self.layers[index] = replace(layer, placement=placement)
            if displacement:
                matrices = (_get_matrix(each, displacement.center) for each in (layer.placement, placement))
                on_globe = placement.anchor.on_globe if placement and placement.anchor else True
                motion = _Motion(displacement, next(matrices), next(matrices), on_globe)
                (self._motions if layer.visible else hidden).append(motion)
        self._motions += hidden

    def migrate_camera(self, camera: Camera) -> Camera:
        def measure_ray_distance(motion: _Motion) -> float:
            """Return the distance from the line of sight to the scan's bounding sphere."""
            offset, forward = motion.center - camera.position, normalize_vectors(camera.direction)
            along = max(float(offset @ forward), -math.inf if camera.ortho_height else 0)
            return max(
                float(compute_lengths(offset - along * forward)) - motion.scale * motion.displacement.radius,
                0,
            )

        motion = min(
            self._motions,
            key=lambda each: (measure_ray_distance(each), each.measure_distance(camera.position)),
        )
        if (
            self._has_other_layers
            and measure_ray_distance(motion) > motion.scale * motion.displacement.radius
        ):
            return camera
        direction, up = map(motion.rotate_vector, (camera.direction, camera.up))
        return replace(
            camera, position=np.array(motion.move_position(camera.position)), direction=direction, up=up
        )

    def migrate_measurement(self, measurement: Measurement) -> Measurement:
        center, base = np.mean(measurement.points, axis=0), measurement.base
        shared = self._find_motion(center)
        is_line = measurement.kind.is_anchored_per_point
        motions = [self._find_motion(point) if is_line else shared for point in measurement.points]
        points = tuple(
            motion.move_position(point) if motion else point
            for motion, point in zip(motions, measurement.points, strict=True)
        )
        if shared and not isinstance(base, str):
            base += shared.measure_height_change(center)
        return replace(measurement, points=points, base=base)

    def migrate_settings(self, settings: Settings) -> dict[str, Any]:
        """Return the new values of the settings that hold world positions or heights."""
        values: dict[str, Any] = {}
        if observers := settings.sightline:
            values["sightline"] = [
                each._replace(
                    eye=motion.move_position(each.eye), heading=motion.rotate_heading(each.heading, each.eye)
                )
                if (motion := self._find_motion(each.eye))
                else each
                for each in observers
            ]
        if (clip := settings.clip) and (motion := self._find_motion(clip.centre)):
            heading = motion.rotate_heading(clip.heading, clip.centre)
            values["clip"] = clip._replace(centre=motion.move_position(clip.centre), heading=heading)
        if (area := settings.sun_area) and (motion := self._find_motion(area.centre)):
            values["sun_area"] = area._replace(centre=motion.move_position(area.centre))
        if settings.color_range and settings.color_by == HEIGHT and not self._has_other_layers:
            offset = self._motions[0].measure_height_change(self._motions[0].center)
            values["color_range"] = [height + offset for height in settings.color_range]
        return values

    def _migrate_placement(
        self, placement: Placement | None, displacement: ScanDisplacement | None, motions: list[_Motion]
    ) -> Placement | None:
        if placement and displacement and (pivot := placement.pivot):
            moved = displacement.move_positions(np.array([pivot.position]))[0]
            placement = replace(placement, pivot=replace(pivot, position=parse_position(moved)))
        if placement and (anchor := placement.anchor):
            point = np.array(anchor.position)
            if motion := _select_motion(motions, point, requires_contact=True):
                return replace(placement, anchor=replace(anchor, position=motion.move_position(point)))
        return placement

    def _find_motion(self, point: Floats | Position) -> _Motion | None:
        return _select_motion(self._motions, np.array(point), self._has_other_layers)


def _select_motion(motions: list[_Motion], point: Floats, requires_contact: bool) -> _Motion | None:
    """Return the nearest of `motions`. With `requires_contact`, `point` must be at or near its scan."""
    # Rounding lets the first of several scans that contain `point` win.
    motion = min(motions, key=lambda each: round(each.measure_distance(point), 2), default=None)
    if (
        motion
        and requires_contact
        and motion.measure_distance(point) > motion.scale * motion.displacement.radius / 4
    ):
        return None
    return motion


def _find_displacement(layer: LayerSpec) -> ScanDisplacement | None:
    if not may_need_conversion(path := Path(layer.source)):
        return None
    from viewer.convert.scans.legacy_placement import find_displacement

    return find_displacement(path, layer.crs)


def _has_anchor(layer: LayerSpec) -> bool:
    return bool(layer.placement and layer.placement.anchor)


def _get_matrix(placement: Placement | None, center: Floats) -> Floats:
    return (
        placement.compute_transform(placement.pivot or LocalOrigin(parse_position(center), True))
        if placement
        else np.eye(4)
    )


def _apply_matrix(matrix: Floats, positions: Floats) -> Floats:
    return positions @ matrix[:3, :3].T + matrix[:3, 3]
