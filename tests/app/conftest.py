from contextlib import ExitStack

import pytest

from tests.app.helpers import update_until_idle
from tests.conftest import PLAIN_OPTIONS
from viewer.app import frame_pacing
from viewer.app.application import Application
from viewer.app.startup import attach_gpu, open_workspace
from viewer.document.settings import Settings


@pytest.fixture
def open_app(tmp_path_factory, monkeypatch):
    """Opens idle applications on a headless context, in an empty working directory."""
    monkeypatch.chdir(tmp_path_factory.mktemp("output"))
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setattr(frame_pacing, "_REST_SECONDS", 0)
    with ExitStack() as stack:

        def open_application(*sources, camera=None, **settings):
            workspace = open_workspace(
                sources, camera, Settings(**PLAIN_OPTIONS | settings), is_interactive=True
            )
            app = Application(attach_gpu(workspace))
            stack.callback(app.close)
            update_until_idle(app)
            return app

        yield open_application
