"""Defines a command, and the registry that finds one by its ID or its shortcut."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from viewer.app.application import Application


@dataclass(frozen=True)
class Command:
    """To add commands, define them in a new module and list it in `viewer.app.commands.registry`."""

    id: str
    title: str
    menu_path: tuple[str, ...]
    execute: Callable[[Application], object]
    description: str | Callable[[Application], str] = ""
    """The tooltip, without a final period or the shortcut."""
    shortcuts: tuple[str, ...] = ()
    """Texts such as "Ctrl+Shift+Z". The modifiers are in the order Ctrl, Shift."""
    is_enabled: Callable[[Application], object] = lambda app: True
    is_checked: Callable[[Application], object] = lambda app: False
    """Whether the mode that the command toggles is on."""
    toolbar_label: str = ""
    """A command with a label has a button in the tool bar."""
    repeats: bool = False
    """Whether holding the shortcut runs the command again."""
    works_while_modal: bool = False
    """Whether the shortcut also works during a dialog or an export."""

    def format_tooltip(self, app: Application) -> str:
        text = (self.description(app) if callable(self.description) else self.description) or self.title
        return f"{text} ({self.shortcuts[0]})." if self.shortcuts else f"{text}."


class CommandRegistry:
    """Iterating gives the commands in the order of their registration."""

    def __init__(self, commands: Iterable[Command]) -> None:
        self._commands: dict[str, Command] = {}
        self.by_shortcut: dict[str, Command] = {}
        for command in commands:
            for table, keys in ((self._commands, [command.id]), (self.by_shortcut, command.shortcuts)):
                for key in keys:
                    if (owner := table.setdefault(key, command)) is not command:
                        raise ValueError(f"{key!r} of command {command.id!r} is already used by {owner.id!r}")

    def __iter__(self) -> Iterator[Command]:
        return iter(self._commands.values())

    def get_command(self, command_id: str) -> Command:
        return self._commands[command_id]
