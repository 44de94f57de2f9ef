"""Computes the sun position by the Astronomical Almanac's short formulas (about 0.01°, 1950 to 2050)."""

import math
from datetime import UTC, date, datetime, time, timedelta, timezone

import numpy as np

from viewer.geo import ellipsoid

_J2000 = datetime(2000, 1, 1, 12, tzinfo=UTC)


def get_default_sun_time(longitude: float) -> datetime:
    """Return 15:00 today, in the whole-hour UTC offset that is nearest to solar time at `longitude`."""
    now = datetime.now(timezone(timedelta(hours=round(longitude / 15))))
    return now.replace(hour=15, minute=0, second=0, microsecond=0)


def compute_sun_angles(timestamp: datetime, longitude: float, latitude: float) -> tuple[float, float]:
    """Return the azimuth clockwise from north and the elevation without refraction. Angles are in degrees."""
    days = (timestamp - _J2000).total_seconds() / 86400
    mean_anomaly = math.radians(357.528 + 0.9856003 * days)
    ecliptic_longitude = math.radians(
        280.460 + 0.9856474 * days + 1.915 * math.sin(mean_anomaly) + 0.020 * math.sin(2 * mean_anomaly)
    )
    obliquity = math.radians(23.439 - 4e-7 * days)
    equatorial_direction = np.array(
        [
            math.cos(ecliptic_longitude),
            math.sin(ecliptic_longitude) * math.cos(obliquity),
            math.sin(ecliptic_longitude) * math.sin(obliquity),
        ]
    )
    sidereal_angle = math.radians(280.46061837 + 360.98564736629 * days + longitude)
    east, north, up = (
        ellipsoid.compute_enu_axes(sidereal_angle, math.radians(latitude)) @ equatorial_direction
    )
    return math.degrees(math.atan2(east, north)) % 360, math.degrees(math.atan2(up, math.hypot(east, north)))


def sample_daylight(
    day: date, longitude: float, latitude: float, step_minutes: int
) -> list[tuple[float, float, float]]:
    """Split the daylight of the local solar `day` into intervals of at most `step_minutes`.

    Return the duration in hours, the sun's azimuth and the sun's elevation for each interval.
    """
    midnight = datetime.combine(day, time(), UTC) - timedelta(hours=longitude / 15)

    def compute_angles_at(minute: float) -> tuple[float, float]:
        return compute_sun_angles(midnight + timedelta(minutes=minute + 0.5), longitude, latitude)

    daylight_minutes = np.flatnonzero([compute_angles_at(minute)[1] > 0 for minute in range(24 * 60)])
    runs = (
        np.split(daylight_minutes, np.flatnonzero(np.diff(daylight_minutes) > 1) + 1)
        if len(daylight_minutes)
        else []
    )
    intervals = [
        interval for run in runs for interval in np.array_split(run, math.ceil(len(run) / step_minutes))
    ]
    return [(len(interval) / 60, *compute_angles_at(interval.mean())) for interval in intervals]
