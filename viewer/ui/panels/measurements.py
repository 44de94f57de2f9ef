"""Draws the measurement tools, the list of measurements and the result of the selected one."""

from imgui_bundle import imgui

from viewer.analysis.measurements import Result
from viewer.analysis.section import Section
from viewer.analysis.volume import Volume
from viewer.app.application import Application
from viewer.app.commands.export_commands import get_measurement_command_id
from viewer.app.tools import measurement as tools
from viewer.core.errors import UsageError
from viewer.document.measurement import WIDTH_RANGE, Measurement, MeasurementKind
from viewer.document.values import NumberRange
from viewer.export.registry import MEASUREMENT_EXPORTERS
from viewer.reports import measurement_text
from viewer.ui import theme, widgets
from viewer.ui.bindings import draw_command_button, get_merge_key
from viewer.ui.fonts import prepare_text
from viewer.ui.panels.section_plot import draw_section_window
from viewer.ui.panels.volume_options import draw_volume_options

_TOOL_TYPES = tools.DistanceTool, tools.HeightTool, tools.AreaTool, tools.VolumeTool, tools.SectionTool
_COLUMN_COUNT = 3
_LABEL_EMS = 6.3


def draw_panel(app: Application) -> None:
    row_width = imgui.get_content_region_avail().x - (_COLUMN_COUNT - 1) * imgui.get_style().item_spacing.x
    width_ems = row_width / _COLUMN_COUNT / imgui.get_font_size()
    for index, tool_type in enumerate(_TOOL_TYPES):
        if index % _COLUMN_COUNT:
            imgui.same_line()
        draw_command_button(app, tool_type.get_command_id(), width_ems=width_ems)
    if measurements := app.document.get_objects(Measurement):
        imgui.same_line()
        _draw_export_menu(app, width_ems)
    selected = tools.get_selected_measurement(app)
    clipper = imgui.ListClipper()
    clipper.begin(len(measurements))
    while clipper.step():
        for measurement in measurements[clipper.display_start : clipper.display_end]:
            _draw_row(app, measurement, measurement is selected)
    if selected:
        imgui.separator()
        _draw_details(app, selected)


def _draw_export_menu(app: Application, width_ems: float) -> None:
    if widgets.draw_button("Export", "Save all measurements in the current directory.", width_ems=width_ems):
        imgui.open_popup("Export")
    if imgui.begin_popup("Export"):
        for exporter in MEASUREMENT_EXPORTERS:
            command = app.commands.get_command(get_measurement_command_id(exporter))
            if widgets.draw_selectable(exporter.name, tooltip=command.format_tooltip(app)):
                app.execute_command(command.id)
        imgui.end_popup()


def _draw_row(app: Application, measurement: Measurement, is_selected: bool) -> None:
    left, width = imgui.get_cursor_pos_x(), imgui.get_content_region_avail().x
    name = prepare_text(measurement.name or measurement.kind.title())
    imgui.push_style_color(imgui.Col_.header, imgui.get_style_color_vec4(imgui.Col_.header_active))
    if imgui.selectable(f"##{measurement.id}", is_selected)[0]:
        app.select_object(Measurement, None if is_selected else measurement.id)
    imgui.pop_style_color()
    widgets.finish_control(
        "selectable", name, "Show or hide its result. Drag the selected one's points to move them."
    )
    imgui.same_line(left)
    imgui.text_unformatted(name)
    summary = measurement_text.format_summary(
        measurement, app.get_outcome(measurement), app.engine.coordinates
    )
    if imgui.calc_text_size(f"{name}  {summary}").x < width:
        imgui.same_line(left + width - imgui.calc_text_size(summary).x)
        imgui.text_unformatted(summary)


def _draw_details(app: Application, measurement: Measurement) -> None:
    name = widgets.draw_text_field("Name", measurement.name, str, "What it is called in exports.")
    if name is not None:
        app.update_object("Rename measurement", measurement, get_merge_key(), name=name)
    if measurement.kind == MeasurementKind.VOLUME:
        draw_volume_options(app, measurement)
    if measurement.kind == MeasurementKind.SECTION:
        _draw_section_width(app, measurement)
    if (outcome := app.get_outcome(measurement)) is None:
        widgets.draw_note("Reading the data at full detail")
    elif isinstance(outcome, UsageError):
        widgets.draw_text(f"Not measured: {outcome}.", theme.WARNING_COLOR)
    else:
        _draw_result(app, measurement, outcome)
    draw_command_button(app, "measurement.remove", "Remove")


def _draw_section_width(app: Application, measurement: Measurement) -> None:
    unit, meters_per_unit = app.engine.coordinates.linear_unit
    max_width = min(max(app.engine.site.bulk_radius / 10, 1), WIDTH_RANGE.high)
    limits = NumberRange(WIDTH_RANGE.low / meters_per_unit, max_width / meters_per_unit)
    value, tooltip = measurement.width / meters_per_unit, "The width of the corridor whose points are taken."
    if new_value := widgets.draw_slider("Width", value, limits, f"%.3f {unit}", tooltip, True):
        width = min(max(new_value * meters_per_unit, WIDTH_RANGE.low), WIDTH_RANGE.high)
        app.update_object("Change section width", measurement, get_merge_key(), width=width)


def _draw_result(app: Application, measurement: Measurement, result: Result) -> None:
    for warning in measurement_text.list_warnings(result):
        widgets.draw_text(warning, theme.WARNING_COLOR)
    for part in measurement_text.split_by_layer(result):
        quantities = measurement_text.get_quantities(measurement, part, app.engine.coordinates)
        rows = {name.title(): quantity.text for name, quantity in quantities.items()}
        if isinstance(part, Volume):
            imgui.separator()
            rows = {"Layers": measurement_text.describe_layers(part) or "None", **rows}
            rows["Left out"] = measurement_text.describe_excluded(part) or "Nothing"
        widgets.draw_table(rows, _LABEL_EMS)
    if isinstance(result, Section):
        draw_section_window(app, measurement, result)
