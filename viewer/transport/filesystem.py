"""Finds the local file that a file URI identifies."""

import os
import re
import stat
from pathlib import Path

from viewer.core import diagnostics
from viewer.core.errors import DataError
from viewer.transport import references, uris

_UNC_HOST = re.compile(r"[/\\]{2,}([^/\\]*)")


def find_file(uri: str) -> Path | None:
    """Return the regular file that `uri` identifies under any of its path variants, or None."""
    escaped_path = uris.get_escaped_path(uri)
    for name in references.iter_path_variants(escaped_path):
        try:
            status = (path := Path(name)).stat()
        except FileNotFoundError, NotADirectoryError, ValueError:
            continue
        # Reading a device or a pipe might never end.
        if not stat.S_ISREG(mode := status.st_mode):
            raise DataError("a directory, not a file" if stat.S_ISDIR(mode) else "not a regular file")
        references.record_path_violation(escaped_path, name)
        return path
    return None


def find_ancestor_file(uri: str) -> Path | None:
    """Return the file, such as an archive, that the path of `uri` treats as a directory, or None."""
    return next(filter(os.path.isfile, uris.to_local_path(uri).parents), None)


def get_unc_host(uri: str) -> str:
    """Return the host of the network share in the file `uri`, or an empty string for a local path."""
    match = _UNC_HOST.match(uris.unescape(uris.get_escaped_path(uri)))
    return match[1].lower() if match else ""


def resolve_root_relative(base: str, reference: str) -> str | None:
    """Resolve a `reference` such as /a/b against the nearest ancestor of `base` that contains it."""
    escaped_path = uris.split_query(reference)[0]
    for directory in uris.to_local_path(base).parents:
        for name in references.iter_path_variants(escaped_path):
            path = directory / name.lstrip("/\\")
            if path.is_relative_to(directory) and os.path.isfile(path):  # noqa: PTH113 (never raises)
                if directory != directory.parent:
                    diagnostics.record_violation(
                        "uri-root-relative", f"{name} works only if {directory} is a server's root"
                    )
                return uris.to_file_uri(path)
    return None
