import pytest

from tests.ui.xdotool_driver import XdotoolDriver, start_virtual_display


@pytest.fixture
def driver(tmp_path, tmp_path_factory):
    """A driver whose window runs in `tmp_path`, on a display of 1000 by 700 pixels."""
    with start_virtual_display() as environment:
        driver = XdotoolDriver(environment, tmp_path, tmp_path_factory.mktemp("window") / "state.json")
        try:
            yield driver
        finally:
            driver.kill_window()
