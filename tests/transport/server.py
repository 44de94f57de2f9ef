"""Runs a loopback HTTP server whose responses a test configures for each path."""

import threading
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote


@dataclass
class Request:
    path: str
    query: str
    headers: dict
    """The header names are in lower case."""
    client_port: int


def respond_with(body=b"", status=200, **headers):
    """Return a responder that sends `body`. In `headers`, cache_control stands for Cache-Control."""

    def respond(handler):
        handler.send_response(status)
        for name, value in ({"content_length": len(body)} | headers).items():
            handler.send_header(name.replace("_", "-"), str(value))
        handler.end_headers()
        handler.wfile.write(body)

    return respond


def redirect_to(location, status=302, **headers):
    return respond_with(status=status, location=location, **headers)


def respond_in_sequence(*responders):
    """Return a responder that uses each of `responders` once, and then repeats the last."""
    remaining = list(responders)
    return lambda handler: (remaining.pop(0) if len(remaining) > 1 else remaining[0])(handler)


def close_connection(handler):
    handler.close_connection = True


def send_truncated_body(handler):
    respond_with(b"half", content_length=100, cache_control="max-age=600")(handler)
    close_connection(handler)


def block_until_shutdown(handler):
    handler.server.shutdown_requested.wait()
    close_connection(handler)


def stream_forever(prefix, chunk, interval_seconds=0.0):
    """Return a responder that writes the raw bytes `prefix`, and then `chunk` until shutdown."""

    def respond(handler):
        handler.wfile.write(prefix)
        while not handler.server.shutdown_requested.wait(interval_seconds):
            handler.wfile.write(chunk)
        close_connection(handler)

    return respond


class Server(ThreadingHTTPServer):
    """`routes` maps a path to bytes or to a responder. Other paths are served from `directory`."""

    request_queue_size = 64

    def __init__(self, directory=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.directory = directory
        self.routes = {}
        self.requests = []
        self.request_received = threading.Event()
        self.shutdown_requested = threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.005], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown_requested.set()
        self.shutdown()
        self.server_close()

    def get_responder(self, path):
        responder = self.routes.get(path)
        if (
            responder is None
            and self.directory
            and (file := Path(self.directory, path.lstrip("/"))).is_file()
        ):
            responder = file.read_bytes()
        return (
            respond_with(responder) if isinstance(responder, bytes) else responder or respond_with(status=404)
        )


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        path, _, query = self.path.partition("?")
        headers = {name.lower(): value for name, value in self.headers.items()}
        self.server.requests.append(Request(unquote(path), query, headers, self.client_address[1]))
        self.server.request_received.set()
        self.server.get_responder(unquote(path))(self)

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def log_message(self, *_):
        pass
