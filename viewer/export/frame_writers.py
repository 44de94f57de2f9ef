"""Writes an animation's frames as numbered images in a directory, or as a video through ffmpeg."""

import shutil
import signal
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path

from viewer.core.arrays import Array
from viewer.core.atomic_files import replace_atomically
from viewer.core.errors import UsageError, ViewerError, prefix_errors
from viewer.export.image_files import write_png

type FrameWriter = Callable[[Array], None]

_VIDEO_OPTIONS = {".mp4": "-f mp4 -crf 18 -q:v 2 -movflags +faststart", ".webm": "-f webm -crf 24 -b:v 0"}
_UNSUPPORTED_SUFFIXES = (".avi", ".gif", ".mkv", ".mov", ".png")
# Players expect even dimensions, and assume that high-definition video is BT.709.
_COMPATIBILITY_OPTIONS = (
    "-vf pad=ceil(iw/2)*2:ceil(ih/2)*2,scale=out_color_matrix=bt709 -pix_fmt yuv420p -colorspace bt709"
)
FFMPEG_MISSING_MESSAGE = (
    "video needs ffmpeg, which is not on the PATH; install it, or save frames to a directory"
)


def find_ffmpeg() -> str | None:
    return shutil.which("ffmpeg")


def open_render_output(
    output: Path | None, frame_count: int, fps: float, is_animation: bool
) -> AbstractContextManager[FrameWriter | None]:
    """Return a context manager for the `render` command's frame writer, which is None without `output`."""
    if output and is_animation:
        return open_frame_writer(output, frame_count, fps)
    return nullcontext(partial(write_png, output) if output else None)


def open_frame_writer(output: Path, frame_count: int, fps: float) -> AbstractContextManager[FrameWriter]:
    """Return a context manager for a writer of `frame_count` frames, by the suffix of `output`."""
    suffix = "" if output.is_dir() else output.suffix.lower()
    if suffix in _VIDEO_OPTIONS:
        return _open_video_writer(output, fps)
    if suffix in _UNSUPPORTED_SUFFIXES:
        raise UsageError(f"output is {output}; expected a directory, an .mp4 or a .webm for an animation")
    digit_count = max(4, len(str(frame_count - 1)))
    paths = (output / f"frame_{index:0{digit_count}}.png" for index in range(frame_count))
    return nullcontext(lambda pixels: write_png(next(paths), pixels))


@contextmanager
def _open_video_writer(output: Path, fps: float) -> Iterator[FrameWriter]:
    from PIL import Image  # The late import keeps Pillow out of start-up.

    if not (program := find_ffmpeg()):
        raise ViewerError(f"{output}: {FFMPEG_MISSING_MESSAGE}")
    options = (
        f"-v error -y -f image2pipe -c:v ppm -framerate {fps} -i pipe:0 {_COMPATIBILITY_OPTIONS}".split()
    )
    options += _VIDEO_OPTIONS[output.suffix.lower()].split()
    with replace_atomically(output) as temporary_path, tempfile.TemporaryFile() as log, ExitStack() as stack:
        with prefix_errors(output):
            temporary_path.touch()
            # With the `file:` prefix, ffmpeg cannot parse the name as an option or a protocol.
            encoder = subprocess.Popen(
                [program, *options, f"file:{temporary_path}"], stdin=subprocess.PIPE, stdout=log, stderr=log
            )
        stack.callback(_kill_encoder, encoder)

        def create_error() -> ViewerError:
            exit_code = encoder.wait()
            exit_reason = (exit_code < 0 and signal.strsignal(-exit_code)) or "it stopped early"
            log.seek(0)
            log_lines = log.read().decode(errors="replace").strip().splitlines() or [exit_reason]
            return ViewerError(f"{output}: ffmpeg failed: {log_lines[0]}")

        def write_frame(pixels: Array) -> None:
            assert encoder.stdin
            frame = Image.fromarray(pixels)
            opaque_frame = Image.new("RGB", frame.size)
            opaque_frame.paste(frame, mask=frame)
            try:
                encoder.stdin.write(b"P6 %d %d 255\n" % frame.size + opaque_frame.tobytes())
            except OSError:
                raise create_error() from None

        yield write_frame
        encoder.communicate()
        if encoder.returncode:
            raise create_error()


def _kill_encoder(encoder: subprocess.Popen[bytes]) -> None:
    encoder.kill()
    encoder.wait()
    if encoder.stdin:
        with suppress(OSError):
            encoder.stdin.close()
