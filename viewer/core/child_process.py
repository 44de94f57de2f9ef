"""Runs a function in a child Python process that, like its workers, never outlives the parent.

The child reads a pickled job from stdin, and treats EOF on stdin as the death of the parent.
It writes progress and the result to stdout as lines of JSON.
"""

import json
import multiprocessing
import os
import pickle
import pkgutil
import queue
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from viewer.core import errors
from viewer.core.tasks import ProgressCallback

_POLL_INTERVAL_SECONDS = 0.1
_MESSAGE_PREFIX = "tileview-child "
# A hidden console is Windows' equivalent of a new session: Ctrl-C reaches only the parent.
_CREATION_FLAGS = getattr(subprocess, "CREATE_NO_WINDOW", 0)


class CrashError(errors.ViewerError):
    """The child process exited without a result."""


def run_in_child_process(
    function: str, arguments: tuple[Any, ...], cleanup_directory: Path | None, on_progress: ProgressCallback
) -> Any:
    """Call `function`, given as "module:name", with `arguments` and a progress callback.

    Return its result, which must be serializable as JSON. `on_progress` is called about ten times a second,
    and cancels the job by raising. The child deletes `cleanup_directory` if this process dies.
    """
    # Windows cannot remove a directory that is still the working directory of an exiting worker.
    with tempfile.TemporaryDirectory(prefix="tileview-", ignore_cleanup_errors=True) as temp_directory:
        environment = {
            "PYTHONPATH": os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path),
            "TMPDIR": temp_directory,
            "OPENBLAS_NUM_THREADS": "1",
        }
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],  # -P: the working directory may contain a queue.py.
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=os.environ | environment,
            start_new_session=True,
            creationflags=_CREATION_FLAGS,
        )
        assert process.stdin and process.stdout
        lines: queue.SimpleQueue[str] = queue.SimpleQueue()
        reader = threading.Thread(target=_enqueue_lines, args=(process.stdout, lines), daemon=True)
        try:
            reader.start()
            with suppress(OSError):  # The child has exited, and its output gives the cause.
                job = pickle.dumps((function, arguments))
                pickle.dump((Path(temp_directory), cleanup_directory, job), process.stdin)
                process.stdin.flush()
            return _wait_for_result(process, lines, on_progress)
        finally:
            if sys.platform == "win32":
                process.kill()
            else:
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            # Workers share the pipe, so EOF means that no process can still write files.
            reader.join()
            with suppress(OSError):
                process.stdin.close()


def _enqueue_lines(pipe: IO[bytes], lines: queue.SimpleQueue[str]) -> None:
    with pipe:
        for line in pipe:
            lines.put(line.decode(errors="replace"))


def _wait_for_result(
    process: subprocess.Popen[bytes], lines: queue.SimpleQueue[str], on_progress: ProgressCallback
) -> Any:
    progress: list[Any] = ["Starting", 0, 1]
    last_output = ""
    while True:
        on_progress(*progress)
        has_exited = process.poll() is not None
        for line in _receive_lines(lines):
            output, prefix, message = line.partition(_MESSAGE_PREFIX)
            last_output = output.strip() or last_output
            match json.loads(message) if prefix else None:
                case ["progress", *reported_progress]:
                    progress = reported_progress
                case ["done", result]:
                    return result
                case ["failed", type_name, text, trace]:
                    error = OSError(0, text) if type_name == "OSError" else getattr(errors, type_name)(text)
                    error.add_note(trace)
                    raise error
        if has_exited:
            raise CrashError(f"the conversion {describe_exit(process.returncode)}. {last_output}".strip())


def _receive_lines(lines: queue.SimpleQueue[str]) -> Iterator[str]:
    """Yield each line as it arrives, for one poll interval and until `lines` is empty."""
    deadline = time.monotonic() + _POLL_INTERVAL_SECONDS
    with suppress(queue.Empty):
        while True:
            yield lines.get(timeout=max(deadline - time.monotonic(), 0))


def describe_exit(exit_code: int | None) -> str:
    if exit_code == -9:
        return "was killed by SIGKILL, possibly because the system is out of memory"
    return f"exited with code {exit_code}"


def get_cpu_count() -> int:
    return os.process_cpu_count() or 1


def _send_message(*message: Any) -> None:
    with suppress(OSError):  # The parent has died, which the main thread handles.
        sys.stdout.write(f"{_MESSAGE_PREFIX}{json.dumps(message)}\n")
        sys.stdout.flush()


def _run_job(job: bytes) -> None:
    try:
        function, arguments = pickle.loads(job)
        target = pkgutil.resolve_name(function)
        _send_message("done", target(*arguments, lambda *progress: _send_message("progress", *progress)))
    except BaseException as error:
        known_types = (errors.UsageError, errors.DataError, errors.ViewerError, OSError)
        type_name = next((known.__name__ for known in known_types if isinstance(error, known)), None)
        text = getattr(error, "strerror", None) or str(error)
        if not type_name:
            type_name, text = "ViewerError", f"the conversion failed with {type(error).__name__}: {text}"
        _send_message("failed", type_name, text, traceback.format_exc())


def _main() -> None:
    # On Windows, a blocking read of descriptor 0 would prevent other threads from loading libraries.
    parent_pipe = os.fdopen(os.dup(0), "rb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    temp_directory, cleanup_directory, job = pickle.load(parent_pipe)
    os.chdir(temp_directory)
    threading.Thread(target=_run_job, args=(job,), daemon=True).start()
    parent_pipe.read()
    for worker in multiprocessing.active_children():
        worker.kill()
    os.chdir(temp_directory.parent)
    # The job's thread keeps creating files until its directory is gone, so the removal is repeated.
    for directory in (cleanup_directory or temp_directory, temp_directory) * 10:
        shutil.rmtree(directory, ignore_errors=True)
    os._exit(1)


if __name__ == "__main__":
    _main()
