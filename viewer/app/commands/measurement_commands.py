"""Commands that act on the selected measurement."""

from viewer.app.commands.command import Command
from viewer.document.measurement import Measurement

COMMANDS = [
    Command(
        "measurement.remove",
        "Remove the measurement",
        ("Tools", "Measure"),
        lambda app: app.remove_objects("Remove measurement", *app.store.get_selected(Measurement)),
        is_enabled=lambda app: app.store.get_selected(Measurement),
    ),
]
