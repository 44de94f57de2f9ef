"""Resolves the URI references in a file, and tolerates common encoding errors in them."""

import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice, product
from urllib.parse import quote, unquote_plus, urljoin

from viewer.core import diagnostics
from viewer.core.errors import DataError
from viewer.transport import uris

# Braces are not escaped, since the URI templates of implicit tilesets contain them.
_NEEDS_ESCAPING = re.compile(r'[\x00-\x20"#<>^`|]|%(?![0-9A-Fa-f]{2})')
_EXTENSION = re.compile(r"\.\w+$")
_DRIVE = re.compile(r"[A-Za-z]:/")
_SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+:")
# A relative path without dot segments or characters to escape. Nearly every reference is one.
_PLAIN_PATH = re.compile(r"[\w+~-][\w+.~-]*+(?:/[\w+~-][\w+.~-]*+)*+")
_MAX_PATH_VARIANTS = 256


def normalize_reference(reference: str) -> str:
    """Return `reference` as a valid URI reference without a fragment, and record any violations."""
    if _PLAIN_PATH.fullmatch(reference):
        return reference
    path, _, query = reference.partition("?")
    display_path = uris.get_display_name(path) if "//" in path else path
    if "\\" in path:
        diagnostics.record_violation("uri-backslashes", f"{display_path} has backslashes instead of slashes")
        path = path.replace("\\", "/")
    name, separator, fragment = path.rpartition("#")
    # A tileset does not use fragments, so # is part of the name unless it follows a complete file name.
    if separator and _EXTENSION.search(name) and not _EXTENSION.search(fragment):
        path, query = name, ""
    escaped = _NEEDS_ESCAPING.sub(lambda match: quote(match[0]), path)
    if escaped != path:
        diagnostics.record_violation(
            "uri-not-escaped", f"{display_path} has characters that need percent-encoding"
        )
    if _DRIVE.match(escaped):
        escaped = f"file:///{escaped}"
    elif scheme := _SCHEME.match(escaped):
        escaped = scheme[0].lower() + escaped[scheme.end() :]
    return uris.with_query(escaped, query.partition("#")[0])


def resolve_reference(base: str, reference: str) -> str:
    """Return the absolute URI of the normalized `reference`. A remote `base` cannot refer to a local file."""
    if base.startswith("data:") and not uris.is_http(reference):
        raise DataError("embedded data cannot refer to files")
    try:
        is_plain = _PLAIN_PATH.fullmatch(path := reference.removeprefix("./"))
        target = _get_directory_uri(str(base)) + path if is_plain else urljoin(base, reference)
    except ValueError:
        raise DataError("contains a reference that is not a valid URI") from None
    if uris.is_http(base) and not uris.is_http(target):
        raise DataError("a remote file cannot refer to local files, or to anything but http(s)")
    return target


def inherit_query(url: str, parent: str) -> str:
    """Add the parameters of `parent` that `url` lacks, if both have the same origin."""
    inherited = uris.split_query(parent)[1]
    if not inherited or not uris.get_origin(url) or uris.get_origin(url) != uris.get_origin(parent):
        return url
    address, query = uris.split_query(url)
    # Parameters are copied verbatim, because encoding them again would invalidate signatures.
    own_parameters = query.split("&") if query else []
    own_names = get_parameter_names(url)
    added = [
        parameter
        for parameter in inherited.split("&")
        if parameter and _get_parameter_name(parameter) not in own_names
    ]
    return uris.with_query(address, "&".join(own_parameters + added))


def get_parameter_names(url: str) -> set[str]:
    return {_get_parameter_name(parameter) for parameter in uris.split_query(url)[1].split("&") if parameter}


def iter_path_variants(escaped_path: str) -> Iterator[str]:
    """Yield the decodings and Unicode forms that `escaped_path` may be stored as, the correct one first."""
    yield uris.unescape(escaped_path)
    segment_variants = [_get_segment_variants(segment) for segment in escaped_path.split("/")]
    yield from map("/".join, islice(product(*segment_variants), 1, _MAX_PATH_VARIANTS))


def record_path_violation(escaped_path: str, actual_path: str) -> None:
    """Record a violation if `actual_path` is not the correct decoding of `escaped_path`."""
    expected_path = uris.unescape(escaped_path)
    if actual_path == expected_path:
        return
    if unicodedata.normalize("NFC", actual_path) == unicodedata.normalize("NFC", expected_path):
        diagnostics.record_violation(
            "uri-unicode-form", f"{actual_path} has a different Unicode normalization form in the reference"
        )
    else:
        diagnostics.record_violation(
            "uri-not-escaped", f"{actual_path} has a % that the reference should encode as %25"
        )


@lru_cache(maxsize=64)
def _get_directory_uri(base: str) -> str:
    return urljoin(base, "name").removesuffix("name")


def _get_segment_variants(segment: str) -> list[str]:
    names = (uris.unescape(segment), segment)
    recomposed = [unicodedata.normalize(form, name) for name in names for form in ("NFC", "NFD")]
    return list(dict.fromkeys([*names, *recomposed]))


def _get_parameter_name(parameter: str) -> str:
    return unquote_plus(parameter.partition("=")[0])
