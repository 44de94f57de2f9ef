"""State outside the document follows undo."""

from tests.app.helpers import click_positions, update_until_idle
from tests.builders import create_top_camera
from tests.layer_builders import write_ground_tileset
from viewer.app.layer_operations import set_placement
from viewer.app.tools.pick import PickTool
from viewer.geo.placement import Placement


def test_an_observer_is_anchored_again_after_undo(open_app, tmp_path):
    app = open_app(write_ground_tileset(tmp_path))
    app.change_settings(sightline=[(0, 0, 2, 5)])
    app.change_settings(edl=True)
    for command_id in ("edit.redo", "edit.undo"):
        app.execute_command(command_id)
        update_until_idle(app)
    set_placement(app.workspace, 0, Placement((10, 0, 0)))
    assert app.settings.sightline[0].eye == (10, 0, 2)


def test_a_hit_is_cleared_when_its_layer_moves_back(open_app, tmp_path):
    app = open_app(write_ground_tileset(tmp_path), camera=create_top_camera())
    set_placement(app.workspace, 0, Placement((10, 0, 0)))
    update_until_idle(app)
    app.execute_command("tool.pick")
    click_positions(app, (28, 5, 0))
    update_until_idle(app)
    assert app.tools.get_tool(PickTool).hit
    app.execute_command("edit.undo")
    update_until_idle(app)
    assert app.tools.get_tool(PickTool).hit is None
