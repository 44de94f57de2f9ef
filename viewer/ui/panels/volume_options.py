"""Draws the controls of a volume's base, cell size, classes and layers."""

from imgui_bundle import imgui

from viewer.app.application import Application
from viewer.app.tools.measurement import set_volume_base
from viewer.document.measurement import BASES, WIDTH_RANGE, Measurement
from viewer.document.values import COORDINATE
from viewer.geo import asprs
from viewer.ui import widgets
from viewer.ui.bindings import get_merge_key


def draw_volume_options(app: Application, measurement: Measurement) -> None:
    _draw_base(app, measurement)
    _draw_cell(app, measurement)
    _draw_classes(app, measurement)
    if len(app.engine.layers) > 1:
        _draw_layers(app, measurement)


def _draw_base(app: Application, measurement: Measurement) -> None:
    base, corner, coordinates = measurement.base, measurement.points[0], app.engine.coordinates
    level_help = f"A level that you type, in {coordinates.height_unit}. Height datum: {coordinates.datum}"
    preview = base.title() if isinstance(base, str) else "Level"
    if widgets.begin_combo("Base", preview, "What cut and fill are measured against."):
        for name, description in (BASES | {"level": level_help}).items():
            if widgets.draw_selectable(name.title(), name == base, f"{description}."):
                set_volume_base(app, measurement, name)
        imgui.end_combo()
    if not isinstance(base, str):
        text = f"{coordinates.to_display_height(base, corner):.3f}"
        if (level := widgets.draw_text_field("Level", text, COORDINATE, f"{level_help}.")) is not None:
            new_base = coordinates.to_world_height(level, corner)
            app.update_object("Change volume base", measurement, get_merge_key(), base=new_base)


def _draw_cell(app: Application, measurement: Measurement) -> None:
    unit, meters_per_unit = app.engine.coordinates.linear_unit

    def parse_cell(text: str) -> float:
        """Return 0 for an empty `text`, which means automatic."""
        return WIDTH_RANGE(float(text.replace(",", ".")) * meters_per_unit) if text.strip() else 0

    text = f"{measurement.cell / meters_per_unit:g}" if measurement.cell else ""
    tooltip = f"The side of the squares in which points are averaged, in {unit}. Press Enter."
    # The value applies on Enter, since each typed digit would otherwise start a computation.
    flags = imgui.InputTextFlags_.enter_returns_true
    if (cell := widgets.draw_text_field("Cell", text, parse_cell, tooltip, "Automatic", flags)) is not None:
        app.update_object("Change volume cell", measurement, cell=cell or None)


def _draw_classes(app: Application, measurement: Measurement) -> None:
    if not (codes := sorted(app.engine.streamer.content_statistics.summary.classes)):
        return
    excluded = set(
        asprs.NON_SURFACE_CLASSES if measurement.exclude_classes is None else measurement.exclude_classes
    )
    preview = f"{len(set(codes) - excluded)} of {len(codes)}"
    if widgets.begin_combo("Classes", preview, "The point classes that make up the surface."):
        for code in codes:
            if widgets.draw_checkbox(asprs.get_class_label(code), code not in excluded):
                app.update_object(
                    "Change volume classes", measurement, exclude_classes=tuple(excluded ^ {code})
                )
        imgui.end_combo()


def _draw_layers(app: Application, measurement: Measurement) -> None:
    layer_ids = set(measurement.layers or ())
    tooltip = "The layers that make up the surface. Where chosen ones disagree, the highest counts."
    if widgets.begin_combo(
        "Layers", f"{len(layer_ids)} chosen" if layer_ids else "The visible ones", tooltip
    ):
        for layer in app.engine.layers:
            with widgets.enter_scope(layer.title, layer.id):
                if widgets.draw_checkbox("##Included", layer.id in layer_ids):
                    app.update_object(
                        "Change volume layers", measurement, layers=tuple(layer_ids ^ {layer.id}) or None
                    )
            imgui.same_line()
            widgets.draw_unwrapped_text(layer.title)
        imgui.end_combo()
