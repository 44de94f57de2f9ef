"""Tests that adding a measurement does not read the existing ones, and still names it correctly."""

from unittest.mock import patch

import viewer
from tests.analysis.wall_scenes import write_wall_scene
from viewer.document.object_table import ObjectTable

LINE = [(0, 0, 0), (3, 4, 0)]


def test_adding_a_measurement_does_not_iterate_over_the_document(tmp_path, open_scene):
    scene = open_scene(write_wall_scene(tmp_path, "mesh", 4))
    scene.measure("distance", LINE)
    scene.measurements.append(viewer.Measurement("distance", LINE, "Distance 3"))
    with patch.object(ObjectTable, "__iter__", side_effect=AssertionError):
        for _ in range(2):
            scene.measure("distance", LINE)
        scene.measurements.append(viewer.Measurement("distance", LINE, "Fence"))
    assert [each.name for each in scene.measurements] == [*(f"Distance {n}" for n in (1, 3, 2, 4)), "Fence"]
    assert {each.anchors for each in scene.measurements} == {(scene.layers[0].id,) * 2}


def test_name_of_a_removed_or_undone_measurement_is_reused(tmp_path, open_scene):
    scene = open_scene(write_wall_scene(tmp_path, "mesh", 4))
    for _ in range(3):
        scene.measure("distance", LINE)
    scene.undo()
    del scene.measurements[0]
    for _ in range(2):
        scene.measure("distance", LINE)
    assert [each.name for each in scene.measurements] == ["Distance 2", "Distance 1", "Distance 3"]
