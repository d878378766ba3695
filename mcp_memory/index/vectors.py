"""The vectors of a partition: one for each passage of each memory."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mcp_memory.rules.search.ranking import Floats, Slots


class Vectors:
    """A memory's first passage is in the row of its slot. Most have no other; the rest share a second matrix."""

    def __init__(self) -> None:
        self._first: Floats = np.zeros((0, 0), np.float32)
        self._further: Floats = np.zeros((0, 0), np.float32)
        self._owners: Slots = np.zeros(0, np.intp)
        self._rows: dict[int, list[int]] = {}
        self._count = 0

    @property
    def row_bytes(self) -> int:
        return self._first.itemsize * int(self._first.shape[1])

    def put(self, slot: int, vectors: Floats) -> None:
        """The slot must be empty."""
        if not self._first.size:
            self._first = self._further = np.zeros((0, vectors.shape[1]), np.float32)
        self._first = with_room(self._first, slot + 1)
        self._first[slot] = vectors[0]
        if len(vectors) > 1:
            start, self._count = self._count, self._count + len(vectors) - 1
            self._further, self._owners = with_room(self._further, self._count), with_room(self._owners, self._count)
            self._further[start : self._count], self._owners[start : self._count] = vectors[1:], slot
            self._rows[slot] = list(range(start, self._count))

    def remove(self, slot: int) -> None:
        """Fills each gap in the second matrix with its last row."""
        for row in sorted(self._rows.pop(slot, ()), reverse=True):
            self._count -= 1
            if row != self._count:
                self._further[row], self._owners[row] = self._further[self._count], self._owners[self._count]
                moved = self._rows[int(self._owners[row])]
                moved[moved.index(self._count)] = row

    def of(self, slot: int) -> Floats:
        first = self._first[slot : slot + 1]
        return np.vstack([first, self._further[self._rows[slot]]]) if slot in self._rows else first.copy()

    def first(self, slots: Slots) -> Floats:
        return self._first.take(slots, axis=0)

    def cosines(self, vector: Floats, size: int) -> Floats:
        """For each of the first `size` slots, that of its closest passage."""
        if not size:
            return np.zeros(0, np.float32)
        # Not `@`, which is slower here: its threads compete with the embedding model's.
        cosines: Floats = np.vecdot(self._first[:size], vector)
        if self._count:
            np.maximum.at(cosines, self._owners[: self._count], np.vecdot(self._further[: self._count], vector))
        return cosines


def with_room(values: NDArray[Any], rows: int) -> NDArray[Any]:
    """The array, or a larger copy if it has fewer rows. Spare rows take no memory until they are written."""
    if len(values) >= rows:
        return values
    larger = np.zeros((max(16, rows * 3 // 2), *values.shape[1:]), values.dtype)
    larger[: len(values)] = values
    return larger
