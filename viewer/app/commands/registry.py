"""Lists the commands. Each tool adds its own to these."""

from viewer.app.commands import (
    edit_commands,
    export_commands,
    file_commands,
    keyframe_commands,
    measurement_commands,
    sun_commands,
    view_commands,
)
from viewer.app.commands.command import Command

COMMANDS: list[Command] = [
    *file_commands.COMMANDS,
    *edit_commands.COMMANDS,
    *view_commands.COMMANDS,
    *sun_commands.COMMANDS,
    *keyframe_commands.COMMANDS,
    *measurement_commands.COMMANDS,
    *export_commands.COMMANDS,
]
