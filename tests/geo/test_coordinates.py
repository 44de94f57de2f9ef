import os
import struct
import subprocess
import sys

import numpy as np
import pytest

from viewer import UsageError
from viewer.document.settings import Settings
from viewer.geo import ellipsoid
from viewer.geo.coordinates import create_coordinates

# This is on the central meridian of UTM zone 10, where the northing is 0.9996 of the meridian arc.
LOCATION = (-123, 45)
POSITION = ellipsoid.to_ecef(*np.radians(LOCATION), 100)
UTM = np.array([500_000, 0.9996 * 4_984_944.378, 100])


def test_default_coordinates_are_longitude_latitude_and_height():
    assert create_coordinates(LOCATION, None, "ft")(POSITION) == pytest.approx((*LOCATION, 100 / 0.3048))


@pytest.mark.parametrize(("unit", "meters"), [(None, 1), ("ft", 0.3048), ("us-ft", 1200 / 3937)])
def test_units_setting_changes_heights_but_not_the_grid(unit, meters):
    assert create_coordinates(LOCATION, "EPSG:32610", unit)(POSITION) == pytest.approx(
        UTM / [1, 1, meters], abs=0.005
    )


def test_grid_in_feet_reports_feet():
    in_feet, in_meters = (
        create_coordinates(LOCATION, "EPSG:2992", None),
        create_coordinates(LOCATION, "EPSG:2991", None),
    )
    assert (in_feet.unit, in_meters.unit) == ("ft", "m")
    assert in_feet(POSITION) * 0.3048 == pytest.approx(in_meters(POSITION), abs=0.001)


@pytest.mark.parametrize(
    ("grid", "expected"),
    [("egm96_15.gtx", "122.0 22 EGM96 height 0"), ("other.gtx", "100.0 0 WGS 84 ellipsoid 1")],
)
def test_heights_are_converted_only_if_the_geoid_grid_is_installed(tmp_path, grid, expected):
    """This runs in a subprocess, because PROJ caches which grids are installed."""
    (tmp_path / grid).write_bytes(struct.pack(">4d2i9f", 44, -124, 1, 1, 3, 3, *[-22] * 9))
    script = (
        "from viewer.geo.coordinates import create_coordinates;"
        f"coordinates = create_coordinates({LOCATION}, 'EPSG:32610+5773', None);"
        f"position = {POSITION.tolist()};"
        "print(coordinates(position)[2].round(3), round(coordinates.get_height_shift(position)), end=' ');"
        "print(coordinates.datum, str(coordinates.remarks).count('not EGM96'))"
    )
    environment = os.environ | {"PROJ_USER_WRITABLE_DIRECTORY": str(tmp_path), "PROJ_NETWORK": "OFF"}
    assert (
        subprocess.check_output([sys.executable, "-c", script], env=environment, text=True).strip()
        == expected
    )


def test_inapplicable_grid_adds_a_warning():
    assert "outside its area of use" in create_coordinates(LOCATION, "EPSG:27700", None).remarks[0]
    assert "not applied" in create_coordinates(None, "EPSG:27700", None).remarks[0]


def test_local_unit_is_assumed_to_be_meters_only_if_units_is_set():
    unknown, feet = (create_coordinates(None, None, unit) for unit in (None, "ft"))
    assert (unknown.unit, unknown((1, 2, 3)).tolist(), unknown.remarks) == ("units", [1, 2, 3], ())
    assert feet((0, 0, 0.3048))[2] == pytest.approx(1) and "assumed to be in metres" in feet.remarks[0]


def test_epsg_codes_are_normalized_and_validated():
    assert Settings(crs=Settings(crs="epsg:26910+5703").crs).crs == "EPSG:26910+5703"
    for code in ("999999", "4978", "5703", "+proj=utm", ""):
        with pytest.raises(UsageError, match="EPSG code"):
            Settings(crs=code)


@pytest.mark.parametrize(
    ("code", "expects_warning"), [("EPSG:32610", False), ("EPSG:32613", True), ("EPSG:26913", True)]
)
def test_grid_far_outside_its_zone_adds_a_warning(code, expects_warning):
    remarks = create_coordinates((-123.07, 44.05), code, None).remarks
    assert any("outside its area of use" in remark for remark in remarks) == expects_warning


def test_a_grid_that_proj_cannot_compute_falls_back_to_wgs_84():
    coordinates = create_coordinates((-22, 70), "EPSG:2218", None)
    assert coordinates.system == "WGS 84" and "cannot convert" in coordinates.remarks[0]
