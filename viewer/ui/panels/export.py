"""Draws the options and buttons that export images, turntables and fly-throughs."""

from imgui_bundle import imgui

from viewer.app.application import Application
from viewer.app.commands.keyframe_commands import has_fly_through
from viewer.app.export_manager import IMAGE_SIZES
from viewer.document.keyframe import Keyframe
from viewer.document.settings import Settings
from viewer.document.values import SUPERSAMPLE_FACTORS, NumberRange
from viewer.export.frame_writers import FFMPEG_MISSING_MESSAGE
from viewer.ui import widgets
from viewer.ui.bindings import change_settings, draw_command_button

_LABEL_EMS = 3.8
_ANIMATION_SUFFIXES = {"Frames": "", "MP4": ".mp4", "WebM": ".webm"}


def draw_panel(app: Application) -> None:
    _draw_image_options(app)
    imgui.separator()
    _draw_animation_options(app)
    imgui.separator()
    _draw_keyframes(app)


def _draw_image_options(app: Application) -> None:
    exports, settings = app.exports, app.settings
    widgets.draw_label("Size", _LABEL_EMS)
    for name, size in IMAGE_SIZES.items():
        if _draw_option(name, "{} x {} pixels.".format(*size or settings.size), size == exports.size):
            exports.size = size
    imgui.new_line()
    widgets.draw_label("Smooth", _LABEL_EMS)
    for factor in SUPERSAMPLE_FACTORS:
        label = f"{factor}x" if factor > 1 else "Off"
        if _draw_option(label, Settings.supersample.help, factor == settings.supersample):
            change_settings(app, supersample=factor)
    imgui.new_line()
    if widgets.draw_checkbox(
        "Transparent", exports.is_transparent, "Leave out the background. Video shows black."
    ):
        exports.is_transparent = not exports.is_transparent
    draw_command_button(app, "export.screenshot", "Save an image", widgets.FULL_WIDTH)


def _draw_animation_options(app: Application) -> None:
    exports = app.exports
    widgets.draw_label("Film", _LABEL_EMS)
    for name, suffix in _ANIMATION_SUFFIXES.items():
        is_supported = exports.has_ffmpeg or not suffix
        tooltip = "A video file." if suffix else "Numbered PNG images in a new directory."
        imgui.begin_disabled(not is_supported)
        if _draw_option(
            name, tooltip if is_supported else FFMPEG_MISSING_MESSAGE, suffix == exports.animation_suffix
        ):
            exports.animation_suffix = suffix
        imgui.end_disabled()
    imgui.new_line()
    if not exports.has_ffmpeg:
        widgets.draw_note("Install ffmpeg to save video.")
    if seconds := widgets.draw_slider(
        "Length", exports.seconds, NumberRange(1, 300), "%.0f s", "The film's duration.", True
    ):
        exports.seconds = seconds
    if fps := widgets.draw_slider("Rate", exports.fps, NumberRange(1, 60), "%.0f fps", "Frames a second."):
        exports.fps = fps
    draw_command_button(app, "export.turntable", width_ems=widgets.FULL_WIDTH)


def _draw_keyframes(app: Application) -> None:
    for number, keyframe in enumerate(app.document.get_objects(Keyframe), 1):
        with widgets.enter_scope(f"Keyframe {number}"):
            if widgets.draw_button(
                f"View {number}", "Go to this keyframe.", keyframe.camera is app.camera, 6.4
            ):
                app.workspace.set_camera(keyframe.camera)
            imgui.same_line()
            if _draw_option("Replace", "Make the current view this keyframe."):
                app.update_object("Replace keyframe", keyframe, camera=app.camera)
            if widgets.draw_button("Remove", "Delete this keyframe."):
                app.remove_objects("Remove keyframe", keyframe)
    draw_command_button(app, "keyframe.add", width_ems=widgets.FULL_WIDTH)
    if has_fly_through(app):
        draw_command_button(app, "view.fly_through")
        imgui.same_line()
        draw_command_button(app, "export.fly_through", width_ems=widgets.FULL_WIDTH)
    else:
        widgets.draw_note("A fly-through needs two or more.")


def _draw_option(label: str, tooltip: str, is_checked: bool = False) -> bool:
    """Draw a button that the next item follows on the same line."""
    is_clicked = widgets.draw_button(label, tooltip, is_checked)
    imgui.same_line()
    return is_clicked
