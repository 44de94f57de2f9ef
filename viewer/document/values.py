"""The types of the values that users give, with their ranges and their parsers from text or Python."""

import math
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from enum import StrEnum
from typing import TYPE_CHECKING, Any, NamedTuple

from viewer.core import limits
from viewer.core.errors import UsageError
from viewer.geo.asprs import parse_class_code

# The command imports this module before it has configured NumPy, which most of `geo` imports.
if TYPE_CHECKING:
    from viewer.geo.clip import ClipVolume

type Location = str | os.PathLike[str]
"""A path or a URL."""


@dataclass(frozen=True)
class NumberRange:
    """The numbers from `low` to `high`. Calling it parses a number in that range."""

    low: float
    high: float

    def __call__(self, value: Any) -> float:
        try:
            number = float(value)
        except TypeError, ValueError:
            number = math.nan
        if not self.low <= number <= self.high:
            raise ValueError(f"a number from {self.low:g} to {self.high:g}")
        return number


SSE = NumberRange(0.01, 10_000)
POINT_MULTIPLIER = NumberRange(0.05, 10)
POINT_PIXELS = NumberRange(1, 64)
SPLAT_SCALE = NumberRange(0.01, 10)
AZIMUTH = NumberRange(-360, 360)
ELEVATION = LATITUDE = NumberRange(-90, 90)
LONGITUDE = NumberRange(-180, 180)
GPU_MEMORY = NumberRange(2, 16384)
COORDINATE = NumberRange(-limits.MAX_COORDINATE, limits.MAX_COORDINATE)
TARGET_HEIGHT = NumberRange(0, 10_000)
DISTANCE_RANGE = NumberRange(0.01, 100_000)
CLIP_SIZE = NumberRange(0, limits.MAX_COORDINATE)
ATTRIBUTE_VALUE = NumberRange(-1e30, 1e30)
FIELD_OF_VIEW = NumberRange(1, 360)
COLOR_MAP_NAMES = ("viridis", "plasma", "grey")
SUPERSAMPLE_FACTORS = (1, 2, 3, 4)
IMAGE_SIZE = NumberRange(1, limits.MAX_IMAGE_SIZE)


class ShadowMode(StrEnum):
    ON = "on"
    OFF = "off"
    CAST = "cast"
    RECEIVE = "receive"

    @classmethod
    def from_flags(cls, casts: bool, receives: bool) -> ShadowMode:
        return next(mode for mode in cls if (mode.casts, mode.receives) == (casts, receives))

    @property
    def casts(self) -> bool:
        return self in (ShadowMode.ON, ShadowMode.CAST)

    @property
    def receives(self) -> bool:
        return self in (ShadowMode.ON, ShadowMode.RECEIVE)


class PointSize(NamedTuple):
    """A multiple of the automatic size or, if `is_fixed`, a diameter in pixels."""

    value: float
    is_fixed: bool = False

    @property
    def closes_gaps(self) -> bool:
        """Whether surfaces are meant to look solid."""
        return not self.is_fixed and self.value >= 1

    @property
    def multiplier(self) -> float:
        return 1 if self.is_fixed else self.value


type Position = tuple[float, float, float]


class ObserverParameters(NamedTuple):
    """`range` is a horizontal distance. `heading` is in degrees clockwise from north."""

    eye: Position
    range: float
    heading: float = 0
    fov: float = 360


class SunArea(NamedTuple):
    centre: Position
    radius: float


def _parse_position_and_numbers(
    value: Any, expected: str, *ranges: NumberRange, optional_count: int = 0
) -> tuple[Position, list[float]]:
    """Parse a position and one number for each of `ranges`, of which the last `optional_count` may be absent.

    After the prefix `geo:`, the position is longitude, latitude and height.
    """
    is_geodetic = isinstance(value, str) and value.startswith("geo:")
    parts = value.removeprefix("geo:").split(",") if isinstance(value, str) else value
    if not hasattr(parts, "__len__") or not len(parts):
        raise ValueError(expected)
    if not isinstance(parts[0], str) and hasattr(parts[0], "__len__"):
        parts = [*parts[0], *parts[1:]]
    if len(parts) - 3 not in (len(ranges), len(ranges) - optional_count):
        raise ValueError(expected)
    x, y, z = map(COORDINATE, parts[:3])
    if is_geodetic:
        from viewer.geo.ellipsoid import to_ecef

        x, y, z = to_ecef(math.radians(LONGITUDE(x)), math.radians(LATITUDE(y)), z).tolist()
    return (x, y, z), [parse(part) for parse, part in zip(ranges, parts[3:], strict=False)]


def parse_position(value: Any) -> Position:
    return _parse_position_and_numbers(value, "X,Y,Z or geo:LON,LAT,HEIGHT")[0]


def parse_observers(value: Any) -> tuple[ObserverParameters, ...]:
    expected = "X,Y,Z,RANGE or X,Y,Z,RANGE,HEADING,FOV"
    if not hasattr(value, "__len__"):
        raise ValueError(expected)
    is_single = isinstance(value, str) or not all(hasattr(part, "__len__") for part in value)
    parsed = [
        _parse_position_and_numbers(each, expected, DISTANCE_RANGE, AZIMUTH, FIELD_OF_VIEW, optional_count=2)
        for each in ([value] if is_single else value)
    ]
    if len(parsed) > limits.MAX_OBSERVERS:
        raise ValueError(f"at most {limits.MAX_OBSERVERS} observers")
    return tuple(ObserverParameters(eye, *rest) for eye, rest in parsed)


def parse_sun_area(value: Any) -> SunArea:
    center, [radius] = _parse_position_and_numbers(value, "X,Y,Z,RADIUS", DISTANCE_RANGE)
    return SunArea(center, radius)


def parse_clip(value: Any) -> ClipVolume:
    from viewer.geo.clip import ClipVolume

    expected = "X,Y,Z,WIDTH,LENGTH,HEIGHT or X,Y,Z,WIDTH,LENGTH,HEIGHT,HEADING"
    center, rest = _parse_position_and_numbers(
        value, expected, CLIP_SIZE, CLIP_SIZE, CLIP_SIZE, AZIMUTH, optional_count=1
    )
    return ClipVolume(center, *rest)


def parse_classes(value: Any) -> tuple[int, ...]:
    parts = value if hasattr(value, "__iter__") and not isinstance(value, str) else str(value).split(",")
    return tuple(sorted({parse_class_code(str(part)) for part in parts if str(part)}))


def parse_color_range(value: Any) -> tuple[float, float]:
    low, high = parse_pair(value, ",", ATTRIBUTE_VALUE, ATTRIBUTE_VALUE)
    if low == high:
        raise ValueError("two different numbers")
    return low, high


def _parse_choice(names: Sequence[str], value: Any) -> str:
    if value not in names:
        raise ValueError("one of " + ", ".join(names))
    return str(value)


def parse_color_map(value: Any) -> str:
    return _parse_choice(COLOR_MAP_NAMES, str(value).lower().replace("gray", "grey"))


def parse_date(value: Any) -> date:
    try:
        parsed = date.fromisoformat(str(value))
    except ValueError:
        parsed = date.min
    if not 1900 <= parsed.year <= 2100:
        raise ValueError("a date from 1900 to 2100, such as 2026-06-21")
    return parsed


def parse_option[T](option: str, parse: Callable[[Any], T], value: Any) -> T:
    try:
        return parse(value)
    except ValueError as expected:
        raise UsageError(f"{option} got {value!r}; expected {expected}") from None


def parse_pair(value: Any, separator: str, first: NumberRange, second: NumberRange) -> tuple[float, float]:
    parts = value.lower().split(separator) if isinstance(value, str) else value
    if not hasattr(parts, "__len__") or len(parts) != 2:
        raise ValueError(f"two numbers with '{separator}' between them")
    return first(parts[0]), second(parts[1])


def parse_size(value: Any) -> tuple[int, int]:
    width, height = parse_pair(value, "x", IMAGE_SIZE, IMAGE_SIZE)
    if width % 1 or height % 1:
        raise ValueError("whole numbers of pixels")
    return int(width), int(height)


def parse_point_size(value: Any) -> PointSize:
    if isinstance(value, tuple | list) and len(value) == 2:
        number, is_fixed = value
        return PointSize((POINT_PIXELS if is_fixed else POINT_MULTIPLIER)(number), is_fixed)
    text = str(value).lower()
    if text.endswith("px"):
        return PointSize(POINT_PIXELS(text.removesuffix("px")), is_fixed=True)
    return PointSize(POINT_MULTIPLIER(text))


def parse_shadows(value: Any) -> ShadowMode:
    return ShadowMode(_parse_choice(tuple(ShadowMode), value))


UP_AXES = ("x", "y", "z", "-x", "-y", "-z")


def parse_up_axis(value: Any) -> str:
    return _parse_choice(UP_AXES, str(value).lower().removeprefix("+"))


UNITS = ("m", "ft", "us-ft")


def parse_units(value: Any) -> str:
    return _parse_choice(UNITS, value)


def parse_crs(value: Any) -> str:
    from viewer.geo.coordinates import parse_epsg_code

    return parse_epsg_code(value)


def parse_datetime(value: Any) -> datetime:
    expected = "a date and time with its UTC offset, such as 2026-06-21T15:00-07:00"
    try:
        parsed = datetime.fromisoformat(str(value))
    except ValueError:
        raise ValueError(expected) from None
    if parsed.tzinfo is None:
        raise ValueError(expected)
    return parsed


def parse_flag(value: Any) -> bool:
    if value not in (True, False):
        raise ValueError("True or False")
    return bool(value)


def parse_supersample(value: Any) -> int:
    if str(value) not in map(str, SUPERSAMPLE_FACTORS):
        raise ValueError("1, 2, 3 or 4")
    return int(value)


def parse_background(value: Any) -> str:
    if not re.fullmatch(r"sky|transparent|#[0-9a-f]{6}", text := str(value).lower()):
        raise ValueError("'sky', '#rrggbb' or 'transparent'")
    return text
