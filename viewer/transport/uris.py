"""Converts between user-supplied locations, absolute URIs, local paths and display names."""

import os
import re
from pathlib import Path
from urllib.parse import quote_from_bytes, unquote, urlsplit

ROOT_TILESET = "tileset.json"

# A scheme has at least two letters, so C://data is a path.
_URI = re.compile(r"[a-z][a-z0-9+.-]+://|data:[^,]*,|file:/", re.IGNORECASE)
_LOCAL_HOST = re.compile(r"//(localhost)?(?=/)")
_DEFAULT_PORTS = {"http": 80, "https": 443}


def to_tileset_uri(source: str | os.PathLike[str]) -> str:
    """Return the absolute URI of the path or URL `source`. A directory maps to its tileset.json."""
    text = os.fspath(source)
    if _URI.match(text):
        scheme, _, rest = text.partition(":")
        uri = f"{scheme.lower()}:{rest}"
        if not uri.startswith("file:"):
            return uri
        text = str(to_local_path(uri))
    candidate_paths = (text, text.replace("\\", "/"), text.partition("?")[0])
    text = next(filter(os.path.exists, candidate_paths), text)
    path = Path(os.path.abspath(text))  # noqa: PTH100 (resolve() would follow a symlink away from its tiles)
    return to_file_uri(path / ROOT_TILESET if path.is_dir() else path)


def to_source_uri(source: str | os.PathLike[str]) -> str:
    """Like `to_tileset_uri`, but a directory with no tileset.json maps to itself: it may contain scans."""
    uri = to_tileset_uri(source)
    is_implied = uri.endswith(f"/{ROOT_TILESET}") and not os.fspath(source).endswith(ROOT_TILESET)
    if is_implied and uri.startswith("file:") and not os.path.lexists(path := to_local_path(uri)):
        return to_file_uri(path.parent)
    return uri


def adds_credentials(location: str, saved_location: str) -> bool:
    """Return whether `location` is the URL `saved_location` with a query or userinfo added."""
    if not (get_origin(location) and get_origin(saved_location)):
        return False
    url, saved_url = to_tileset_uri(location), to_tileset_uri(saved_location)
    return bool(split_query(url)[1] or split_userinfo(url)[1]) and get_display_name(url) == saved_url


def is_http(uri: str) -> bool:
    return uri[:8].lower().startswith(("http://", "https://"))


def get_origin(uri: str) -> tuple[str, str, int] | None:
    """Return the scheme, host and port of `uri`, or None if it is not a valid HTTP(S) URL."""
    if not is_http(uri):
        return None
    try:
        parts = urlsplit(uri)
        port = _DEFAULT_PORTS[parts.scheme] if parts.port is None else parts.port
    except ValueError:
        return None
    return (parts.scheme, parts.hostname, port) if parts.hostname else None


def split_query(uri: str) -> tuple[str, str]:
    """Return the part of `uri` before the query, and the query. Any fragment is removed."""
    address, _, query = uri.partition("#")[0].partition("?")
    return address, query


def with_query(address: str, query: str) -> str:
    return f"{address}?{query}" if query else address


def split_userinfo(url: str) -> tuple[str, str]:
    """Return `url` without its user:password, and the user:password."""
    if get_origin(url) and (match := re.match(r"(\w+://)([^/?#]*)@(.*)", url, re.DOTALL)):
        return match[1] + match[3], match[2]
    return url, ""


def get_escaped_path(uri: str) -> str:
    """Return the percent-encoded path of the file `uri`. The path of a network share starts with //host."""
    path = split_query(uri)[0].removeprefix("file:")
    path = path[match.end() :] if (match := _LOCAL_HOST.match(path)) else path
    return re.sub(r"^/(?=[A-Za-z](:|%3[Aa]))", "", path) if os.name == "nt" else path


def to_local_path(uri: str) -> Path:
    return Path(unescape(get_escaped_path(uri)))


def to_file_uri(path: Path) -> str:
    """Return `path.as_uri()`. That method imports an HTTP client, which takes longer than reading a tile."""
    return path.as_uri() if os.name == "nt" else f"file://{quote_from_bytes(os.fsencode(path))}"


def unescape(text: str) -> str:
    return unquote(text, errors="surrogateescape")


def get_display_name(uri: str) -> str:
    """Return `uri` as a path, or as a URL without the query and userinfo, which may contain credentials."""
    if uri.startswith("data:"):
        return "embedded data"
    if uri.startswith("file:"):
        return str(to_local_path(uri))
    if get_origin(uri):
        return split_query(split_userinfo(uri)[0])[0]
    # A password with an unescaped / ? or hash sign makes a URL invalid, but must still be removed.
    return split_query(re.sub(r"//.*@", "//", uri, count=1, flags=re.DOTALL))[0]
