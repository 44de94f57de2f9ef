"""The types of object that a document can hold."""

from viewer.document.base import DocumentObject
from viewer.document.clip_box import ClipBox
from viewer.document.keyframe import Keyframe
from viewer.document.layer_spec import LayerSpec
from viewer.document.measurement import Measurement
from viewer.document.observer import Observer
from viewer.document.sight_line import SightLine

OBJECT_TYPES: list[type[DocumentObject]] = [
    LayerSpec,
    Measurement,
    Observer,
    SightLine,
    ClipBox,
    Keyframe,
]
