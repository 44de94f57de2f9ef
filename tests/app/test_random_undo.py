"""Applies random commands, gestures and layer operations with no window, then undoes and redoes them all."""

import random
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import numpy as np

from tests.app.helpers import drag_pointer, undo_all, update_until
from tests.builders import create_top_camera
from tests.layer_builders import write_ground_tileset, write_strip_tileset
from viewer.app.layer_operations import remove_layer
from viewer.app.tools.layer_placement import LayerPlacementTool
from viewer.app.tools.overlay import Handle
from viewer.app.tools.registry import TOOL_TYPES
from viewer.document.layer_spec import LayerSpec
from viewer.document.registry import OBJECT_TYPES

ACTION_COUNT = 300
# Every command of another menu must add an undo entry, directly or through the clicks on its tool.
NON_EDITING_MENUS = "File", "Edit", "View"
NON_EDITING_COMMANDS = {"tool.pick"}
HANDLE_LABELS = {"Move observer", "Move line of sight", "Move clip", "Resize clip", "Rotate clip"}
LAYER_LABELS = {"Add layer", "Remove layer", "Move layer", "Change visibility"}


def take_snapshot(document):
    """Unlike the equality of documents, this includes IDs and anchors."""
    objects = [
        (type(each), *(getattr(each, field.name) for field in fields(each))) for each in document.objects
    ]
    return objects, dict(document.settings.overrides)


class RandomEditor:
    def __init__(self, app, sources, seed):
        self.app, self.sources, self.random = app, sources, random.Random(seed)
        self.commands = [
            command
            for command in app.commands
            if command.menu_path[0] != "File" and command.id != "view.fly_through"
        ]
        editing_ids = {
            command.id for command in app.commands if command.menu_path[0] not in NON_EDITING_MENUS
        }
        self.unexercised_ids, self.object_types = editing_ids - NON_EDITING_COMMANDS, set()

    def apply_action(self):
        weights = {
            self.execute_command: 6,
            self.drag_handle: 4,
            self.edit_layers: 1.5,
            self.change_setting: 0.5,
        }
        [action] = self.random.choices(list(weights), list(weights.values()))
        action()
        self.finish_edits()
        self.object_types.update(map(type, self.app.document.objects))

    def finish_edits(self):
        """Wait for the edits, the layers and the frame, so that the seed determines each click's result.

        Analyses are canceled, since they affect no edit and would take most of the time.
        """
        app = self.app

        def is_finished():
            while task := app.engine.scheduler.foreground_task:
                task.cancel()
            return app.is_idle

        update_until(app, is_finished)

    def execute_command(self):
        """An editing command that has not yet made an edit is more likely."""
        app = self.app
        app.select_object(LayerSpec, self.random.choice(app.engine.layers).id)
        commands = [command for command in self.commands if command.is_enabled(app)]
        weights = [30 if command.id in self.unexercised_ids else 1 for command in commands]
        [command] = self.random.choices(commands, weights)
        undo_count = len(app.store._undo_stack)
        app.execute_command(command.id)
        if app.day_playback.is_playing:
            app.day_playback.update()
            app.day_playback.stop()
        if command.menu_path[0] == "View":
            app.workspace.set_camera(create_top_camera())
        for _ in range(4):
            if app.tools.active:
                self.finish_edits()
                drag_pointer(app, [self.choose_pixel()])
                self.finish_edits()
        if app.tools.active:
            app.execute_command(self.random.choice(["edit.remove_last_point", "edit.confirm"]))
            app.execute_command("edit.cancel")
        self.finish_edits()
        if len(app.store._undo_stack) > undo_count:
            self.unexercised_ids.discard(command.id)

    def drag_handle(self):
        """A tool is chosen first, since some have many more handles than others."""
        overlays = [self.app.tools.get_tool(tool_type).describe_overlay() for tool_type in TOOL_TYPES]
        groups = [[shape for shape in overlay if isinstance(shape, Handle)] for overlay in overlays]
        if groups := list(filter(None, groups)):
            start = self.app.viewport.view.project(self.random.choice(self.random.choice(groups)).position)
            drag_pointer(self.app, [start, self.choose_pixel(), self.choose_pixel()])

    def edit_layers(self):
        app, layer = self.app, self.random.choice(self.app.engine.layers)
        match self.random.choice(["add", "remove", "move", "hide", "reload"]):
            case "add" if len(app.engine.layers) < 4:
                app.files.open_sources([str(self.random.choice(self.sources))], adds_layers=True)
            case "remove" if len(app.engine.layers) > 1:
                remove_layer(app.workspace, layer.id)
            case "move":
                move, turn = np.array([self.random.uniform(-3, 3) for _ in range(6)]).reshape(2, 3)
                app.tools.get_tool(LayerPlacementTool).change_placement(layer, move=move, turn=turn)
            case "hide" if layer is not app.engine.layers[0] or not layer.visible:
                app.update_object("Change visibility", layer.spec, visible=not layer.visible)
            case "reload":
                app.execute_command(self.random.choice(["file.reload", "file.retry"]))

    def change_setting(self):
        choices = [
            {"units": "ft"},
            {"units": None},
            {"color_by": "height", "color_range": "0,9"},
            {"edl": True},
        ]
        self.app.change_settings(**self.random.choice(choices))

    def choose_pixel(self):
        return tuple(side / 2 + self.random.uniform(-35, 35) for side in self.app.settings.size)


def test_random_edits_are_all_undone_and_redone(open_app, tmp_path, monkeypatch):
    sources = write_ground_tileset(tmp_path / "ground"), write_strip_tileset(tmp_path / "strip")
    app = open_app(*sources, camera=create_top_camera(), location="10,48", size=(240, 180))
    editor, first = RandomEditor(app, sources, seed=1), take_snapshot(app.document)
    app.tools.handle_radius = 4
    monkeypatch.setattr(app.engine.overlays, "_shows_previews", False)  # They affect no edit, and are slow.
    for _ in range(ACTION_COUNT):
        editor.apply_action()
    last = take_snapshot(app.document)

    labels = undo_all(app)
    editor.finish_edits()
    assert take_snapshot(app.document) == first and not app.store.is_modified
    assert [layer.spec for layer in app.engine.layers] == list(app.document.get_objects(LayerSpec))
    for _ in labels:
        app.execute_command("edit.redo")
    editor.finish_edits()
    assert take_snapshot(app.document) == last

    assert not editor.unexercised_ids
    assert editor.object_types == set(OBJECT_TYPES)
    assert set(labels) >= HANDLE_LABELS | LAYER_LABELS and any(label.endswith(" point") for label in labels)


def test_the_application_imports_no_gui_library():
    forbidden = {"imgui_bundle", "glfw", "moderngl_window", "viewer.ui"}
    code = f"import sys, viewer.app.application; assert not (found := {forbidden} & set(sys.modules)), found"
    subprocess.run([sys.executable, "-c", code], cwd=Path(__file__).parents[2], check=True)
