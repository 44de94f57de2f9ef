"""Defines the base class of tools."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from viewer.app.commands.command import Command
from viewer.app.tools.overlay import Handle, Shape
from viewer.app.tools.pointer import Pixel
from viewer.document.base import DocumentObject
from viewer.document.document import Document

if TYPE_CHECKING:
    from viewer.app.application import Application


@dataclass(frozen=True, eq=False)
class Drag:
    """One drag of a handle. Use it as the `merge_key` of its edits, so that they are undone together."""

    handle: Handle
    start_pixel: Pixel
    start_document: Document


class Tool:
    """Creates, shows and edits one kind of object. Every method is optional.

    To add a tool, subclass this in a new module and list the class in `viewer.app.tools.registry`. Only the
    active tool receives clicks, but every tool shows its overlay and receives the drags of its handles.
    """

    id: ClassVar[str]
    title: ClassVar[str]
    prompt: ClassVar[str] = ""
    """The text at the pointer while the tool is active. A tool without one is never activated."""
    description: ClassVar[str] = ""
    shortcut: ClassVar[str] = ""
    toolbar_label: ClassVar[str] = ""
    """A tool with a label has a button in the tool bar."""

    def __init__(self, app: Application) -> None:
        self.app = app
        self.reset()

    @classmethod
    def get_command_id(cls) -> str:
        return f"tool.{cls.id}"

    @property
    def is_active(self) -> bool:
        return self.app.tools.active is self

    @property
    def is_enabled(self) -> bool:
        return True

    @property
    def has_points(self) -> bool:
        """Whether clicked points are waiting for Enter or Backspace."""
        return False

    def list_commands(self) -> list[Command]:
        """Return the command that toggles this tool. A subclass may add others."""
        command = Command(
            self.get_command_id(),
            self.title,
            ("Tools",),
            lambda app: app.tools.activate_tool(None if self.is_active else self),
            self.description,
            shortcuts=(self.shortcut,) if self.shortcut else (),
            is_enabled=lambda app: self.is_active or self.is_enabled,
            is_checked=lambda app: self.is_active,
            toolbar_label=self.toolbar_label,
        )
        return [command] if self.prompt else []

    def reset(self) -> None:
        """Set the state for a new document. The constructor also calls this."""

    def activate(self) -> None:
        pass

    def deactivate(self) -> None:
        pass

    def update(self) -> None:
        """Run once per frame, after the scene has been drawn."""

    def handle_click(self, pixel: Pixel) -> None:
        """Respond to a press and release without a drag between them."""

    def remove_last_point(self) -> None:
        pass

    def start_drag(self, drag: Drag) -> None:
        pass

    def continue_drag(self, drag: Drag, pixel: Pixel) -> None:
        pass

    def end_drag(self, drag: Drag, pixel: Pixel | None) -> None:
        """`pixel` is None if the handle was not moved, was released outside the scene, or was canceled."""

    def describe_overlay(self) -> Iterable[Shape]:
        """Return the shapes to draw, in order. The `Handle`s among them can be dragged."""
        return ()

    def list_unfinished_objects(self) -> list[DocumentObject]:
        """Return the work that is not yet in the document, but counts as unsaved."""
        return []
