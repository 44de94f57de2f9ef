"""Adjusts the C library's memory allocator to the decoders' temporary arrays."""

_THRESHOLD_BYTES = 16 << 20


def retain_freed_memory() -> None:
    """Make glibc reuse freed arrays, instead of unmapping them and faulting their pages in for each tile.

    It raises its thresholds to the size of the largest block that was freed (see mallopt(3)), so this frees
    a large block without touching it. Other allocators are unaffected.
    """
    bytes(_THRESHOLD_BYTES)
