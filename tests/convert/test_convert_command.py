"""Tests `tileview convert` and `convert_files`, including their cleanup after a failure."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest

import viewer
from tests.scan_builders import generate_scan_positions, read_converted_scan, write_las
from viewer.core.atomic_files import create_directory_atomically
from viewer.formats.dot_splat import DOT_SPLAT_DTYPE

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs signals and resource limits")


@pytest.fixture(scope="module")
def large_scan(tmp_path_factory):
    return write_las(tmp_path_factory.mktemp("scans") / "large.las", generate_scan_positions(400_000))


@pytest.fixture
def small_scan(tmp_path_factory):
    return write_las(
        tmp_path_factory.mktemp("scans") / "small.las", generate_scan_positions(100), "EPSG:26910+5703"
    )


@pytest.fixture
def splat_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("splats") / "one.splat"
    path.write_bytes(bytes(12) + b"\0\0\x80?" * 3 + bytes([200, 30, 30, 255, 255, 128, 128, 128]))
    return path


def start_python(tmp_path, *arguments, **options):
    """Start Python with `arguments`, and with `tmp_path` as its working and temporary directory."""
    environment = os.environ | {"PYTHONPATH": str(Path(viewer.__file__).parents[1]), "TMPDIR": str(tmp_path)}
    command = [sys.executable, *map(str, arguments)]
    return psutil.Popen(command, cwd=tmp_path, env=environment, stderr=subprocess.PIPE, text=True, **options)


def wait_until(condition):
    deadline = time.monotonic() + 90
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return result


def has_exited(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def list_workers(process):
    return list(filter(is_worker, process.children(recursive=True)))


def is_worker(process):
    try:
        return "--multiprocessing-fork" in process.cmdline()
    except psutil.NoSuchProcess:  # The process exited after it was listed. ZombieProcess is a subclass.
        return False


def test_command_fails_without_geoid_grid_and_succeeds_with_geoid_option(tileview, tmp_path, small_scan):
    original_bytes = small_scan.read_bytes()
    failed = tileview("convert", small_scan, "-o", "a/out")
    assert (failed.returncode, failed.stderr.count("\n"), list(tmp_path.iterdir())) == (1, 1, [])
    assert "us_noaa_" in failed.stderr
    succeeded = tileview("convert", small_scan, "-o", "a/out", "--geoid", "-23.5")
    assert (succeeded.returncode, succeeded.stdout.strip()) == (0, str(Path("a/out/tileset.json")))
    assert len(read_converted_scan(tmp_path / "a/out").positions) == 100
    rejected = tileview("convert", small_scan, "-o", "a/out", "--geoid", "keep")
    assert rejected.returncode == 1
    assert f"{Path('a/out')}: is not empty" in rejected.stderr
    assert small_scan.read_bytes() == original_bytes


def test_splats_are_converted_and_georeferenced(tileview, tmp_path, splat_file):
    succeeded = tileview(
        "convert", splat_file, "-o", ".", "--at", "-123,44,120", "--heading", "30", "--scale", "2"
    )
    assert (succeeded.returncode, succeeded.stderr) == (0, "")
    with viewer.open(tmp_path) as scene:
        assert scene.site.is_on_globe


def test_invalid_usage_is_rejected_before_writing(tmp_path, small_scan, splat_file):
    for inputs, options, message in [
        ([small_scan, splat_file], {}, "convert them separately"),
        ([small_scan, small_scan], {}, "given twice"),
        ([], {}, "no files"),
        (small_scan, {"heading": 0}, "--heading does not apply to scans"),
        (splat_file, {"crs": 26910}, "--crs does not apply to splat files"),
        (splat_file, {"at": "200,0,0"}, "--at got"),
        (small_scan, {"geoid": "absent.tif"}, "--geoid got"),
        (small_scan, {"crs": "nowhere"}, "--crs is 'nowhere'; expected"),
        (small_scan, {"override_crs": True}, "requires --crs"),
    ]:
        with pytest.raises(viewer.UsageError, match=message):
            viewer.convert_files(inputs, tmp_path / "out", **options)
    assert list(tmp_path.iterdir()) == []


def test_script_converts_without_importing_py3dtiles(tmp_path):
    write_las(tmp_path / "scan.laz", generate_scan_positions(51_000, extent=(0, 0, 0)))
    (tmp_path / "script.py").write_text(
        "import sys, viewer.convert.scans\n"
        "assert not {'laspy', 'pyproj'} & set(sys.modules)\n"
        "viewer.convert_files('scan.laz', 'out')\n"
        "assert 'py3dtiles' not in sys.modules\n"
    )
    script = start_python(tmp_path, "script.py")
    assert (script.communicate()[1], script.returncode) == ("", 0)
    assert len(read_converted_scan(tmp_path / "out").positions) == 51_000
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out", "scan.laz", "script.py"]


@posix_only
@pytest.mark.parametrize(
    ("target", "signal_name", "expected_exit_code"),
    [
        ("command", "SIGINT", 130),
        ("command", "SIGTERM", 143),
        ("command", "SIGKILL", -9),
        ("child", "SIGKILL", 1),
        ("worker", "SIGKILL", 1),
    ],
)
def test_signal_leaves_no_files_or_processes(tmp_path, large_scan, target, signal_name, expected_exit_code):
    command = start_python(tmp_path, "-m", "viewer", "convert", large_scan, "-o", "out")
    worker = wait_until(lambda: list_workers(command))[0]
    descendants = command.children(recursive=True)
    {"command": command, "child": worker.parent(), "worker": worker}[target].send_signal(
        signal.Signals[signal_name]
    )
    message = command.communicate(timeout=90)[1]
    assert command.returncode == expected_exit_code
    assert ("was killed" in message) if expected_exit_code == 1 else (message == "")
    wait_until(lambda: all(map(has_exited, descendants)))
    assert list(tmp_path.iterdir()) == []


@posix_only
def test_killed_splat_conversion_leaves_no_files_or_processes(tmp_path, tmp_path_factory):
    rows = np.zeros(400_000, DOT_SPLAT_DTYPE)
    rows["position"], rows["scale"], rows["rgba"] = np.random.default_rng(0).random((len(rows), 3)), 0.01, 200
    rows.tofile(source := tmp_path_factory.mktemp("splats") / "many.splat")
    command = start_python(tmp_path, "-m", "viewer", "convert", source, "-o", "out")
    wait_until(lambda: list(tmp_path.glob(".*/0/*.glb")))
    descendants = command.children(recursive=True)
    command.kill()
    command.communicate(timeout=90)
    wait_until(lambda: all(map(has_exited, descendants)))
    assert list(tmp_path.iterdir()) == []


def test_exception_in_progress_callback_cancels_conversion(tmp_path, large_scan):
    descendants = []

    def cancel_when_workers_exist(stage, completed, total):
        descendants.extend(list_workers(psutil.Process()))
        if descendants:
            raise InterruptedError

    with pytest.raises(InterruptedError):
        viewer.convert_files(large_scan, tmp_path / "out", on_progress=cancel_when_workers_exist)
    wait_until(lambda: all(map(has_exited, descendants)))
    assert list(tmp_path.iterdir()) == []


@posix_only
def test_write_error_leaves_no_files(tmp_path, large_scan):
    import resource

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, 2**20))

    command = start_python(
        tmp_path, "-m", "viewer", "convert", large_scan, "-o", "out", preexec_fn=limit_file_size
    )
    assert (command.communicate()[1], command.returncode) == ("tileview: out: File too large\n", 1)
    assert list(tmp_path.iterdir()) == []


def test_concurrently_filled_output_directory_is_not_modified(tmp_path):
    with (
        pytest.raises(viewer.ViewerError, match="is not empty"),
        create_directory_atomically(tmp_path) as staging_directory,
    ):
        (staging_directory / "tileset.json").write_text("ours")
        (tmp_path / "tileset.json").write_text("theirs")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["theirs"]
