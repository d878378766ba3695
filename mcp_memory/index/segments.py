"""A partition's rows in runs that never change, so that adding one copies little."""

from bisect import bisect_right
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from mcp_memory.index.postings import Postings
from mcp_memory.index.vectors import Vectors
from mcp_memory.records import Memory
from mcp_memory.rules.filters import Mask
from mcp_memory.rules.search.corpus import Floats, Slots
from mcp_memory.store.lance import columnar
from mcp_memory.store.lance.snapshot import Arrow

# These bound the time and the passing memory that any one step takes.
_BATCH_ROWS = 4096
_MERGED_BYTES = 16 * 2**20
# Copying fewer rows than this takes less time than a further segment adds to a search.
_FEWEST_ROWS = 128
# Measured: the Arrow and numpy objects of a segment, apart from their data.
_OBJECT_BYTES = 24_000
_NO_SLOTS, _NO_COUNTS = np.zeros(0, np.intp), np.zeros(0, np.float32)


class Segment:
    """Some rows: their stored columns, their vectors and, once a search needs them, their terms."""

    def __init__(self, records: Arrow, vectors: Vectors, postings: Postings | None = None) -> None:
        self.records = records
        self.vectors = vectors
        self._postings = postings
        self._make_record: columnar.RecordMaker | None = None
        self._bytes: int = _OBJECT_BYTES + records.get_total_buffer_size() + vectors.nbytes

    def __len__(self) -> int:
        return len(self.records)

    @property
    def nbytes(self) -> int:
        return self._bytes + (self._postings.nbytes if self._postings else 0)

    @property
    def postings(self) -> Postings:
        if self._postings is None:
            self._postings = Postings.of(self.records["memory"], self.records["categories"], self.vectors.passages)
        return self._postings

    def memory(self, at: int) -> Memory:
        if self._make_record is None:
            self._make_record = columnar.RecordMaker(self.records)
        return self._make_record(at)

    def followed_by(self, later: "Segment") -> "Segment":
        return Segment(
            pa.concat_batches([self.records, later.records]),
            self.vectors.followed_by(later.vectors),
            self._postings and self._postings.followed_by(later.postings),
        )

    def only(self, kept: Mask) -> "Segment":
        return Segment(self.records.filter(kept), self.vectors.only(kept))


class Segments:
    """Rows are numbered through all segments, and that number is a row's slot. Merging does not change it."""

    def __init__(self) -> None:
        self.size = 0
        self._segments: list[Segment] = []
        self._starts: list[int] = []

    def __iter__(self) -> Iterator[tuple[slice, Segment]]:
        """Each segment after its slots."""
        return self.since(0)

    def since(self, slot: int) -> Iterator[tuple[slice, Segment]]:
        """The same, from the segment that holds the slot."""
        first = max(bisect_right(self._starts, slot) - 1, 0)
        for start, segment in zip(self._starts[first:], self._segments[first:], strict=True):
            yield slice(start, start + len(segment)), segment

    def locate(self, slot: int) -> tuple[Segment, int]:
        at = bisect_right(self._starts, slot) - 1
        return self._segments[at], slot - self._starts[at]

    def stored(self, name: str, among: Mask) -> Iterator[tuple[Slots, Arrow]]:
        """A stored column's values for these slots, in pieces, each after its slots."""
        for at, segment in self:
            if len(chosen := among[at].nonzero()[0]):
                values = segment.records[name]
                yield chosen + at.start, values if len(chosen) == len(values) else values.take(chosen)

    def cosines(self, vector: Floats) -> Floats:
        query = Vectors.rounded(vector[None], np.ones(1, np.intp))
        cosines = np.empty(self.size, np.float32)
        for at, segment in self:
            cosines[at] = segment.vectors.cosines(query)
        return cosines

    def first_vectors(self, slots: Slots) -> Floats:
        if len(self._segments) == 1:
            return self._segments[0].vectors.first(slots)
        order = slots.argsort()
        ordered = slots[order]
        pieces: list[Floats] = []
        for at, segment in self:
            start, stop = ordered.searchsorted((at.start, at.stop))
            if start < stop or not pieces:
                pieces.append(segment.vectors.first(ordered[start:stop] - at.start))
        return np.concatenate(pieces)[order.argsort()]

    def postings(self, term: str) -> tuple[Slots, Floats]:
        holders: list[NDArray[Any]] = [_NO_SLOTS]
        counts: list[NDArray[Any]] = [_NO_COUNTS]
        for start, segment in zip(self._starts, self._segments, strict=True):
            postings = segment.postings
            if place := postings.place_of(term):
                holders.append(postings.holders[place] + start)
                counts.append(postings.counts[place])
        return (np.concatenate(holders), np.concatenate(counts)) if len(holders) > 1 else (_NO_SLOTS, _NO_COUNTS)

    def only(self, kept: Mask) -> "Segments":
        """Those rows, with new slots."""
        fewer = Segments()
        for at, segment in self:
            if kept[at].any():
                fewer.append(segment if kept[at].all() else segment.only(kept[at]))
        return fewer

    def extend(self, table: Arrow) -> None:
        """Copies the rows, so that the table can be freed."""
        for batch in table.to_batches(_BATCH_ROWS):
            if len(batch):
                records = pa.concat_batches([columnar.without_vectors(batch)])
                self.append(Segment(records, Vectors.rounded(*columnar.vectors_in(batch))))

    def append(self, segment: Segment) -> None:
        """Merges it with those before it that are not much larger, so few are small and a row is copied few times."""
        start = self.size
        self.size += len(segment)
        while self._segments and _worth_merging(self._segments[-1], segment):
            segment = self._segments[-1].followed_by(segment)
            start = self._starts.pop()
            self._segments.pop()
        self._segments.append(segment)
        self._starts.append(start)


def _worth_merging(earlier: Segment, later: Segment) -> bool:
    return len(earlier) < max(2 * len(later), _FEWEST_ROWS) and earlier.nbytes + later.nbytes <= _MERGED_BYTES
