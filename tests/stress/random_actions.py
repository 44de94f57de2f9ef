"""Operates the real window at random, while files disappear and the server stops.

    xvfb-run -s "-screen 0 1600x1200x24" python -m tests.stress.random_actions SEED ACTION_COUNT

It prints each action. It fails on a crash, a hang, a GL error, an exception in any thread, or a lost edit.
The seed determines the choices, but not how far loading has progressed when each is made.
"""

import os
import random
import shutil
import sys
import tempfile
import threading
import warnings
from contextlib import chdir
from pathlib import Path

import pytest

import viewer
from tests.stress.sample_data import RestartableServer, lower_preview_thresholds, write_sources
from tests.ui.in_process_driver import InProcessDriver
from viewer.app import export_manager, file_manager
from viewer.app.view_files import read_view, write_view
from viewer.core.errors import UsageError
from viewer.document.layer_spec import LayerSpec
from viewer.streaming import pruning
from viewer.transport import http_client
from viewer.ui import theme, window
from viewer.ui.dialogs import DialogView

_KEYS = [*"WASDQEF7135PMHNVX", "F5", "F9", "F12", "Esc", "Esc", "Enter", "Backspace", "Tab"]
_TEXTS = [
    *("0", "-1", "2", "1e30", "-1e39", "1e-30", "nan", "inf", "10,48", "0,90", "181,91", "5,5", "9,1"),
    *("32610", "4326", "2263", "99999", "%s%n", "##a", ".", "é漢😀"),
    *("2024-02-29", "0001-01-01", "9999-12-31", "", " ", '"', "a.json", "x" * 300, "a\\b", "\u202e"),
]
_DEFAULT_SIZE = 450, 350
_SIZES = [(1, 1), (3, 400), (500, 2), (90, 70), (1500, 1100), (900, 700), (900, 200), _DEFAULT_SIZE]
_SETTINGS = [{}, {"location": "10,48", "time": "2024-06-01T12:00Z"}, {"gpu_memory": 2, "color_by": "height"}]
_LAYER_CONTROLS = "Remove", "Put...", "Reset", "Move", "Turn", "Scale"


def describe_objects(document):
    """Return what a saved view must preserve. It stores neither credentials nor eye heights."""
    names = [type(each).__name__ for each in document.objects]
    return sorted(names), document.get_objects(viewer.Measurement), document.settings.clip


class RandomActions:
    def __init__(self, seed, directory, server, monkeypatch):
        self.random, self.directory, self.server = random.Random(seed), directory, server
        self.local_sources = list(map(str, write_sources(directory / "data")))
        self.sources = self.local_sources + [
            f"{server.url}/{name}/tileset.json" for name in ("nested", "meshes")
        ]
        self.original_files = {
            path: path.read_bytes() for path in sorted(directory.rglob("*")) if path.is_file()
        }
        self.damaged_paths, self.saved_documents, self.action_count = [], {}, 0
        self.weights = {
            **{self.use_widget: 40, self.click_scene: 8, self.drag_scene: 8, self.scroll_wheel: 5},
            **{self.press_key: 8, self.use_tool: 5, self.undo_edits: 5, self.redo_edits: 3},
            **{self.add_layer: 4, self.edit_layer: 5, self.open_source: 1, self.save_view: 1.5},
            **{self.resize_window: 1.5, self.minimize_window: 0.4, self.request_close: 0.4},
            **{
                self.change_budget: 1.5,
                self.wait_for_frame: 2,
                self.damage_file: 1.5,
                self.retry_failures: 2,
            },
            **{self.toggle_server: 0.5, self.delete_cache: 0.3},
        }
        self._confine_file_access(monkeypatch)

    def run_actions(self, total_count):
        while self.action_count < total_count:
            self._restore_files()
            sources = self.random.sample(self.sources, self.random.randint(1, 2))
            with InProcessDriver(
                *sources, size=_DEFAULT_SIZE, **self.random.choice(_SETTINGS)
            ) as self.driver:
                self.app = self.driver.app
                while self.action_count < total_count:
                    self._run_action()
            assert not self.app.store.is_modified, "edits were neither saved, recovered nor discarded"
            for path, document in self.saved_documents.items():
                assert describe_objects(read_view(path).document) == describe_objects(document), path
        self._restore_files()
        for path, document in list(self.saved_documents.items())[-5:]:
            with viewer.open(path, size=(64, 48)) as scene:
                assert len(scene.layers) == len(document.get_objects(LayerSpec)), f"{path} lacks layers"

    def _run_action(self):
        [action] = self.random.choices(list(self.weights), list(self.weights.values()))
        self.action_count += 1
        print(self.action_count, action.__name__, flush=True)
        action()
        self.driver.advance_frame()
        if self.app.is_modal and self.random.random() < 0.3:
            self.driver.press_keys("Esc")
        if not self.app.shows_panels and self.random.random() < 0.3:
            self.driver.press_keys("Tab")

    def _confine_file_access(self, monkeypatch):
        """Random clicks and texts must lead neither out of `directory` nor to another server."""
        open_sources, list_directory = file_manager.FileManager._open_sources, DialogView._list_directory

        def is_allowed(location):
            if "://" in str(location):
                return location.startswith(f"{self.server.url}/")
            return Path(os.path.realpath(location)).is_relative_to(self.directory)

        def open_allowed_sources(files, sources, adds_layers):
            if not all(map(is_allowed, sources)):
                raise UsageError("the source is outside the test's directory")
            yield from open_sources(files, sources, adds_layers)

        def write_allowed_view(path, document, site):
            if not is_allowed(path):
                raise UsageError("the path is outside the test's directory")
            write_view(path, document, site)
            self.saved_documents[path.resolve()] = document

        def list_allowed_directory(dialogs, directory):
            list_directory(dialogs, directory if is_allowed(directory) else self.directory)

        monkeypatch.setattr(file_manager.FileManager, "_open_sources", open_allowed_sources)
        monkeypatch.setattr(file_manager, "write_view", write_allowed_view)
        monkeypatch.setattr(DialogView, "_list_directory", list_allowed_directory)

    def _choose_pixel(self, center_probability=0):
        limits = (0.38, 0.62) if self.random.random() < center_probability else (-0.05, 1.05)
        return tuple(
            self.random.uniform(*limits) * side for side in self.driver.window.get_framebuffer_size()
        )

    def _hold_random_modifier(self):
        return self.driver.hold_keys(
            *self.random.choices([[], ["Ctrl"], ["Shift"], ["Alt"]], [6, 1, 1, 1])[0]
        )

    def _find_widgets(self, *names):
        return [widget for widget in self.driver.widgets if widget.path.rpartition("/")[2] in names]

    def _restore_files(self):
        while self.damaged_paths:
            (path := self.damaged_paths.pop()).write_bytes(self.original_files[path])
        if not self.server.is_running:
            self.server.start()

    def use_widget(self, widgets=None):
        driver = self.driver
        if not (widgets := widgets or driver.widgets):
            return
        # With equal weights, half of the panels would be collapsed.
        weights = [0.3 if widget.kind == "header" else 1 for widget in widgets]
        kind, path, (left, top, right, bottom) = self.random.choices(widgets, weights)[0]
        print("   ", kind, ascii(path))
        pixel = self.random.uniform(left, right), (top + bottom) / 2
        if kind == "slider" and self.random.random() < 0.6:
            driver.drag_pointer([pixel, self._choose_pixel(), self._choose_pixel()])
            return
        with driver.hold_keys(*["Ctrl"] * (kind == "slider")):
            driver.click_pixel(pixel)
        if kind in ("slider", "text"):
            driver.press_keys("Ctrl+A")
            print("   ", ascii((text := self.random.choice(_TEXTS))[:20]))
            driver.enter_text(text)

    def click_scene(self):
        pixel = self._choose_pixel(0.5)
        for _ in range(self.random.choice([1, 1, 2])):
            self.driver.click_pixel(pixel)

    def drag_scene(self):
        with self._hold_random_modifier():
            self.driver.drag_pointer([self._choose_pixel(0.7) for _ in range(3)], self.random.randrange(3))

    def scroll_wheel(self):
        self.driver.move_pointer(self._choose_pixel(0.5))
        with self._hold_random_modifier():
            self.driver.scroll_wheel(self.random.gauss(0, 6), self.random.choice([0, 0, 3]))

    def press_key(self):
        with self._hold_random_modifier():
            self.driver.press_keys(self.random.choice(_KEYS))

    def undo_edits(self):
        self.driver.press_keys(*["Ctrl+Z"] * self.random.choice([1, 1, 2, 6]))

    def redo_edits(self):
        self.driver.press_keys(
            *self.random.choices(["Ctrl+Shift+Z", "Ctrl+Y"], k=self.random.choice([1, 2, 6]))
        )

    def use_tool(self):
        self.driver.press_keys("F")
        if buttons := self._find_widgets("Add observer", "Line of sight"):
            key = self.random.choice([*"PMHNVX", None, None])
            self.driver.press_keys(key) if key else self.use_widget(buttons)
        for _ in range(self.random.randint(1, 4)):
            self.driver.click_pixel(self._choose_pixel(1))

    def add_layer(self):
        if len(self.app.document.get_objects(LayerSpec)) < 5:
            self.driver.drop_files(self.random.choice(self.sources))
        else:
            self.edit_layer(["Remove"])

    def edit_layer(self, control_names=_LAYER_CONTROLS):
        for names in (["Edit"], control_names):
            self.use_widget(self._find_widgets(*names))
            self.driver.advance_frame()
            self.driver.advance_frame()

    def open_source(self):
        self.driver.press_keys("Ctrl+O")
        choices = self.random.choice([self.sources, list(map(str, self.saved_documents)) or _TEXTS, _TEXTS])
        if self.app.files.dialog:
            self.driver.enter_text(self.random.choice(choices))

    def save_view(self):
        self.driver.press_keys("Ctrl+S")
        self.driver.enter_text(self.random.choice([f"{self.action_count}.json", self.random.choice(_TEXTS)]))

    def resize_window(self):
        self.driver.resize_window(self.random.choice(_SIZES))
        for _ in range(3):
            self.random.choice([self.drag_scene, self.scroll_wheel, self.press_key, self.use_widget])()
        self.driver.resize_window(_DEFAULT_SIZE)

    def minimize_window(self):
        self.driver.minimize_and_restore()

    def request_close(self):
        self.driver.request_close()

    def change_budget(self):
        self.app.change_settings(gpu_memory=self.random.choice([2, 2, 3, 256]))

    def wait_for_frame(self):
        """Whatever has happened, the frame must become complete, unless an animation is running."""
        app = self.app
        self.driver.wait_until(
            lambda: (
                app.pacer.is_settled
                or app.exports.current
                or app.day_playback.is_playing
                or app.flight_preview.is_playing
            )
        )

    def damage_file(self):
        path = Path(self.random.choice(self.random.choice([list(self.original_files), self.local_sources])))
        self.damaged_paths.append(path)
        if self.random.random() < 0.5:
            path.unlink(missing_ok=True)
        else:
            content = self.original_files[path]
            path.write_bytes(content[: self.random.randrange(len(content))])

    def retry_failures(self):
        self._restore_files()
        self.use_widget(self._find_widgets("Try again"))

    def toggle_server(self):
        self.server.stop() if self.server.is_running else self.server.start()

    def delete_cache(self):
        shutil.rmtree(self.directory / "cache", ignore_errors=True)


def main(seed, action_count):
    errors, monkeypatch = [], pytest.MonkeyPatch()
    threading.excepthook = lambda error: (errors.append(error), threading.__excepthook__(error))
    sys.unraisablehook = lambda error: (errors.append(error), sys.__unraisablehook__(error))
    warnings.simplefilter("error", RuntimeWarning)
    warnings.simplefilter("ignore", viewer.TileWarning)
    # Small data must take the code paths of large data, and no single action may take minutes.
    lower_preview_thresholds(monkeypatch)
    monkeypatch.setattr(pruning, "_MAX_UNPRUNED_TILE_COUNT", 20)
    monkeypatch.setattr(pruning, "_MIN_IDLE_ROUNDS", 2)
    monkeypatch.setattr(http_client, "INITIAL_BACKOFF_SECONDS", 0.02)
    monkeypatch.setattr(window, "scale_theme", lambda _: theme.scale_theme(0.45))
    export_manager.IMAGE_SIZES.update({"HD": (192, 108), "4K": (384, 216), "8K": (768, 432)})
    with tempfile.TemporaryDirectory() as name, chdir(name):
        directory = Path(name).resolve()
        os.environ |= {"TILEVIEW_CACHE": f"{directory}/cache", "TILEVIEW_STATE": f"{directory}/state"}
        os.environ["NO_PROXY"] = os.environ["no_proxy"] = "127.0.0.1"
        with RestartableServer(directory / "data") as server:
            RandomActions(seed, directory, server, monkeypatch).run_actions(action_count)
    assert not errors, "a thread or a finalizer raised an exception"


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
