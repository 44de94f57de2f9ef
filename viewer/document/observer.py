"""An observer, whose viewshed tints the scene."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from viewer.core.arrays import Floats
from viewer.document.base import DocumentObject, ObjectId
from viewer.document.layer_motion import LayerMotion
from viewer.document.settings import Settings
from viewer.document.values import ObserverParameters, parse_position


@dataclass(frozen=True)
class Observer(DocumentObject):
    """Options and saved views list the observers in the `sightline` setting."""

    parameters: ObserverParameters
    anchor: ObjectId | None = field(default=None, compare=False)
    """The layer that the observer moves with."""
    eye_height: float | None = None
    """The height of the eye above the clicked surface. It is None for an eye given as coordinates."""

    def __post_init__(self) -> None:
        [vars(self)["parameters"]] = Settings.sightline.parse_value([self.parameters]) or ()

    def get_layer_ids(self) -> tuple[ObjectId, ...]:
        return () if self.anchor is None else (self.anchor,)

    def get_unanchored_positions(self) -> list[Floats]:
        return [np.array([self.parameters.eye])] if self.anchor is None else []

    def with_anchors(self, layer_ids: list[ObjectId]) -> Self:
        return replace(self, anchor=layer_ids[0])

    def follow_layer(self, motion: LayerMotion) -> Self:
        if self.anchor != motion.layer_id:
            return self
        eye, _, heading, _ = self.parameters
        moved = self.parameters._replace(
            eye=parse_position(motion.move_positions(eye)), heading=motion.rotate_heading(heading, eye)
        )
        return replace(self, parameters=moved)
