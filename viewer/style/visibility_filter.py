"""Defines what every pass and analysis omits: content outside the clip volume, and hidden point classes."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from viewer.content.attributes import CLASSIFICATION, get_numeric_columns
from viewer.core.arrays import Array, Floats, Mask
from viewer.document.settings import Settings
from viewer.geo.clip import ClipVolume
from viewer.geo.site import Site
from viewer.geo.volumes import BoundingVolumes


@dataclass(frozen=True)
class VisibilityFilter:
    """Two filters are equal if they pass the same content. The default passes everything."""

    clip: ClipVolume | None = None
    hidden_classes: tuple[int, ...] = ()
    _site_axes: tuple[float, ...] = field(default=(), repr=False)

    @classmethod
    def from_settings(cls, settings: Settings, site: Site) -> VisibilityFilter:
        axes = tuple(site.axes.ravel().tolist()) if settings.clip else ()
        return cls(settings.clip, settings.hide_classes or (), axes)

    @property
    def site_axes(self) -> Floats:
        return np.reshape(self._site_axes, (3, 3))

    @property
    def active_settings(self) -> list[str]:
        """The names of the settings that hide content."""
        return ["clip"] * bool(self.clip) + ["hide_classes"] * bool(self.hidden_classes)

    def contains_positions(self, positions: Floats, attributes: Mapping[str, Array] | None = None) -> Mask:
        """Return which world `positions` are visible. `attributes` provides the classes of points."""
        is_visible = np.isfinite(positions[:, 0] + positions[:, 1] + positions[:, 2])
        if self.clip:
            is_visible &= self.clip.contains_points(positions, self.site_axes)
        if self.hidden_classes and CLASSIFICATION in (columns := get_numeric_columns(attributes or {})):
            is_visible &= ~np.isin(columns[CLASSIFICATION], self.hidden_classes)
        return is_visible

    def intersects_volumes(self, volumes: BoundingVolumes) -> Mask:
        if self.clip:
            return self.clip.intersects_volumes(volumes, self.site_axes)
        return np.ones(len(volumes), bool)
