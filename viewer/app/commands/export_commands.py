"""Commands that export an image, a turntable or the measurements."""

from viewer.app.commands.command import Command
from viewer.app.operations import OperationQueue
from viewer.document.measurement import Measurement
from viewer.export.exporter import Exporter
from viewer.export.registry import MEASUREMENT_EXPORTERS
from viewer.export.tables import MeasurementTable

_MENU = ("File", "Export")


def get_measurement_command_id(exporter: Exporter[MeasurementTable]) -> str:
    return f"export.measurements{exporter.suffixes[0]}"


def _create_measurement_command(exporter: Exporter[MeasurementTable]) -> Command:
    return Command(
        get_measurement_command_id(exporter),
        f"Export measurements as {exporter.name}",
        _MENU,
        lambda app: app.exports.export_measurements(exporter.suffixes[0]),
        f"Save all measurements as {exporter.name} in the current directory",
        shortcuts=("F9",) if ".csv" in exporter.suffixes else (),
        is_enabled=lambda app: (
            app.document.get_objects(Measurement) or app.operations.get_queued_tasks(OperationQueue.EDITS)
        ),
    )


COMMANDS = [
    Command(
        "export.screenshot",
        "Screenshot",
        _MENU,
        lambda app: app.exports.request_screenshot(),
        "Save the fully loaded view, without the panels, in the current directory",
        shortcuts=("F12",),
        works_while_modal=True,
    ),
    Command(
        "export.turntable",
        "Save a turntable",
        _MENU,
        lambda app: app.exports.export_turntable(),
        "Save one turn around the center of the view",
    ),
    *map(_create_measurement_command, MEASUREMENT_EXPORTERS),
]
