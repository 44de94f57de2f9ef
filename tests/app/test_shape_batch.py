"""Tests that a batch projects its shapes as a view projects each one."""

import numpy as np
import pytest

from viewer.app.tools.overlay import Label, Line, Marker, ShapeBatch
from viewer.geo.view import View


def test_batch_culls_and_clips_shapes_and_keeps_their_order():
    view = View(np.zeros(3), np.eye(3), 100, (200, 100), is_perspective=True)
    ahead, behind, left, right = np.array([[1.0, 2, 10], [0, 0, -5], [-50, 0, 10], [50, 0, 10]])
    visible = [Line(left, right), Marker(ahead), Line(ahead, behind), Label(ahead, "text")]
    culled = [Marker(behind), Label(left, "text"), Line(behind, behind), Line(left, 2 * left)]
    shapes, starts, ends = zip(*ShapeBatch(culled + visible).project_shapes(view, 10), strict=True)
    assert list(shapes) == visible
    assert np.array(starts) == pytest.approx(np.array([(-400, 50), (110, 30), (110, 30), (110, 30)]))
    assert (ends[0], ends[2]) == ((600, 50), visible[2].project_ends(view)[1])
