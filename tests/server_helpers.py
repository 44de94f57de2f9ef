"""Serves a tileset that requires credentials."""

from tests.transport.server import Server, respond_with


def create_protected_server(directory):
    """Return a server of the files in `directory` that responds with 403 unless the query is key=SECRET."""
    server = Server()
    for path in directory.iterdir():
        server.routes[f"/{path.name}"] = lambda handler, path=path: (
            respond_with(path.read_bytes())
            if handler.path.endswith("?key=SECRET")
            else respond_with(status=403)
        )(handler)
    return server
