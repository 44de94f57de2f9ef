"""Allocates and frees ranges of an array's rows."""

from bisect import bisect


class RangeAllocator:
    """A first-fit allocator, which keeps the allocated rows near the start."""

    def __init__(self) -> None:
        self.end = 0
        """No row at or past this index was ever allocated."""
        self._free_ranges: list[tuple[int, int]] = []

    def allocate_range(self, count: int) -> slice:
        for index, (start, stop) in enumerate(self._free_ranges):
            if stop - start >= count or stop == self.end:
                self._free_ranges[index : index + 1] = [(start + count, stop)] * (stop - start > count)
                break
        else:
            start = self.end
        self.end = max(self.end, start + count)
        return slice(start, start + count)

    def free_range(self, rows: slice) -> None:
        start, stop = rows.start, rows.stop
        if start == stop:
            return
        merge_start = merge_stop = bisect(self._free_ranges, (start, stop))
        if merge_start and self._free_ranges[merge_start - 1][1] == start:
            merge_start -= 1
            start = self._free_ranges[merge_start][0]
        if merge_stop < len(self._free_ranges) and self._free_ranges[merge_stop][0] == stop:
            stop = self._free_ranges[merge_stop][1]
            merge_stop += 1
        self._free_ranges[merge_start:merge_stop] = [(start, stop)]
