"""Runs the manual's examples on small generated files that have the names that the examples use."""

import json
import re
import shlex
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from pyproj import Transformer

import viewer
from tests.builders import build_box, build_grid_tile, build_point_grid, build_tile, write_tileset
from tests.scan_builders import write_las
from tests.splat_builders import build_training_ply, create_random_gaussians
from tests.transport.server import Server
from viewer import cli
from viewer.cli.program import SUBCOMMANDS
from viewer.document.settings import Settings

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
STADIUM_LON_LAT = -123.0687, 44.0582


def find_code_blocks(language):
    """Yield the page name and the text of each fenced code block in `language`."""
    for page in PAGES:
        for block_language, text in re.findall(
            r"^```(\w*)\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE
        ):
            if block_language == language:
                yield page.name, text


# A line with SOURCE or INPUT is a synopsis, which cannot be run.
COMMANDS = [
    line
    for _, text in find_code_blocks("")
    for line in text.splitlines()
    if line.startswith("tileview ") and not re.search("SOURCE|INPUT", line)
]


@pytest.fixture(scope="module")
def example_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("examples")
    center = np.array([*Transformer.from_crs(4326, 26910, always_xy=True).transform(*STADIUM_LON_LAT), 125])
    for name, y_range in (("north", (0, 200)), ("south", (-200, 0))):
        ground = center + build_point_grid((-200, 200), y_range, 0, 4)
        fields = {"classification": np.full(len(ground), 2), "intensity": np.arange(len(ground))}
        write_las(directory / f"{name}.laz", ground, "EPSG:26910", **fields)
    viewer.convert_files([directory / "north.laz", directory / "south.laz"], directory / "city")
    (directory / "flight").mkdir()
    write_las(directory / "flight" / "strip.las", ground, "EPSG:26910")
    np.savetxt(directory / "survey.csv", ground, "%.3f", ",", header="x,y,z", comments="")
    (directory / "garden.ply").write_bytes(build_training_ply(create_random_gaussians(200)))
    (directory / "roofs.csv").write_text("name,lon,lat,height\nHall,{},{},130\n".format(*STADIUM_LON_LAT))
    write_tileset(
        directory / "site",
        build_tile(
            build_box((0, 240), (0, 160), (0, 0)), None, 9, [build_grid_tile((0, 240), (0, 160), 0, 4)]
        ),
    )
    with viewer.open(directory / "site") as scene:
        scene.save(directory / "survey.view.json")
        (directory / "keyframes.json").write_text(
            json.dumps([each.to_json() for each in viewer.turntable(scene, 1, 3)])
        )
    [(_, camera)] = [block for block in find_code_blocks("json") if "fov_y" in block[1]]
    (directory / "view.json").write_text(camera)
    return directory


@pytest.fixture
def working_directory(example_directory, tmp_path, monkeypatch):
    monkeypatch.chdir(directory := shutil.copytree(example_directory, tmp_path / "work"))
    return directory


@pytest.mark.parametrize(
    ("page", "code"), list(find_code_blocks("python")), ids=lambda value: value[:20].partition("\n")[0]
)
def test_the_python_examples_run(page, code, working_directory, capsys):
    original_paths = set(working_directory.iterdir())
    exec(code, {})
    assert set(working_directory.iterdir()) > original_paths or capsys.readouterr().out


@pytest.mark.parametrize("line", COMMANDS)
def test_the_commands_run(line, working_directory, monkeypatch, capsysbinary):
    if ".mp4" in line and not shutil.which("ffmpeg"):
        line = line.replace(".mp4", "")
    with Server(working_directory / "city") as server:
        command = re.sub(r"https://example\.com(/city)?", server.url, line).partition(" > ")[0]
        arguments = shlex.split(command)[1:]
        if arguments[0] not in SUBCOMMANDS:
            arguments = ["render", *arguments, "-o", "window.png"]  # The window takes the same options.
        if arguments[0] == "render":
            arguments += ["--size", "160x90", "--fps", "1"]
        original_paths = set(working_directory.iterdir())
        monkeypatch.setattr(sys, "argv", ["tileview", *arguments])
        with pytest.raises(SystemExit) as raised:
            cli.main()
    output = capsysbinary.readouterr()
    assert raised.value.code == 0, output.err
    assert set(working_directory.iterdir()) > original_paths or output.out


def test_every_setting_is_documented():
    manual = (ROOT / "docs" / "commands.md").read_text("utf-8")
    assert [each.option for each in Settings.get_declarations() if f"`{each.option}" not in manual] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    for name, _, anchor in (
        link.partition("#") for link in re.findall(r"\]\(([^):]+)\)", page.read_text("utf-8"))
    ):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings], f"{name}#{anchor}"
