import pytest

from tests.scan_builders import generate_scan_positions, write_las
from viewer.app.scale_bar import fit_scale_bar, round_length


def test_scale_bars_have_round_lengths():
    assert [round_length(each) for each in (0.031, 1, 7.9, 1999)] == pytest.approx([0.02, 1, 5, 1000])


@pytest.mark.parametrize(
    ("units", "label", "meters"), [(None, "2,000 ft", 2000 * 0.3048), ("m", "1 km", 1000)]
)
def test_the_scale_bar_is_round_in_the_displayed_unit(open_scene, tmp_path, units, label, meters):
    scan = write_las(
        tmp_path / "feet.las", generate_scan_positions(300, (636_000, 850_000, 400)), "EPSG:2994"
    )
    assert fit_scale_bar(1100, open_scene(scan, units=units).coordinates) == (pytest.approx(meters), label)
