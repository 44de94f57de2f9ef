"""Parses the metadata that splat training tools write in the comments of a PLY header."""

import re
from collections.abc import Sequence

import numpy as np

from viewer.core.arrays import Floats, compute_lengths, normalize_vectors
from viewer.geo.transforms import UP_AXES, compose_transforms, create_axis_transform

# Brush and splat-transform write the first form; Postshot and other trainers write the second.
_ANTIALIASING = re.compile(r"splatrendermode:\s*(\w+)|(?:\w+\.)?anti_?alias(?:ed|ing)[\s:=]+(\w+)")
_VERTICAL_AXIS = re.compile(r"vertical axis:\s*(.+)")
# Brush writes "y" for the usual training frame, in which y points down. Nerfstudio writes "z".
_AXES_BY_COMMENT = {name.lower(): name for name in UP_AXES} | {"y": "-Y"}
_DEFAULT_UP = np.array([0.0, -1, 0])


def is_antialiased(comments: Sequence[str]) -> bool:
    """Return whether the last matching comment declares that training used antialiasing."""
    return _find_last_value(_ANTIALIASING, comments) in ("mip", "1", "true")


def get_z_up_transform(comments: Sequence[str]) -> Floats:
    """Return the rotation from the declared vertical axis, a letter or a vector, to +z. The default is -y."""
    value = _find_last_value(_VERTICAL_AXIS, comments)
    transform = create_axis_transform(UP_AXES[_AXES_BY_COMMENT.get(value, "-Y")])
    try:
        up = np.array(re.findall(r"[^\s,\[\]()]+", value), float)
    except ValueError:
        return transform
    if up.shape != (3,) or not 0 < compute_lengths(up) < np.inf:
        return transform
    up = normalize_vectors(up)
    # This is the shortest rotation to the default axis. For the opposite direction, it is 180° about x.
    quaternion = np.append(np.cross(up, _DEFAULT_UP), 1 + up @ _DEFAULT_UP)
    quaternion = quaternion if compute_lengths(quaternion) > 1e-9 else np.array([1.0, 0, 0, 0])
    return transform @ compose_transforms(1, None, quaternion[None], None)[0]


def _find_last_value(pattern: re.Pattern[str], comments: Sequence[str]) -> str:
    matches = (pattern.fullmatch(comment.lower()) for comment in reversed(comments))
    return next((match[match.lastindex or 0] for match in matches if match), "")
