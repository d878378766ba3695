"""The vectors of a segment, at one byte a number: one vector for each passage of each memory."""

from dataclasses import dataclass

import numpy as np
import simsimd
from numpy.typing import NDArray

from mcp_memory.rules.filters import Mask
from mcp_memory.rules.search.corpus import Floats, Slots

# So many stay in the processor's cache from one step to the next.
_ROUNDED_AT_ONCE = 512


@dataclass(frozen=True, slots=True, eq=False)
class Vectors:
    """Rounding moves a cosine by about 0.0005. A rounded vector rounds to itself, so nothing drifts."""

    numbers: NDArray[np.int8]
    scales: Floats
    """What brings each vector back to a length of 1."""
    starts: Slots
    """Where each memory's passages begin, and where the last one's end."""

    @classmethod
    def rounded(cls, vectors: Floats, passages: Slots) -> "Vectors":
        numbers, scales = np.empty(vectors.shape, np.int8), np.empty(len(vectors), np.float32)
        for start in range(0, len(vectors), _ROUNDED_AT_ONCE):
            rows = slice(start, start + _ROUNDED_AT_ONCE)
            numbers[rows], scales[rows] = _rounded(vectors[rows])
        return cls(numbers, scales, _starts(passages))

    def followed_by(self, later: "Vectors") -> "Vectors":
        return Vectors(
            np.concatenate([self.numbers, later.numbers]),
            np.concatenate([self.scales, later.scales]),
            np.concatenate([self.starts[:-1], later.starts + self.starts[-1]]),
        )

    def only(self, kept: Mask) -> "Vectors":
        rows = kept.repeat(self.passages)
        return Vectors(self.numbers[rows], self.scales[rows], _starts(self.passages[kept]))

    @property
    def nbytes(self) -> int:
        return self.numbers.nbytes + self.scales.nbytes + self.starts.nbytes

    @property
    def passages(self) -> Slots:
        return self.starts[1:] - self.starts[:-1]

    def of(self, memory: int) -> Floats:
        rows = slice(self.starts[memory], self.starts[memory + 1])
        restored: Floats = self.numbers[rows] * self.scales[rows, None]
        return restored

    def first(self, memories: Slots) -> Floats:
        rows = self.starts[memories]
        restored: Floats = self.numbers[rows] * self.scales[rows, None]
        return restored

    def cosines(self, query: "Vectors") -> Floats:
        """For each memory, that of its closest passage with the query's one vector."""
        # Not with `out`: each such call loses a reference to None, and Python 3.11 aborts when they run out.
        products = simsimd.cdist(query.numbers, self.numbers, "dot", out_dtype="float32")
        cosines: Floats = np.asarray(products)[0] * self.scales
        if len(cosines) >= len(self.starts):
            cosines = np.maximum.reduceat(cosines, self.starts[:-1])
        cosines *= query.scales[0]
        return cosines


def _rounded(vectors: Floats) -> tuple[Floats, Floats]:
    stretched = np.abs(vectors)
    np.multiply(vectors, 127 / np.maximum(stretched.max(axis=1, keepdims=True), 1e-9), out=stretched)
    np.rint(stretched, out=stretched)
    return stretched, 1 / np.sqrt(np.maximum(np.vecdot(stretched, stretched), 1))


def _starts(passages: Slots) -> Slots:
    starts = np.zeros(len(passages) + 1, np.intp)
    np.add.accumulate(passages, out=starts[1:])
    return starts
