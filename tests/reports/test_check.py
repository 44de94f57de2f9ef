"""Tests the `check` and `info` commands."""

import gzip
import json
import re
from pathlib import Path

import pytest

import viewer
from tests.builders import build_box, build_glb, build_grid_tile, build_tile, write_tileset
from tests.mesh_builders import (
    build_corners,
    build_legacy_tile,
    build_material,
    build_mesh_parts,
    build_rectangle,
)
from tests.splat_builders import build_splat_glb, create_random_gaussians
from viewer.geo import ellipsoid
from viewer.reports import check as check_module
from viewer.reports.check import check_source
from viewer.transport.source import Source

SQUARE, MESH = build_box((0, 10), (0, 10), (0, 1)), build_rectangle((0, 10), (0, 10))
OSLO_TRANSFORM = [*ellipsoid.compute_enu_axes(0.19, 1.04).ravel(), *ellipsoid.to_ecef(0.19, 1.04, 50)]
OSLO_TRANSFORM = [value for row in range(4) for value in (*OSLO_TRANSFORM[3 * row : 3 * row + 3], row // 3)]


def get_codes(path):
    return {
        (diagnostic.severity, diagnostic.code)
        for diagnostic in check_source(Source(path), lambda *progress: None)
    }


def write_valid_tileset(directory, child=None, **root):
    children = [child or build_tile(SQUARE, ("child.glb", MESH))]
    return write_tileset(
        directory, build_tile(SQUARE, ("root.glb", MESH), 8, children, transform=OSLO_TRANSFORM) | root
    )


def test_valid_tileset_has_no_diagnostics(tmp_path):
    assert get_codes(write_valid_tileset(tmp_path)) == set()


@pytest.mark.parametrize(
    ("child", "expected"),
    [
        (build_tile(SQUARE, "missing.glb"), "error file-missing"),
        (build_tile(SQUARE, MESH[:-9]), "error file-corrupt"),
        (build_tile(SQUARE, b"vctr" + bytes(40)), "error unsupported"),
        (build_tile(SQUARE, "tileset.json"), "error tileset-cycle"),
        (
            build_tile(SQUARE, build_legacy_tile(b"i3dm", {"INSTANCES_LENGTH": 9e6}, None, MESH, 1)),
            "error past-limit",
        ),
        (build_tile(SQUARE, build_rectangle((900, 910), (0, 10))), "error content-far-away"),
        (build_tile(SQUARE, build_rectangle((0, 12), (0, 10))), "warning content-outside-volume"),
        (
            build_tile(build_box((0, 12), (0, 10), (0, 1)), build_rectangle((0, 12), (0, 10))),
            "warning content-outside-volume",
        ),
        (
            build_tile(SQUARE, build_legacy_tile(b"b3dm", {"BATCH_LENGTH": 2}, {"a": [1]}, MESH)),
            "error metadata-corrupt",
        ),
        (build_tile(SQUARE, MESH, 9), "warning geometric-error-not-falling"),
        (build_tile(SQUARE, MESH, 0, [build_tile(SQUARE, MESH)]), "warning geometric-error-zero"),
        (build_tile(SQUARE, None, 0, [build_tile(SQUARE, MESH)]), "warning geometric-error-zero"),
        (build_tile(SQUARE, MESH, refine="add"), "warning refine-spelling"),
        (build_tile(SQUARE, MESH, transform=None), "warning null-value"),
        (build_tile(None, MESH), "warning volume-missing"),
        (build_tile(SQUARE, MESH, "0"), "warning json-type"),
        (build_tile(SQUARE, gzip.compress(MESH)), "warning gzip-without-encoding"),
        (build_tile(SQUARE, MESH.replace(b'"max": [10.0', b'"max": [ 5.0')), "warning accessor-bounds"),
        (
            build_tile(SQUARE, MESH.replace(b"extensionsUsed", b"extensionsGone")),
            "warning extension-not-declared",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_fault_gets_its_code_and_no_other(tmp_path, child, expected):
    assert get_codes(write_valid_tileset(tmp_path, child)) == {tuple(expected.split())}


@pytest.mark.parametrize(
    ("moved_count", "expected"),
    [
        (0, set()),
        (1200, {("warning", "content-outside-volume")}),
        (1800, {("error", "content-outside-volume")}),
    ],
)
def test_splat_containment_uses_centers(tmp_path, moved_count, expected):
    splats = create_random_gaussians(3000, degree=0, extent=2, size=0.3)
    splats.positions[:moved_count, 0] += 300
    path = write_tileset(tmp_path, build_tile(build_box(*[(-2, 2)] * 3), build_splat_glb(splats)))
    assert {each for each in get_codes(path) if each[1].startswith("content-")} == expected


def test_external_tileset_reference_may_have_zero_error(tmp_path):
    write_tileset(tmp_path, build_tile(SQUARE, MESH), "inner.json")
    assert get_codes(write_valid_tileset(tmp_path, build_tile(SQUARE, "inner.json", 0))) == set()


def edit_json(path, change):
    change(document := json.loads(path.read_text()))
    path.write_text(json.dumps(document))
    return path


@pytest.mark.parametrize(
    ("name", "expected"),
    [("ACME_glitter", {("warning", "extension-ignored")}), ("KHR_materials_unlit", set())],
)
def test_unsupported_required_extension_is_reported(tmp_path, name, expected):
    required = {"extensionsRequired": [name]}
    assert (
        get_codes(edit_json(write_valid_tileset(tmp_path / "a"), lambda document: document.update(required)))
        == expected
    )
    document, binary = build_mesh_parts(build_corners((0, 10), (0, 10)), {})
    assert (
        get_codes(
            write_valid_tileset(tmp_path / "b", build_tile(SQUARE, build_glb(document | required, binary)))
        )
        == expected
    )


@pytest.mark.parametrize(
    ("volume", "expected"),
    [
        (build_box((5, 10), (0, 10), (0, 1)), []),
        (build_box((6, 10), (0, 10), (0, 1)), [("content-outside-volume", "east.glb")]),
        (build_box((900, 901), (0, 1), (0, 1)), [("content-far-away", "east.glb")]),
        ({"box": [1]}, [("volume-missing", "tileset.json")]),
    ],
)
def test_each_content_must_be_inside_its_own_volume(tmp_path, volume, expected):
    (tmp_path / "west.glb").write_bytes(build_rectangle((0, 5), (0, 10)))
    (tmp_path / "east.glb").write_bytes(build_rectangle((5, 10), (0, 10)))
    contents = [
        {"uri": "west.glb", "boundingVolume": build_box((0, 5), (0, 10), (0, 1))},
        {"uri": "east.glb", "boundingVolume": volume},
    ]
    diagnostics = check_source(
        Source(write_valid_tileset(tmp_path, build_tile(SQUARE, contents=contents))), lambda *progress: None
    )
    assert [(each.code, Path(each.file).name) for each in diagnostics] == expected


@pytest.mark.parametrize(
    ("mode", "alpha", "has_content"),
    [
        ("MASK", 0.4, False),
        ("MASK", 0.5, True),
        ("BLEND", 0, False),
        ("BLEND", 0.1, True),
        ("OPAQUE", 0, True),
    ],
)
def test_fully_transparent_mesh_is_not_content(tmp_path, mode, alpha, has_content):
    mesh = build_rectangle((0, 10), (0, 10), material=build_material((9, 9, 9), alpha, alphaMode=mode))
    assert (
        ("error", "no-content") not in get_codes(write_tileset(tmp_path, build_tile(SQUARE, mesh)))
    ) == has_content


def test_tileset_level_diagnostics(tmp_path, monkeypatch):
    assert get_codes(write_tileset(tmp_path / "a", build_tile(SQUARE))) == {
        ("error", "no-content"),
        ("note", "not-on-globe"),
    }
    in_orbit = [*OSLO_TRANSFORM[:12], *ellipsoid.to_ecef(0.19, 1.04, 30_000), 1]
    assert get_codes(write_valid_tileset(tmp_path / "b", transform=in_orbit)) == {
        ("warning", "far-from-ground")
    }
    for name in ("_HUGE_TILE_BYTES", "_HUGE_TILESET_TILES", "_HUGE_FIRST_VIEW_BYTES"):
        monkeypatch.setattr(check_module, name, 1)
    assert {code for _, code in get_codes(write_valid_tileset(tmp_path / "c"))} == {
        "huge-tile",
        "huge-tileset",
        "no-coarse-level",
    }


def test_exit_codes_and_json(tileview, tmp_path):
    write_valid_tileset(tmp_path / "warned", build_tile(SQUARE, MESH, 9))
    assert [tileview("check", "warned", *options).returncode for options in ([], ["--strict"])] == [0, 3]
    write_valid_tileset(tmp_path / "broken", build_tile(SQUARE, "missing%1B.glb"))
    process = tileview("check", "broken", "--json")
    [diagnostic] = json.loads(process.stdout)["findings"]
    assert (
        process.returncode == 3
        and diagnostic["code"] == "file-missing"
        and diagnostic["file"].endswith("missing\x1b.glb")
    )
    assert "missing\\x1b.glb" in tileview("check", "broken").stdout
    assert tileview("check", "absent").returncode == 1


def test_info_counts_each_level_through_external_tilesets(tileview, tmp_path):
    write_tileset(
        tmp_path,
        build_grid_tile((0, 10), (0, 10), 0, 1, error=2, children=[build_tile(SQUARE, MESH)]),
        "inner.json",
    )
    process = tileview("info", write_valid_tileset(tmp_path, build_tile(SQUARE, "inner.json", 2)), "--json")
    report = json.loads(process.stdout)
    levels = [
        (each["tiles"], each["points"], each["triangles"], each["geometric_error"])
        for each in report["levels"]
    ]
    assert process.returncode == 0 and levels == [(1, 0, 2, 8), (1, 100, 0, 2), (1, 0, 2, 0)]
    assert report["place"] == pytest.approx(
        {"longitude": 10.886, "latitude": 59.588, "height": 50, "datum": "WGS 84 ellipsoid"}, abs=1e-3
    )
    assert report["extent"]["size"] == pytest.approx([10, 10, 0], abs=1e-3)
    assert (report["versions"], report["attributes"]) == (["1.1"], ["RGB"])
    assert "longitude 10.886" in tileview("info", tmp_path).stdout


def test_every_code_is_documented():
    package = Path(viewer.__file__).parent
    source = "".join(path.read_text("utf-8") for path in package.rglob("*.py"))
    emitted = set(re.findall(r'(?:record_violation\(|(?:ERROR|WARNING|NOTE),)\s*"([a-z0-9-]+)"', source))
    emitted |= {
        *check_module._FAILURE_CODES,
        *re.findall(r'^ {8}"([a-z]+(?:-[a-z]+)+)": ', source, re.MULTILINE),
    }
    manual = (package.parent / "docs/check.md").read_text("utf-8")
    assert len(emitted) > 20 and {code for code in emitted if f"`{code}`" not in manual} == set()
