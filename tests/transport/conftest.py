from contextlib import ExitStack, closing

import pytest

from tests.transport.server import Server
from viewer.core import limits
from viewer.transport import http_client
from viewer.transport.source import Source


@pytest.fixture(autouse=True)
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("TILEVIEW_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setattr(http_client, "INITIAL_BACKOFF_SECONDS", 0.001)
    return tmp_path / "cache"


@pytest.fixture
def server():
    with Server() as started_server:
        yield started_server


@pytest.fixture
def other_server():
    with Server() as started_server:
        yield started_server


@pytest.fixture
def open_source():
    with ExitStack() as stack:
        yield lambda location, headers=None: stack.enter_context(closing(Source(location, headers)))


@pytest.fixture
def megabyte_limit(monkeypatch):
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 1 << 20)
