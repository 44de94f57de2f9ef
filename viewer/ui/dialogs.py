"""Draws the dialogs that open, save and close. They need nothing from the desktop environment."""

import os
from pathlib import Path

from imgui_bundle import ImVec2, imgui

from viewer.app.file_manager import Dialog, FileManager
from viewer.app.recent_files import read_recent_files
from viewer.transport import uris
from viewer.ui import theme, widgets
from viewer.ui.fonts import prepare_text
from viewer.ui.keyboard import is_key_pressed
from viewer.ui.status import describe_task

_LISTED_SUFFIXES = (
    *(".json", ".3tz", ".3dtiles", ".zip", ".glb", ".gltf", ".pnts", ".b3dm", ".i3dm", ".cmpt"),
    *(".spz", ".ply", ".sog", ".splat"),
    *(".las", ".laz", ".xyz", ".csv", ".txt", ".pts"),
)


class DialogView:
    """Shows `files.dialog`."""

    def __init__(self, files: FileManager) -> None:
        self._files = files
        self._shown: tuple[Dialog | None, str] = None, ""
        self._text = ""
        self._directory = _get_current_directory()
        self._entries: list[str] = []
        self._recent_files: list[str] = []

    def draw_dialog(self) -> None:
        files, dialog = self._files, self._files.dialog
        if (dialog, files.protected_url) != self._shown:
            self._switch_dialog(dialog)
        if not dialog:
            return
        screen, em = imgui.get_io().display_size, imgui.get_font_size()
        imgui.open_popup(dialog)
        imgui.set_next_window_pos(ImVec2(screen.x / 2, screen.y / 2), pivot=ImVec2(0.5, 0.5))
        imgui.set_next_window_size(ImVec2(min((22 if dialog == Dialog.CLOSE else 40) * em, screen.x), 0))
        if not imgui.begin_popup_modal(
            dialog, flags=imgui.WindowFlags_.no_resize | imgui.WindowFlags_.no_move
        )[0]:
            return
        draw_content = {
            Dialog.OPEN: self._draw_open,
            Dialog.SAVE: self._draw_save,
            Dialog.CLOSE: self._draw_close,
            Dialog.CREDENTIALS: self._draw_credentials,
        }[dialog]
        with widgets.enter_scope("Dialog"):
            draw_content()
            imgui.same_line()
            if widgets.draw_button("Cancel"):
                files.cancel_dialog()
        if task := files.dialog_task:
            widgets.draw_note(describe_task(task))
            widgets.draw_progress_bar(task.progress.fraction)
        elif files.dialog_error:
            widgets.draw_text(files.dialog_error, theme.WARNING_COLOR)
        imgui.end_popup()

    def _switch_dialog(self, dialog: Dialog | None) -> None:
        if (previous := self._shown[0]) and imgui.is_popup_open(previous):
            imgui.internal.close_popup_to_level(0, True)
        self._shown, self._text = (dialog, self._files.protected_url), ""
        self._recent_files = read_recent_files() if dialog == Dialog.OPEN else []
        if dialog == Dialog.OPEN:
            self._list_directory(self._directory)
        elif dialog == Dialog.SAVE:
            default_path = self._files.view_path or _get_current_directory() / "scene.view.json"
            self._list_directory(default_path.parent)
            self._text = default_path.name

    def _draw_open(self) -> None:
        is_confirmed = self._draw_file_chooser("A path or URL; empty for this directory")
        replaces = widgets.draw_button("Open", "Show it instead of what is open now.") or is_confirmed
        imgui.same_line()
        adds_layer = widgets.draw_button("Add as a layer")
        if (replaces or adds_layer) and not self._files.dialog_task:
            text, path = self._text.strip(), self._path
            # Unlike the methods of Path, these never raise an exception.
            if is_confirmed and os.path.isdir(path) and not os.path.exists(path / uris.ROOT_TILESET):  # noqa: PTH110, PTH112
                self._list_directory(path)
            else:
                source = text if uris.is_http(text) else str(path)
                self._files.dialog_task = self._files.open_sources([source], adds_layer)

    def _draw_save(self) -> None:
        is_confirmed = self._draw_file_chooser("A name for the view")
        overwrites = self._files.would_overwrite(self._path)
        is_clicked = widgets.draw_button("Replace the existing file" if overwrites else "Save")
        if (is_clicked or (is_confirmed and not overwrites)) and not self._files.dialog_task:
            self._files.dialog_task = self._files.save_view(self._path)

    def _draw_close(self) -> None:
        widgets.draw_text("Some changes have not been saved.")
        if widgets.draw_button("Save view..."):
            self._files.show_dialog(Dialog.SAVE)
        imgui.same_line()
        if widgets.draw_button("Discard"):
            self._files.discard_and_close()

    def _draw_credentials(self) -> None:
        files = self._files
        widgets.draw_text(f"The server refused {files.protected_url}")
        widgets.draw_note(
            "A view stores no credentials. Enter the URL's query, or the whole URL. It is not saved."
        )
        self._draw_text_input("##Credentials", "key=SECRET", imgui.InputTextFlags_.password)
        if (widgets.draw_button("Open layer") or is_key_pressed("Enter")) and not files.dialog_task:
            files.dialog_task = files.supply_credentials(files.protected_url, self._text.strip())

    @property
    def _path(self) -> Path:
        return self._directory / os.path.expanduser(self._text.strip().strip('"'))  # noqa: PTH111 (never raises)

    def _list_directory(self, directory: Path) -> None:
        self._directory, self._text = Path(os.path.normpath(directory)), ""
        try:
            entries = [(not entry.is_dir(), entry.name) for entry in os.scandir(self._directory)]
        except OSError as error:
            entries, self._files.dialog_error = [], f"{self._directory}: {error.strerror}"
        self._entries = ["../"] + [
            name if is_file else f"{name}/"
            for is_file, name in sorted(entries, key=lambda entry: (entry[0], entry[1].casefold()))
            if not name.startswith(".") and (not is_file or name.lower().endswith(_LISTED_SUFFIXES))
        ]

    def _draw_text_input(self, label: str, hint: str, flags: int) -> None:
        imgui.set_next_item_width(-1)
        if imgui.is_window_appearing():
            imgui.set_keyboard_focus_here()
        _, self._text = imgui.input_text_with_hint(label, hint, self._text, flags)
        widgets.finish_control("text", label)

    def _draw_file_chooser(self, hint: str) -> bool:
        """Return whether the choice was confirmed, by Enter or by a double click."""
        em = imgui.get_font_size()
        self._draw_text_input("##Path", hint, imgui.InputTextFlags_.auto_select_all)
        prepare_text(self._text)
        widgets.draw_note(str(self._directory))
        name = _draw_list("Files", self._entries, self._text, min(14 * em, imgui.get_io().display_size.y / 3))
        if name and name.endswith("/"):
            self._list_directory(self._directory / name)
            name = None
        if self._recent_files:
            widgets.draw_note("Recent")
            name = _draw_list("Recent", self._recent_files, self._text, 7 * em) or name
        if name:
            self._text = name
            return imgui.is_mouse_double_clicked(0)
        return is_key_pressed("Enter")


def _get_current_directory() -> Path:
    try:
        return Path.cwd()
    except OSError:  # It has been deleted.
        return Path.home()


def _draw_list(list_name: str, names: list[str], selected_name: str, height: float) -> str | None:
    """Return the one of `names` that was clicked."""
    clicked_name, clipper = None, imgui.ListClipper()
    imgui.begin_child(list_name, ImVec2(0, height), imgui.ChildFlags_.borders)
    clipper.begin(len(names))
    while clipper.step():
        for index in range(clipper.display_start, clipper.display_end):
            name, flags = names[index], imgui.SelectableFlags_.allow_double_click
            if imgui.selectable(f"##{index}", name == selected_name, flags)[0]:
                clicked_name = name
            widgets.finish_control("selectable", f"{list_name}/{name}")
            imgui.same_line(imgui.get_style().window_padding.x)
            widgets.draw_unwrapped_text(name)
    imgui.end_child()
    return clicked_name
