"""Provides the tileset of a scan or a large splat file: first a preview, then the full conversion."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path

from viewer.convert.conversion_cache import ConversionCacheEntry
from viewer.convert.scans import ScanOptions, convert_scans, preview_scan
from viewer.core.errors import ViewerError
from viewer.core.tasks import ProgressCallback, Task, TaskScheduler, TaskState, run_in_thread


@dataclass(frozen=True)
class ConversionKey:
    """Identifies a conversion. The key changes when the file, or any scan of the directory, changes."""

    path: Path
    file_stats: tuple[object, ...]
    """The name, size, `st_mtime_ns` and `st_ctime_ns` of each input file."""
    is_scan: bool
    crs: str | None
    up_axis: str | None

    def to_cache_key(self) -> str:
        """Return the key of the cache entry. Any change to this format invalidates users' caches."""
        return (
            f"Recipe(path={self.path!r}, stamp={self.file_stats!r}, is_scan={self.is_scan!r}, "
            f"crs={self.crs!r}, up_axis={self.up_axis!r})"
        )


class ConvertedSource:
    """Holds the cache entry of `key` open. The constructor writes a preview unless the entry is complete."""

    def __init__(self, key: ConversionKey) -> None:
        self.key = key
        self.task: Task[None] | None = None
        """The conversion that runs in the background, while it does."""
        self.failure_cause = ""
        """The reason why only the preview is available, or an empty string."""
        self._cache_entry = ConversionCacheEntry(key.to_cache_key())
        self._full_tileset_path = self._cache_entry.find_tileset()
        try:
            self._preview_path = None if self._full_tileset_path else self._create_preview()
        except BaseException:
            self._cache_entry.close()
            raise

    @property
    def tileset_path(self) -> Path:
        return self._full_tileset_path or self._preview_path or self.key.path

    @property
    def is_intact(self) -> bool:
        """Whether the tileset is still usable. The cache may be deleted or corrupted while it is in use."""
        if self._full_tileset_path:
            return bool(self._cache_entry.find_tileset())
        return self.tileset_path.exists()

    def run_conversion(self, on_progress: ProgressCallback) -> None:
        """Write the full tileset, unless it is cached, and block until that is done."""
        if self._full_tileset_path:
            return
        with self._cache_entry.stage_tileset() as output_directory:
            self._write_tileset(output_directory, on_progress)
        self._full_tileset_path = self._cache_entry.find_tileset()
        if not self._full_tileset_path:
            raise ViewerError(f"{self.key.path}: its conversion was removed from the cache")

    def start_conversion(self, scheduler: TaskScheduler) -> None:
        """Submit the conversion as a background task, unless it is complete or already running."""
        if not (self._full_tileset_path or self.task):
            self.failure_cause = ""
            steps = run_in_thread(self._run_background_conversion, joins_on_cancel=True)
            task = Task(f"Converting {self.key.path.name}", steps, True, self._record_outcome)
            self.task = scheduler.submit(task)
            task.run_for(0)

    def revert_to_preview(self, cause: str) -> None:
        self._full_tileset_path, self.failure_cause = None, cause

    def close(self) -> None:
        """Stop any running conversion without recording a failure, and release the cache entry."""
        failure_cause = self.failure_cause
        if self.task:
            self.task.cancel()
        self.failure_cause = failure_cause
        self._cache_entry.close()

    @property
    def _scan_options(self) -> ScanOptions:
        return ScanOptions(self.key.crs, geoid="prefer")

    def _create_preview(self) -> Path:
        """Write a preview and return its path. One that has every point is cached as the full tileset."""
        preview_directory = self._cache_entry.create_scratch_directory()
        if not self.key.is_scan:
            from viewer.convert.splats import SplatOptions, write_splat_preview

            write_splat_preview(self.key.path, preview_directory, SplatOptions(self.key.up_axis))
        elif preview_scan(self.key.path, preview_directory, self._scan_options):
            with self._cache_entry.stage_tileset() as output_directory:
                shutil.copytree(preview_directory, output_directory, dirs_exist_ok=True)
            self._full_tileset_path = self._cache_entry.find_tileset()
        return preview_directory / "tileset.json"

    def _write_tileset(self, output_directory: Path, on_progress: ProgressCallback) -> None:
        path = self.key.path
        if self.key.is_scan:
            convert_scans([path], output_directory, self._scan_options, on_progress)
            return
        from viewer.convert.splats import SplatOptions, convert_splats_in_subprocess

        options = SplatOptions(self.key.up_axis)
        warnings = convert_splats_in_subprocess([path], output_directory, options, on_progress)
        _record_warnings(
            output_directory / "tileset.json", [warning.removeprefix(f"{path}: ") for warning in warnings]
        )

    def _run_background_conversion(self, on_progress: ProgressCallback) -> None:
        try:
            self.run_conversion(on_progress)
        except ViewerError:
            raise
        except Exception as error:  # The preview stays usable, whatever made the conversion fail.
            raise ViewerError(str(error) or type(error).__name__) from error

    def _record_outcome(self, task: Task[None]) -> None:
        self.task = None
        if task.state == TaskState.FAILED:
            self.revert_to_preview(str(task.error).removeprefix(f"{self.key.path}: "))
        elif not self._full_tileset_path:
            self.revert_to_preview("its conversion was cancelled")


def _record_warnings(tileset_path: Path, warnings: list[str]) -> None:
    """Store `warnings` in `asset.extras`, as for a scan, so that they are also read from the cache."""
    if warnings:
        tileset = json.loads(tileset_path.read_bytes())
        tileset["asset"].setdefault("extras", {})["warnings"] = warnings
        tileset_path.write_text(json.dumps(tileset))
