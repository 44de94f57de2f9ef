"""Declares each setting once, for the options, the panels, the API and saved views."""

from collections.abc import Callable, Mapping
from datetime import date, datetime
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Self, overload

from viewer.core.errors import UsageError
from viewer.document.values import (
    AZIMUTH,
    COLOR_MAP_NAMES,
    COORDINATE,
    ELEVATION,
    GPU_MEMORY,
    LATITUDE,
    LONGITUDE,
    SPLAT_SCALE,
    SSE,
    TARGET_HEIGHT,
    UNITS,
    UP_AXES,
    ObserverParameters,
    ShadowMode,
    SunArea,
    parse_background,
    parse_classes,
    parse_clip,
    parse_color_map,
    parse_color_range,
    parse_crs,
    parse_date,
    parse_datetime,
    parse_flag,
    parse_observers,
    parse_option,
    parse_pair,
    parse_point_size,
    parse_shadows,
    parse_size,
    parse_sun_area,
    parse_supersample,
    parse_units,
    parse_up_axis,
)

if TYPE_CHECKING:
    from viewer.geo.clip import ClipVolume


class Setting[T]:
    """The declaration of one setting.

    `parse` takes an option's text or a Python value, and raises a `ValueError` that says what it expected.
    `excludes` names another setting that is reset when this one is set. A flag with `implied_by` is on by
    default while that setting has a value.
    """

    def __init__(
        self,
        parse: Callable[[Any], T],
        default: str | bool | None,
        metavar: str,
        help: str,
        excludes: str = "",
        is_repeatable: bool = False,
        implied_by: str = "",
    ) -> None:
        self.parse, self.metavar, self.help, self.excludes = parse, metavar, help, excludes
        self.is_repeatable, self.implied_by = is_repeatable, implied_by
        self.default = None if default is None else parse(default)
        self.default_text = ("on" if default else "off") if isinstance(default, bool) else default

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name
        self.option = "--" + name.replace("_", "-")

    @overload
    def __get__(self, settings: None, owner: type) -> Self: ...
    @overload
    def __get__(self, settings: Settings, owner: type) -> T: ...
    def __get__(self, settings: Settings | None, owner: type) -> Any:
        if settings is None:
            return self
        return settings._overrides.get(self.name, self.implied_by in settings._overrides or self.default)

    def parse_value(self, value: Any) -> T:
        return parse_option(self.option, self.parse, value)


class Settings:
    """An immutable set of values, with the default for each setting that is not overridden."""

    __slots__ = ("_overrides",)

    size = Setting(parse_size, "1280x720", "WxH", "Width and height in pixels.")
    sse = Setting[float | None](
        SSE, None, "PX", "Fixed screen-space error; smaller is finer. Without it, detail is automatic."
    )
    point_size = Setting(
        parse_point_size, "1", "K|Npx", "A multiple of the automatic size, or a fixed diameter in pixels."
    )
    splat_scale = Setting(SPLAT_SCALE, "1", "K", "Multiplies every splat's size.")
    up_axis = Setting[str | None](
        parse_up_axis,
        None,
        "|".join(UP_AXES),
        "Which of a splat or glTF file's axes is up, if not its format's usual one.",
    )
    splats_receive = Setting(
        parse_flag, False, "", "Let shadows fall on splats, whose light is already baked in."
    )
    shadows = Setting(
        parse_shadows, "on", "|".join(ShadowMode), "Whether layers cast and receive sun shadows."
    )
    sun = Setting(
        lambda value: parse_pair(value, ",", AZIMUTH, ELEVATION),
        "235,38",
        "AZ,EL",
        "The sun's azimuth, clockwise from north, and its elevation, in degrees.",
        excludes="time",
    )
    time = Setting[datetime | None](
        parse_datetime,
        None,
        "ISO8601",
        "Use the true sun at this moment, given with its UTC offset.",
        excludes="sun",
    )
    location = Setting[tuple[float, float] | None](
        lambda value: parse_pair(value, ",", LONGITUDE, LATITUDE),
        None,
        "LON,LAT",
        "Where data that is not on the globe lies, for the true sun.",
    )
    sightline = Setting[tuple[ObserverParameters, ...] | None](
        parse_observers,
        None,
        "X,Y,Z,RANGE[,HEADING,FOV]",
        "Tint what an eye there sees green, and what is hidden from it red. Repeat it for more observers.",
        is_repeatable=True,
    )
    target_height = Setting(
        TARGET_HEIGHT, "0", "LENGTH", "The height above the surface of the target that --sightline looks for."
    )
    sun_hours = Setting[date | None](
        parse_date, None, "YYYY-MM-DD", "Colour roofs and ground by their hours of sun that day."
    )
    sun_area = Setting[SunArea | None](
        parse_sun_area,
        None,
        "X,Y,Z,RADIUS",
        "Map sun hours only within this radius of a position, and so more finely.",
    )
    crs = Setting[str | None](
        parse_crs, None, "EPSG", "Give coordinates in this grid: 26910, or 26910+5703 with a height datum."
    )
    units = Setting[str | None](
        parse_units, None, "|".join(UNITS), "The unit of lengths and heights: metres, feet or US survey feet."
    )
    color_by = Setting(
        lambda value: str(value).lower(),
        "rgb",
        "NAME",
        "Colour by rgb, height, level, tile or any attribute of points.",
    )
    color_range = Setting[tuple[float, float] | None](
        parse_color_range,
        None,
        "LOW,HIGH",
        "The values at the colour map's ends, with heights as the legend shows them. Default: from the data.",
    )
    color_map = Setting(
        parse_color_map, "viridis", "|".join(COLOR_MAP_NAMES), "The colours for heights and attributes."
    )
    legend = Setting(parse_flag, True, "", "Draw the colour legend into saved images.")
    hide_classes = Setting[tuple[int, ...] | None](
        parse_classes, None, "CLASS,...", "Leave out points of these classes, given by ASPRS number or name."
    )
    clip: Setting[ClipVolume | None] = Setting(
        parse_clip,
        None,
        "X,Y,Z,WIDTH,LENGTH,HEIGHT[,HEADING]",
        "Keep only what is in a level box around a position. A size of 0 is unbounded, which makes a slab.",
    )
    edl = Setting(
        parse_flag, True, "", "Relief shading: eye-dome lighting, ambient occlusion and slope shading."
    )
    ground = Setting(
        parse_flag,
        False,
        "",
        "A level surface under the data, for shadows, picks, sight and sun.",
        implied_by="ground_height",
    )
    ground_height = Setting[float | None](
        COORDINATE,
        None,
        "HEIGHT",
        "The height of the ground plane, as the legend shows it. Default: the data's base.",
    )
    antialias = Setting(
        parse_flag, True, "", "Smooth edges and soften shadows by averaging 9 frames at rest."
    )
    background = Setting(
        parse_background, "sky", "sky|#rrggbb|transparent", "What shows where there is no data."
    )
    supersample = Setting(
        parse_supersample, "1", "N", "Smooth saved images with about N by N samples a pixel."
    )
    bounding_volumes = Setting(
        parse_flag,
        False,
        "",
        "Outline tiles: blue if drawn, orange if a fallback, pink if only casting shadows.",
    )
    wireframe = Setting(parse_flag, False, "", "Draw the edges of meshes' triangles.")
    gpu_memory = Setting[float | None](
        GPU_MEMORY,
        None,
        "MB",
        "The most GPU memory that tiles may take. Default: from the card, at least 1024.",
    )

    def __init__(self, **values: Any) -> None:
        self._overrides: dict[str, Any] = {}
        for name, value in values.items():
            setting = self.get_declaration(name)
            if value is not None and setting.excludes in self._overrides:
                excluded = self.get_declaration(setting.excludes)
                raise UsageError(f"give {excluded.option} or {setting.option}, not both")
            self._set_value(setting, value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Settings) and self._overrides == other._overrides

    def __hash__(self) -> int:
        return hash(frozenset(self._overrides.items()))

    def __repr__(self) -> str:
        return f"Settings({', '.join(f'{name}={value!r}' for name, value in self._overrides.items())})"

    @classmethod
    def get_declarations(cls) -> list[Setting[Any]]:
        return [value for value in vars(cls).values() if isinstance(value, Setting)]

    @classmethod
    def get_declaration(cls, name: str) -> Setting[Any]:
        if not isinstance(setting := vars(cls).get(name), Setting):
            names = ", ".join(each.name for each in cls.get_declarations())
            raise UsageError(f"there is no setting {name!r}; there are {names}")
        return setting

    @property
    def overrides(self) -> Mapping[str, Any]:
        """The settings that were given a value, by name."""
        return MappingProxyType(self._overrides)

    def replace(self, **values: Any) -> Settings:
        """Return a copy with `values`. None restores a default."""
        settings = Settings()
        settings._overrides.update(self._overrides)
        for name, value in values.items():
            settings._set_value(self.get_declaration(name), value)
        return settings

    def _set_value(self, setting: Setting[Any], value: Any) -> None:
        if value is None:
            self._overrides.pop(setting.name, None)
        else:
            self._overrides[setting.name] = setting.parse_value(value)
            self._overrides.pop(setting.excludes, None)

    @property
    def background_rgba(self) -> tuple[float, ...]:
        digits = self.background[1:] + "ff" if self.background.startswith("#") else "00000000"
        return tuple(byte / 255 for byte in bytes.fromhex(digits))
