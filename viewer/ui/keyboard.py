"""Translates key presses into the commands whose shortcuts they are."""

import re
from functools import cache

from imgui_bundle import imgui

from viewer.app.application import Application

_KEY_NAMES = {"Esc": ("escape",), "Enter": ("enter", "keypad_enter")}


def is_modifier_held(modifier: imgui.Key) -> bool:
    """In a slow frame, the letter of a quick chord and the release of its modifier arrive together."""
    return imgui.is_key_down(modifier) or imgui.is_key_released(modifier)


def is_key_pressed(name: str, repeats: bool = False) -> bool:
    """`name` is the last part of a shortcut, such as "Z", "7", "F5" or "Enter"."""
    return any(imgui.is_key_pressed(key, repeats) for key in _get_keys(name))


def execute_shortcuts(app: Application) -> None:
    """Shift is ignored unless a shortcut names it. Only function keys work while a panel takes text."""
    shortcuts, is_typing = app.commands.by_shortcut, imgui.get_io().want_text_input and not app.files.dialog
    prefix = "Ctrl+" * is_modifier_held(imgui.Key.mod_ctrl)
    shifted_prefix = prefix + "Shift+" * is_modifier_held(imgui.Key.mod_shift)
    for name in dict.fromkeys(shortcut.rpartition("+")[2] for shortcut in shortcuts):
        command = shortcuts.get(shifted_prefix + name) or shortcuts.get(prefix + name)
        if command and is_key_pressed(name, command.repeats):
            is_text_key = is_typing and not re.fullmatch(r"F\d+", name)
            if not is_text_key and (command.works_while_modal or not app.is_modal):
                app.execute_command(command.id)


@cache
def _get_keys(name: str) -> list[imgui.Key]:
    attributes = (f"_{name}", f"keypad{name}") if name.isdigit() else _KEY_NAMES.get(name, (name.lower(),))
    return [getattr(imgui.Key, attribute) for attribute in attributes]
