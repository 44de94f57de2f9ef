"""The arguments and options that several subcommands share, and the scene that they describe."""

from collections.abc import Callable, Iterable
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from viewer.core.tasks import ProgressCallback
from viewer.document.settings import Setting, Settings

if TYPE_CHECKING:
    from viewer.api.scene import Scene
    from viewer.geo.camera import Camera

type Callback = Callable[..., None]

PATH = click.Path(readable=False, path_type=Path)
POSITION_METAVAR = "X,Y,Z|geo:LON,LAT,HEIGHT"
# A command that renders no image takes only the settings that affect its result.
ANALYSIS_SETTINGS: tuple[Setting[Any], ...] = (
    Settings.up_axis,
    Settings.location,
    Settings.gpu_memory,
    Settings.clip,
    Settings.hide_classes,
    Settings.ground,
    Settings.ground_height,
)


def _convert_to_list(context: click.Context, parameter: click.Parameter, values: Iterable[str]) -> list[str]:
    return list(values)


add_sources = click.argument(
    "sources",
    nargs=-1,
    callback=_convert_to_list,
    metavar="[SOURCE]...",
    help="Tilesets, directories, archives or URLs; scans, other files or a view. Default: the demo.",
)
add_required_sources = click.argument(
    "sources",
    nargs=-1,
    required=True,
    callback=_convert_to_list,
    metavar="SOURCE...",
    help="Tilesets, their directories, archives or URLs; other files or a view.",
)
add_json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
add_camera_option = click.option(
    "--camera", type=PATH, metavar="FILE", help="JSON with position, direction, up and fov_y."
)
add_header_option = click.option(
    "--header",
    multiple=True,
    callback=_convert_to_list,
    metavar="'Name: value'",
    help="An HTTP header, sent to the source's origin only.",
)
add_device_option = click.option(
    "--device", metavar="INDEX|NAME", help="One of `tileview devices`. Default: the first graphics card."
)


def add_setting_options(declarations: Iterable[Setting[Any]]) -> Callable[[Callback], Callback]:
    """Return a decorator that adds an option for each of `declarations`, and passes them as `settings`."""
    settings = list(declarations)

    def decorate(function: Callback) -> Callback:
        @wraps(function)
        def invoke(**arguments: Any) -> None:
            values = {each.name: arguments.pop(each.name) for each in settings}
            values |= {each.name: list(values[each.name]) or None for each in settings if each.is_repeatable}
            function(settings=Settings(**values), **arguments)

        callback: Callback = invoke
        for setting in reversed(settings):
            callback = _create_setting_option(setting)(callback)
        return callback

    return decorate


def _create_setting_option(setting: Setting[Any]) -> Callable[[Callback], Callback]:
    help_text = setting.help + (f" Default: {setting.default_text}." if setting.default_text else "")
    if isinstance(setting.default, bool):
        return click.option(f"{setting.option}/--no-{setting.option[2:]}", default=None, help=help_text)
    return click.option(
        setting.option, multiple=setting.is_repeatable, metavar=setting.metavar, help=help_text
    )


def open_scene(
    sources: list[str],
    camera: Camera | Path | None,
    settings: Settings,
    header: list[str],
    device: str | None,
    on_progress: ProgressCallback,
) -> Scene:
    from viewer.api.scene import Scene
    from viewer.app.startup import attach_gpu, open_workspace

    return Scene(attach_gpu(open_workspace(sources, camera, settings, header, on_progress), device=device))
