"""Collects the non-fatal problems that readers find in a file, separately for each thread."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field


@dataclass(frozen=True, order=True)
class Failure:
    """A tile or resource that could not be loaded, with its display name and the error message."""

    tile: str
    cause: str


@dataclass
class Diagnostics:
    """The problems and extensions that were recorded inside one `collect_diagnostics` block."""

    is_strict: bool = False
    """If true, readers also run the validation checks that are expensive."""
    violations: dict[str, str] = field(default_factory=dict)
    """Maps a code to the first message about a specification violation that the reader tolerated."""
    extensions: set[str] = field(default_factory=set)
    failures: list[Failure] = field(default_factory=list)
    """Resources, such as textures, that failed to load. The rest of the tile is drawn without them."""


_active_diagnostics: ContextVar[Diagnostics | None] = ContextVar("diagnostics", default=None)


@contextmanager
def collect_diagnostics(strict: bool = False) -> Iterator[Diagnostics]:
    """Yield a `Diagnostics` that receives everything recorded on this thread inside the block."""
    token = _active_diagnostics.set(diagnostics := Diagnostics(strict))
    try:
        yield diagnostics
    finally:
        _active_diagnostics.reset(token)


def is_strict() -> bool:
    """Return whether the active `Diagnostics` requests the expensive validation checks."""
    return bool((diagnostics := _active_diagnostics.get()) and diagnostics.is_strict)


def record_violation(code: str, detail: str) -> None:
    """Record a tolerated specification violation. `code` is stable, and is listed in docs/check.md."""
    if diagnostics := _active_diagnostics.get():
        diagnostics.violations.setdefault(code, detail)


def record_extensions(*extensions: str) -> None:
    """Record that the file uses `extensions`."""
    if diagnostics := _active_diagnostics.get():
        diagnostics.extensions.update(extensions)


def record_failure(name: str, cause: str) -> None:
    """Record that the resource `name` failed to load, and that the tile is decoded without it."""
    if diagnostics := _active_diagnostics.get():
        diagnostics.failures.append(Failure(name, cause))
