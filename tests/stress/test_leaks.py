"""Checks that opening and closing a hundred times leaks no memory, handles or GL objects."""

import ctypes
import gc
import os
import sys
import time
from contextlib import suppress
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import pytest

import viewer
from tests.scene_helpers import load_view
from tests.stress.sample_data import RestartableServer, write_sources

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or not hasattr(ctypes.CDLL(None), "mallinfo2"),
    reason="needs /proc and glibc 2.33",
)
_ROUND_COUNT, _USES_PER_ROUND = 7, 14
_SMALL_SETTINGS = {"size": (32, 24), "gpu_memory": 8}
_GL_OBJECT_TYPES = "Buffer", "Texture", "Framebuffer", "Renderbuffer", "VertexArray", "Program"


@pytest.fixture
def sources(tmp_path):
    with RestartableServer(tmp_path) as server:
        yield [*write_sources(tmp_path), f"{server.url}/meshes/tileset.json"]


def count_handles():
    child_count = 0
    for status_path in Path("/proc").glob("[0-9]*/status"):
        with suppress(OSError):
            child_count += f"PPid:\t{os.getpid()}\n" in status_path.read_text()
    thread_count, file_count = (len(list(Path("/proc/self", name).iterdir())) for name in ("task", "fd"))
    return {"threads": thread_count, "files": file_count, "children": child_count}


class MallocInfo(ctypes.Structure):
    _fields_ = [("counts", ctypes.c_size_t * 10)]


def measure_memory():
    """Return the count of Python objects, and malloc's megabytes, which include arrays and textures.

    The resident size is unsuitable, since it drifts by megabytes as the heap fragments.
    """
    gc.collect()
    mallinfo = ctypes.CDLL(None).mallinfo2
    mallinfo.restype = MallocInfo
    _, _, _, _, mapped_bytes, _, _, heap_bytes, _, _ = mallinfo().counts
    return len(gc.get_objects()), (mapped_bytes + heap_bytes) / 2**20


def assert_no_growth(use_source, sources):
    """A leak grows in every round. A one-time allocation, such as a shader, affects only a few rounds."""
    for source in sources:
        use_source(source)
    initial_handles, samples = count_handles(), [measure_memory()]
    for _ in range(_ROUND_COUNT):
        for source in islice(cycle(sources), _USES_PER_ROUND):
            use_source(source)
        samples.append(measure_memory())
    deadline = time.monotonic() + 60  # Threads and connections end shortly after they are closed.
    while any(count > initial_handles[name] for name, count in count_handles().items()):
        assert time.monotonic() < deadline, f"{initial_handles} became {count_handles()}"
        time.sleep(0.05)
    object_count, megabytes = np.median(np.diff(samples, axis=0), axis=0) / _USES_PER_ROUND
    # glcontext keeps five small objects for each context, and the server a record of each request.
    assert object_count < 10 and megabytes < 0.05, samples


def test_scenes_do_not_leak(sources):
    def open_and_close(source):
        with viewer.open(source, **_SMALL_SETTINGS) as scene:
            load_view(scene)
            if source == sources[0]:  # Drawing is slow, since each new context compiles its shaders.
                scene.viewport.draw_frame()

    assert_no_growth(open_and_close, sources)


def test_layers_do_not_leak(sources, open_scene):
    scene = open_scene(sources[0], **_SMALL_SETTINGS, shadows="on")
    tree, store = scene.engine.streamer.tree, scene.workspace.store

    def count_gl_objects():
        from OpenGL import GL  # The viewer must configure it before it is imported.

        scene.frame_all()
        scene.render()
        with scene.engine.resources.gpu.make_current():
            return [sum(map(getattr(GL, f"glIs{name}"), range(1, 1500))) for name in _GL_OBJECT_TYPES]

    def add_and_remove(source):
        [layer] = scene.add(source)
        scene.frame_all(layer)
        scene.render()
        scene.remove(layer)
        store.reset(store.document)  # The undo history grows by design, up to its limit.

    for source in sources:
        add_and_remove(source)
    gl_counts, tile_count = count_gl_objects(), tree.tile_count
    assert_no_growth(add_and_remove, sources)
    assert count_gl_objects() == gl_counts and sum(gl_counts) and tree.tile_count == tile_count
