"""Tests the proxy environment variables against loopback servers."""

import os
import socket
import struct

import pytest

from tests.transport.helpers import read_root
from tests.transport.server import Server
from viewer.core.errors import DataError


class SocksServer(Server):
    """Accepts a SOCKS 5 handshake for an IPv4 address, then serves the tunneled requests itself."""

    def __init__(self):
        super().__init__()
        self.destinations = []

    def finish_request(self, request, client_address):
        _, method_count = request.recv(2, socket.MSG_WAITALL)
        request.recv(method_count, socket.MSG_WAITALL)
        request.sendall(b"\x05\x00")
        address, port = struct.unpack("!4x4sH", request.recv(10, socket.MSG_WAITALL))
        self.destinations.append(f"http://{socket.inet_ntoa(address)}:{port}")
        request.sendall(b"\x05\x00\x00\x01" + bytes(6))
        super().finish_request(request, client_address)


@pytest.fixture
def proxy(monkeypatch, server):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    with SocksServer() as started_server:
        started_server.routes["/a.json"], server.routes["/a.json"] = b"proxied", b"direct"
        yield started_server


@pytest.mark.parametrize("scheme", ["socks5", "socks5h", "socks"])
def test_requests_go_through_a_socks_proxy(server, proxy, monkeypatch, scheme):
    monkeypatch.setenv("ALL_PROXY", proxy.url.replace("http", scheme))
    assert read_root(f"{server.url}/a.json").data == b"proxied"
    assert proxy.destinations == [server.url]


@pytest.mark.parametrize("scheme", ["socks5", "socks", "socks4"])
@pytest.mark.parametrize("no_proxy", ["127.0.0.1", "localhost,127.0.0.0/8"])
def test_no_proxy_hosts_bypass_any_proxy(server, proxy, monkeypatch, scheme, no_proxy):
    monkeypatch.setenv("ALL_PROXY", proxy.url.replace("http", scheme))
    monkeypatch.setenv("NO_PROXY", no_proxy)
    assert read_root(f"{server.url}/a.json").data == b"direct"


def test_an_unsupported_proxy_is_an_error_and_is_not_bypassed(server, proxy, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", proxy.url.replace("http://", "socks4://me:secret@"))
    with pytest.raises(DataError, match=r"ALL_PROXY .* socks5") as caught:
        read_root(f"{server.url}/a.json")
    assert server.requests == [] and "secret" not in str(caught.value)
