"""Commands that turn the true sun, its playback and the sun map on and off."""

from typing import TYPE_CHECKING

from viewer.app.commands.command import Command
from viewer.document.settings import Settings
from viewer.geo.sun import get_default_sun_time

if TYPE_CHECKING:
    from viewer.app.application import Application

_MENU = ("Sun",)


def _toggle_true_sun(app: Application) -> None:
    if app.settings.time:
        app.change_settings(sun=app.compute_sun_angles())
    elif location := app.engine.location:
        app.change_settings(time=get_default_sun_time(location[0]))


def _toggle_sun_map(app: Application) -> None:
    if app.settings.sun_hours:
        app.change_settings(sun_hours=None)
    elif location := app.engine.location:
        app.change_settings(sun_hours=(app.settings.time or get_default_sun_time(location[0])).date())


COMMANDS = [
    Command(
        "sun.true_sun",
        "By date and time",
        _MENU,
        _toggle_true_sun,
        "Use the true sun at this location",
        is_enabled=lambda app: app.engine.location,
        is_checked=lambda app: app.settings.time,
    ),
    Command(
        "sun.play",
        "Play",
        _MENU,
        lambda app: app.day_playback.toggle(),
        "Run through the day's hours of light",
        is_enabled=lambda app: app.settings.time,
        is_checked=lambda app: app.day_playback.is_playing,
    ),
    Command(
        "sun.map",
        "Map a day's sun",
        _MENU,
        _toggle_sun_map,
        Settings.sun_hours.help.removesuffix("."),
        is_enabled=lambda app: app.engine.location,
        is_checked=lambda app: app.settings.sun_hours,
    ),
]
