"""Detects the sources that must be converted before they can be opened, and owns their conversions."""

import os
import re
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

from viewer.core import limits
from viewer.core.atomic_files import exit_on_termination_signals
from viewer.core.errors import prefix_errors
from viewer.core.tasks import TaskScheduler, TaskSteps, run_in_thread
from viewer.transport import uris

if TYPE_CHECKING:
    from viewer.layers.converted_source import ConversionKey, ConvertedSource

# Matches JSON and the binary tile formats, which identifies most sources without importing the converters.
_TILESET_SIGNATURE = re.compile(rb"(\xef\xbb\xbf)?\s*\{|pnts|b3dm|i3dm|cmpt")
# A file with more splats takes seconds to open, and renders too slowly without levels of detail.
_MAX_UNCONVERTED_SPLATS = 1_000_000


class ConvertedSourcePool:
    """Shares one reference-counted `ConvertedSource` among the users of each `ConversionKey`.

    With a `preview_scheduler`, a source is returned as soon as it has a preview, and its conversion continues
    as a background task there. Without one, `acquire_source` includes the whole conversion.
    """

    def __init__(self, preview_scheduler: TaskScheduler | None = None) -> None:
        self._preview_scheduler = preview_scheduler
        self._reference_counts: Counter[ConvertedSource] = Counter()

    def acquire_source(
        self, location: str, crs: str | None, up_axis: str | None
    ) -> TaskSteps[ConvertedSource | None]:
        """Return the converted source for `location`, or None if `location` is opened directly."""
        if not (key := self._create_key(location, crs, up_axis)):
            return None
        from viewer.layers.converted_source import ConvertedSource

        for source in self._reference_counts:
            if source.key == key and source.is_intact:
                self._reference_counts[source] += 1
                return source
        source = yield from run_in_thread(lambda _: ConvertedSource(key), discard=ConvertedSource.close)
        self._reference_counts[source] = 1
        try:
            if self._preview_scheduler:
                source.start_conversion(self._preview_scheduler)
            else:
                with exit_on_termination_signals():
                    yield from run_in_thread(source.run_conversion, joins_on_cancel=True)
        except BaseException:
            self.release_source(source)
            raise
        return source

    def release_source(self, source: ConvertedSource | None) -> None:
        if source:
            self._reference_counts[source] -= 1
            if not self._reference_counts[source]:
                del self._reference_counts[source]
                source.close()

    def _create_key(self, location: str, crs: str | None, up_axis: str | None) -> ConversionKey | None:
        if not (uri := uris.to_source_uri(location)).startswith("file:"):
            return None
        is_directory = os.path.isdir(path := uris.to_local_path(uri))  # noqa: PTH112 (is_dir() may raise)
        if not (is_directory or may_need_conversion(path)):
            return None
        from viewer.convert.splat_headers import read_splat_count
        from viewer.formats.scans.detection import is_scan, is_scan_candidate, list_directory_files
        from viewer.layers.converted_source import ConversionKey

        files = list_directory_files(path) if is_directory else [path]
        with prefix_errors(path):
            has_scan = any(map(is_scan, files))
            # Saving a view or an image in the directory must not change the key.
            stats = {file.name: file.stat() for file in files if not is_directory or is_scan_candidate(file)}
        if not has_scan:
            if is_directory:
                return None
            max_splats = _MAX_UNCONVERTED_SPLATS if self._preview_scheduler else limits.MAX_TILE_SPLATS
            is_too_large = stats[path.name].st_size > limits.MAX_FILE_BYTES
            if read_splat_count(path) <= (0 if is_too_large else max_splats):
                return None
        file_stats = tuple(
            (name, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for name, stat in stats.items()
        )
        return ConversionKey(
            path, file_stats, has_scan, crs if has_scan else None, None if has_scan else up_axis
        )


def may_need_conversion(path: Path) -> bool:
    """Return whether `path` is a file that is neither JSON nor a tile. Opening it reports any I/O error."""
    try:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            return not _TILESET_SIGNATURE.match(file.read(64))
    except OSError, ValueError:
        return False
