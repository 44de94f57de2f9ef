"""Creates OpenGL contexts: negotiates the version and, without a window, selects the device."""

import ctypes
import os
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import moderngl

from viewer.core.errors import UsageError, ViewerError
from viewer.gpu.device import Device

type Version = tuple[int, int]
type DeviceChoice = int | str | None
"""An index of `tileview devices`, a part of a device's name, or None for the default."""

# Compute shaders need 4.3, and macOS stops at 4.1.
_VERSIONS = ((4, 3), (4, 1), (3, 3))
_EGL_LIBRARY = "libEGL.so.1"
_INSTALL_HINTS = {
    "linux": "On Debian or Ubuntu: sudo apt-get install libegl1 libgl1 libgl1-mesa-dri. "
    "Elsewhere, install Mesa's EGL and GL packages or the graphics card's driver.",
    "win32": "Install the graphics card's driver or, without a card, Mesa3D for Windows.",
}


def negotiate_version[T](create: Callable[[Version], T]) -> T:
    """Return the result of `create` for the highest OpenGL version for which it does not raise.

    Mesa answers any request with its highest version, but NVIDIA returns exactly the requested one.
    """
    for version in _VERSIONS:
        try:
            return create(version)
        except Exception as error:  # glcontext raises plain Exception.
            last_error = error
    raise _create_context_error(last_error) from last_error


def create_headless_context(choice: DeviceChoice = None) -> moderngl.Context:
    """Return a context on the device that `choice` or TILEVIEW_DEVICE names, or else prefer hardware."""
    if not (choice := str(os.environ.get("TILEVIEW_DEVICE", "") if choice is None else choice)):
        return _create_preferred_context()
    names = []
    for index, ctx in _create_contexts():
        name = Device.from_context(ctx).name
        if index == int(choice) if choice.isdecimal() else choice.lower() in name.lower():
            return ctx
        names.append(f"{index} ({name})")
        ctx.release()
    raise UsageError(
        f"--device is {choice!r}; expected the index or a part of the name of {', '.join(names)}"
    )


def list_devices() -> dict[int, Device]:
    """Return the usable devices by index."""
    devices = {}
    for index, ctx in _create_contexts():
        devices[index] = Device.from_context(ctx)
        ctx.release()
    return devices


def _create_preferred_context() -> moderngl.Context:
    software_contexts = []
    for _, ctx in _create_contexts():
        if not Device.from_context(ctx).is_software:
            break
        software_contexts.append(ctx)
    else:
        ctx = software_contexts.pop(0)
    for unused_context in software_contexts:
        unused_context.release()
    return ctx


def _create_contexts() -> Iterator[tuple[int, moderngl.Context]]:
    """Yield the index and a new context of each usable device. Raise a ViewerError if there is none."""
    errors = []
    device_count = _count_egl_devices() if sys.platform == "linux" else 1
    for index in range(device_count):
        try:
            ctx = negotiate_version(partial(_create_context, index))
        except ViewerError as error:
            errors.append(error)
        else:
            yield index, ctx
    if len(errors) == device_count:
        raise errors[0] if errors else _create_context_error("EGL found no device")


def _create_context(device_index: int, version: Version) -> moderngl.Context:
    # Without the library names, glcontext runs ldconfig twice for each attempt.
    egl = {"backend": "egl", "device_index": device_index, "libegl": _EGL_LIBRARY, "libgl": "libGL.so.1"}
    options: dict[str, Any] = egl if sys.platform == "linux" else {}
    return moderngl.create_context(100 * version[0] + 10 * version[1], standalone=True, **options)


def _count_egl_devices() -> int:
    try:
        get_address = ctypes.CDLL(_EGL_LIBRARY).eglGetProcAddress
    except OSError as error:
        raise _create_context_error(error) from error
    get_address.restype = ctypes.CFUNCTYPE(ctypes.c_uint, ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)
    device_count = ctypes.c_int()
    if query_devices := get_address(b"eglQueryDevicesEXT"):
        query_devices(0, None, ctypes.byref(device_count))
    return device_count.value


def _create_context_error(cause: object) -> ViewerError:
    hint = _INSTALL_HINTS.get(sys.platform, "Update the system's graphics driver.")
    return ViewerError(f"OpenGL 3.3 or later is required, but creating a context failed ({cause}). {hint}")
