"""Tests the conversion of XYZ, CSV, TXT and PTS files."""

import numpy as np
import pytest

from tests.scan_builders import convert_in_process, transform_to_ecef
from viewer import DataError
from viewer.convert.scans import is_scan

POSITIONS = np.array([[1.5, 2.25, 3], [40.5, -5, 6.125]])


def write_text_scan(tmp_path, text, encoding="utf-8"):
    (path := tmp_path / "scan.txt").write_bytes(text.encode(encoding))
    return path


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "text",
    [
        "1.5 2.25 3\n40.5 -5 6.125",
        "  1.5   2.25\t3\r\n\r\n# é\r\n40.5 -5 6.125 \r\n\r\n",
        "1.5\t\t2.25\t3\r40.5\t-5\t\t6.125\r",
        "1.5, 2.25, 3\n,,\n4.05e1, -5, +6.125\n",
        "1,5 2,25 3\n40,5 -5 6,125\n",
        "sep=;\nX;Y;Z;\n1,5;2,25;3;\n40,5;-5;6,125;\n",
        '"x","y","z"\n"1,5","2,25","3"\n"40,5","-5","6,125"\n',
        'Survey of 1 2 2024\n\nname,Z (m),Northing,Easting\n"é, 1",3,2.25,1.5\nb,6.125,-5,40.5\n',
        "//X|Y|Z\n2\n1.5|2.25|3\n40.5|-5|6.125\n",
        "x y z\n1.5 2.25 3\nx y z\n40.5 -5 6.125\n",
        "1\n1.5 2.25 3\n1\n40.5 -5 6.125\n",
        "1.5 2.25 3 0 0.6 -0.8\n40.5 -5 6.125 0 0 1\n",
    ],
)
def test_common_dialects_produce_same_points(tmp_path, text, encoding):
    scan = write_text_scan(tmp_path, text, encoding)
    result = convert_in_process(scan)
    assert is_scan(scan)
    assert np.array_equal(result.positions, POSITIONS)
    assert (result.colors, result.attributes) == (None, {})


@pytest.mark.parametrize(
    ("text", "columns", "intensity"),
    [
        ("1 2 3 255 51 0", None, None),
        ("1 2 3 1.0 0.2 0", None, None),
        ("1 2 3 65535 13107 0", None, None),
        ("1 2 3 900 255 51 0", None, 900),
        ("1 2 3 255 51 0 0.5", None, 0.5),
        ("1\n1 2 3 -2047 255 51 0", None, -2047),
        ("1\n1 2 3 7 255 51 0", None, 7),
        ("Blue,Green,Red,Intensity,z,y,x\n0,51,255,65535,3,2,1", None, 65535),
        ("9 1 2 3 255 51 0 7", "-,x,y,z,r,g,b,intensity", 7),
    ],
)
def test_color_and_intensity_columns_are_detected(tmp_path, text, columns, intensity):
    result = convert_in_process(write_text_scan(tmp_path, text), columns=columns)
    assert (result.positions.tolist(), result.colors.tolist()) == ([[1, 2, 3]], [[255, 51, 0]])
    assert result.attributes.get("intensity", [None])[0] == intensity


@pytest.mark.parametrize(
    ("unit", "unit_meters"),
    [("meters", 1), ("US survey feet", 1200 / 3937), ("us-ft", 1200 / 3937), ("mm", 0.001)],
)
def test_height_unit_aliases_are_recognized(tmp_path, unit, unit_meters):
    result = convert_in_process(
        write_text_scan(tmp_path, f"x,y,z ({unit})\n" + "636000,849000,4000\n" * 2), crs="2994"
    )
    expected = transform_to_ecef(np.array([[636_000, 849_000, 4000]] * 2), 2994, unit_meters)
    assert np.abs(result.positions - expected).max() < 0.001


def test_first_row_with_hash_label_is_a_point(tmp_path):
    result = convert_in_process(
        write_text_scan(tmp_path, "#1,1.5,2.25,3\nP2,40.5,-5,6.125\n"), columns="-,x,y,z"
    )
    assert np.array_equal(result.positions, POSITIONS)


def test_unknown_unit_produces_warning(tmp_path):
    assert (
        "'fathoms', is unknown"
        in convert_in_process(write_text_scan(tmp_path, "x,y,z (fathoms)\n1,2,3\n")).messages
    )


def test_longitude_and_latitude_are_georeferenced(tmp_path):
    result = convert_in_process(write_text_scan(tmp_path, "lat,lon,height [ft],class\n44.05,-123.07,100,6\n"))
    assert (
        np.abs(result.positions - transform_to_ecef(np.array([[-123.07, 44.05, 30.48]]), 4326)).max() < 0.001
    )
    assert result.attributes["classification"].tolist() == [6]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x,y,z\n\n1,2,3\n4,five,6\n", r"line 4 has \['4', 'five', '6'\]"),
        ("1,2,3\n4,5,5,6\n", "line 2 has 4 cells"),
        ("1,2,3\n#N/A,5,6\n", "line 2 has"),
        ("1 2 3\n4 5\n", "line 2 has 2 cells"),
        ("1 2 x\n4 5 6\n", "line 1 has fewer than three"),
        ("1 2 3\n4 nan 6\n", "line 2 has"),
        ("1,5;2;3\n1.234;5;6\n", "line 2 .* like 1234,5"),
        ("1 2 3 4 5 6 7\n", "could mean several things.*--columns"),
        ("1 5.5 2 3\n2 6.5 2 3\n3 7.5 2 3\n", "could mean several things"),
        ("101 5.5 2 3\n102 6.5 2 3\n200 7.5 2 3\n", "could mean several things"),
        ("a,b,c\n1,2,3\n", "are not x, y and z"),
        ("x,y,z\n1,5,2,5,3,5\n", "3 columns are named"),
        ("x,y,z,class\n1,2,3,300\n", "300 is not a class"),
        ("x,y,z\n", "is not LAS"),
    ],
)
def test_invalid_or_ambiguous_input_is_reported(tmp_path, text, message):
    with pytest.raises(DataError, match=rf"scan\.txt: .*{message}"):
        convert_in_process(write_text_scan(tmp_path, text))


@pytest.mark.parametrize(
    "text",
    [
        '{"box": [\n1, 2, 3,\n4, 5, 6\n]}',
        "ply\nformat ascii 1.0\nend_header\n1 2 3\n",
        "pnts\1\0\0\0\n1 2 3\n",
        "v 1 2 3\nv 4 5 6\n",
        "",
    ],
)
def test_other_files_are_not_scans(tmp_path, text):
    assert not is_scan(write_text_scan(tmp_path, text))
    assert not is_scan(tmp_path)
