import shutil
import subprocess

import pytest
from imgui_bundle import imgui

from viewer.ui.fonts import prepare_text
from viewer.ui.theme import apply_theme


@pytest.fixture
def imgui_frame():
    context, io = imgui.create_context(), imgui.get_io()
    io.set_ini_filename("")
    io.display_size = imgui.ImVec2(100, 100)
    io.backend_flags |= imgui.BackendFlags_.renderer_has_textures
    apply_theme()
    imgui.new_frame()
    yield
    imgui.end_frame()
    imgui.destroy_context(context)


@pytest.mark.parametrize("character", ["東", "ა", "→"])
def test_a_missing_glyph_is_loaded_from_a_system_font(imgui_frame, character):
    if not (shutil.which("fc-list") and subprocess.check_output(["fc-list", f":charset={ord(character):x}"])):
        pytest.skip("no system font has it")
    assert imgui.calc_text_size(character * 20).x == (
        fallback_width := imgui.calc_text_size("\U0010fffd" * 20).x
    )
    assert prepare_text(f"{character}\n.json") == f"{character}\\n.json"
    assert imgui.calc_text_size(character * 20).x != fallback_width


def test_supported_text_starts_no_font_search(imgui_frame, monkeypatch):
    monkeypatch.delattr(subprocess, "run")
    assert prepare_text("Zürich Москва 45°") == "Zürich Москва 45°"
