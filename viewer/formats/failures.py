"""Isolates the failure of one part of a file, so that the other parts are still read."""

from contextlib import AbstractContextManager

from viewer.core import diagnostics
from viewer.core.errors import DataError


class LimitError(DataError):
    """A size limit is exceeded. It fails the whole file, because reading on would allocate more memory."""


class FailureCollector:
    """Collects the parts of one file that could not be read, grouped by cause."""

    def __init__(self) -> None:
        self._part_names_by_cause: dict[str, list[str]] = {}

    def __bool__(self) -> bool:
        return bool(self._part_names_by_cause)

    def isolate(self, part_name: str) -> AbstractContextManager[None, bool]:
        """Record a `DataError` that the block raises as a failure of `part_name`, and suppress it."""
        return _IsolatedPart(self, part_name)

    def record(self, part_name: str, error: DataError) -> None:
        self._part_names_by_cause.setdefault(str(error), []).append(part_name)

    def format_messages(self) -> list[str]:
        return [
            f"{names[0]}{f' and {len(names) - 1:,} more are' if names[1:] else ' is'} skipped: {cause}"
            for cause, names in self._part_names_by_cause.items()
        ]

    def report(self, file_name: str, has_content: bool = True) -> None:
        """Record the failures as diagnostics of `file_name`. Without `has_content`, raise the last cause."""
        if self and not has_content:
            raise DataError(next(reversed(self._part_names_by_cause)))
        for message in self.format_messages():
            diagnostics.record_failure(file_name, message)


class _IsolatedPart:
    """A generator-based context manager is several times slower, which shows in small tiles."""

    def __init__(self, collector: FailureCollector, part_name: str) -> None:
        self._collector, self._part_name = collector, part_name

    def __enter__(self) -> None:
        pass

    def __exit__(self, error_type: object, error: BaseException | None, traceback: object) -> bool:
        if not isinstance(error, DataError) or isinstance(error, LimitError):
            return False
        self._collector.record(self._part_name, error)
        return True
