"""Serves files on loopback from a subprocess, with a delay before each response and no cache headers."""

import multiprocessing
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

type FileReader = Callable[[str], bytes]
"""Returns the bytes of the file that has a given name."""


def read_file_in_directory(directory: Path, name: str) -> bytes:
    """Raise `ValueError` if `name` resolves to a path outside `directory`."""
    return (directory / (directory / name).resolve().relative_to(directory.resolve())).read_bytes()


@contextmanager
def serve_files(read_file: FileReader, latency_ms: float = 0) -> Iterator[str]:
    """Run a server that delays each response by `latency_ms`, and yield its base URL."""
    context = multiprocessing.get_context("spawn")
    parent_connection, child_connection = context.Pipe()
    server = context.Process(target=_run_server, args=(read_file, latency_ms, child_connection), daemon=True)
    server.start()
    try:
        yield f"http://127.0.0.1:{parent_connection.recv()}"
    finally:
        server.terminate()


def _run_server(read_file: FileReader, latency_ms: float, connection: Connection) -> None:
    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_GET(self) -> None:
            time.sleep(latency_ms / 1000)
            body = read_file(self.path[1:])
            self.send_response_only(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    class Server(ThreadingHTTPServer):
        request_queue_size = 128

        def handle_error(self, request: Any, client_address: Any) -> None:
            if not isinstance(sys.exception(), ConnectionError):  # A viewer disconnects when it closes.
                super().handle_error(request, client_address)

    with Server(("127.0.0.1", 0), Handler) as server:
        connection.send(server.server_port)
        server.serve_forever()
