"""Tests that text scans and position tables are parsed identically."""

import numpy as np
import pytest

from tests.scan_builders import convert_in_process, generate_scan_positions, transform_to_ecef, write_las
from viewer import DataError
from viewer.formats import text_reader
from viewer.formats.position_table import read_position_table

POSITIONS = np.array([[1200.5, 998, 3], [1204, 999.25, 6]])
DECIMAL_ROWS = "".join(f"{4976.5 + index} 6976.25 99.5\n" for index in range(10))


@pytest.fixture(params=["scan", "position_table"])
def read_positions(request, tmp_path):
    def read_text(text):
        (path := tmp_path / "table.txt").write_text(text, "utf-8")
        return (
            convert_in_process(path).positions
            if request.param == "scan"
            else np.array(read_position_table(path).positions)
        )

    return read_text


@pytest.mark.parametrize(
    "text",
    [
        "easting,northing,elevation\n1200.5,998,3\n1204,999.25,6\n",
        "x (m),y (m),z (m)\n1200.5,998,3\n1204,999.25,6\n",
        "x (m) y (m) z (m)\n1200.5 998 3\n1204   999.25 6\n",
        "x,y,z\nm,m,m\n1200.5,998,3\n1204,999.25,6\n",
        "Roof survey\nJob 12, 2026\n\nx,y,z\n1200.5,998,3\n1204,999.25,6\n",
        "2026 03 14\n1200.5 998 3\n1204 999.25 6\n",
        "14 11 2026\nx y z\n1200.5 998 3\n1204 999.25 6\n",
        "Survey 14 11 2026\n1200.5 998 3\n1204 999.25 6\n",
        "x\ty\tz\n1200,5\t998\t3\n1204\t999,25\t6\n",
        "x;y;z\n1.200,5;998;3\n1.204;999,25;6\n",
        'x,y,z\n"1,200.5",998,3\n"1,204",999.25,6\n',
        "id,x,y,z\n#1,1200.5,998,3\n# a comment\n#2,1204,999.25,6\n",
        "#,x,y,z\n1,1200.5,998,3\n2,1204,999.25,6\n",
        "x,y,z\n#7,8,9\n1200.5,998,3\n#7,8,9\n1204,999.25,6\n",
        'x,y,z,note\n1200.5,998,3,"two\nlines"\n1204,999.25,6,6" pipe\n',
    ],
)
def test_common_layouts_parse_to_the_same_positions(read_positions, text):
    assert np.array_equal(read_positions(text), POSITIONS)


def test_lon_lat_and_elevation_are_geodetic(read_positions):
    expected = transform_to_ecef(np.array([[-123.07, 44.05, 30.48]] * 2), 4326)
    actual = read_positions("lon,lat,elevation (ft)\n" + "-123.07,44.05,100\n" * 2)
    assert actual == pytest.approx(expected, abs=0.001, rel=0)


def test_a_date_is_a_title_only_if_it_is_an_outlier(read_positions):
    assert len(read_positions("2026 11 14\n" + DECIMAL_ROWS)) == 10
    assert len(read_positions("2026 11 14\n2026.5 11.5 14.5\n2027.5 12.5 14.25\n")) == 3


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x;y;z\n1,200;5;6\n998;5;6\n", "'1,200' beside '5' is ambiguous"),
        ('x,y,z\n"1,200",998,6\n', "'1,200' beside '998' is ambiguous"),
        ("x;y;z\n1.200;998;6\n", "'1.200' beside '998' is ambiguous"),
        ("x;y;z\n1.200;3,5;6\n", "line 2 has .* like 1234,5"),
        ("x\ty\tz\n" + "1,200\t2,300\t3,400\n" * 4000 + "998\t2,300\t3,400\n", "beside '998' is ambiguous"),
        ("100 200 3\n" + DECIMAL_ROWS, "line 1, '100 200 3', may be a title"),
        ("1,5.5,2.5,3\n2,6.5,2.5,3\n900,7.5,2.5,3\n3,8.5,2.5,3\n", "point numbers|4 cells"),
        ("id,x,y,z\nP1,,,\nP2,1,2,3\n", "line 2 has fewer than three numbers"),
        ("id,x,y,z\na,1,2,3\nb,1,2,3\nTotal,2,4,6\n", "is a summary"),
    ],
    ids=lambda value: value[:24],
)
def test_an_ambiguous_table_is_rejected_with_its_cause(read_positions, text, message):
    with pytest.raises(DataError, match=message):
        read_positions(text)


def test_a_quoted_line_break_may_span_blocks(read_positions, monkeypatch):
    monkeypatch.setattr(text_reader.TableReader.read_blocks, "__defaults__", (5, "replace"))
    assert len(read_positions("x,y,z,note\n" + '1,2,3,"a\nb"\n' * 3)) == 3


def test_eastings_and_northings_use_the_scene_crs(tmp_path, open_scene):
    positions = generate_scan_positions(50, (636_000, 849_000, 400))
    scene = open_scene(write_las(tmp_path / "scan.las", positions, "EPSG:2994"))
    np.savetxt(
        path := tmp_path / "positions.csv", positions, "%.3f", ",", header="easting,northing,elevation"
    )
    actual = read_position_table(path).get_world_positions(scene.site, scene.coordinates)
    assert np.array(actual) == pytest.approx(transform_to_ecef(positions, 2994, 0.3048), abs=0.001, rel=0)
    scene.settings.crs = "4326"
    with pytest.raises(DataError, match="--crs"):
        read_position_table(path).get_world_positions(scene.site, scene.coordinates)
