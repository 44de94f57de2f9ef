"""Sizes the tile cache for a device."""

from dataclasses import dataclass

from viewer.document.values import GPU_MEMORY
from viewer.gpu import raw
from viewer.gpu.gpu import Gpu
from viewer.gpu.page_store import compute_page_capacity, get_max_store_megabytes

_MIN_DEFAULT_MEGABYTES, _MAX_DEFAULT_MEGABYTES, _DEFAULT_STEP_MEGABYTES = 1024, 8192, 256
# Render targets and other programs need memory too, and meshes add to the last, partly filled segment.
_FREE_MEMORY_FRACTION = 0.4
# By extension, the parameter whose first value is the free video memory in KB.
_FREE_MEMORY_PARAMETERS = {"GL_NVX_gpu_memory_info": 0x9049, "GL_ATI_meminfo": 0x87FC}


@dataclass(frozen=True)
class CacheBudget:
    """The field defaults apply until there is a device."""

    default_megabytes: float = _MIN_DEFAULT_MEGABYTES
    max_megabytes: float = GPU_MEMORY.high

    @classmethod
    def from_gpu(cls, gpu: Gpu) -> CacheBudget:
        """The context of `gpu` must be current."""
        step_count = _FREE_MEMORY_FRACTION * _query_free_megabytes(gpu) // _DEFAULT_STEP_MEGABYTES
        megabytes = max(step_count * _DEFAULT_STEP_MEGABYTES, _MIN_DEFAULT_MEGABYTES)
        return cls(min(megabytes, _MAX_DEFAULT_MEGABYTES), get_max_store_megabytes(gpu))

    def resolve_megabytes(self, gpu_memory: float | None) -> float:
        """Return the size of the cache for a value of the setting `gpu_memory`."""
        return min(gpu_memory or self.default_megabytes, self.max_megabytes)

    def resolve_page_capacity(self, gpu_memory: float | None) -> int:
        return compute_page_capacity(self.resolve_megabytes(gpu_memory))


def _query_free_megabytes(gpu: Gpu) -> float:
    """Return the free memory of a graphics card, or 0 if the driver reports none."""
    if not gpu.device.is_software:
        for extension, parameter in _FREE_MEMORY_PARAMETERS.items():
            if extension in gpu.ctx.extensions:
                return raw.get_integer(parameter) / 1024
    return 0
