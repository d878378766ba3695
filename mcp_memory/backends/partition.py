"""One user's memories in RAM: a matrix of vectors, BM25 postings, and columns for filters and ranking."""

from array import array
from collections.abc import Collection, Iterable
from datetime import UTC, datetime
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mcp_memory.backends.rows import Row
from mcp_memory.records import ID_FIELDS, Memory
from mcp_memory.rules import times, words
from mcp_memory.rules.filters import NO_TIME, Mask
from mcp_memory.rules.preferences import is_preference
from mcp_memory.rules.ranking import FEEDBACK_LIFT, Floats, Slots

_NEVER = np.iinfo(np.int64).min
_COLUMNS: dict[str, type] = {
    "used": np.bool_,
    "is_preference": np.bool_,
    "has_relations": np.bool_,
    **dict.fromkeys(ID_FIELDS, np.int32),
    **dict.fromkeys(("position", "created_at", "updated_at", "expiration_date"), np.int64),
    **dict.fromkeys(("listed_until", "findable_until", "text_hash"), np.int64),
    **dict.fromkeys(("length", "lift"), np.float32),
}
# Measured sizes of the Python objects behind a row, and behind a term that no other row has.
_ROW_BYTES = 900
_TERM_BYTES = 330


class Partition:
    """Each memory has a slot, the same in every column. A write changes its own slot and nothing else."""

    def __init__(self, rows: Iterable[Row] = ()) -> None:
        self._columns: dict[str, NDArray[Any]] = {name: np.zeros(0, kind) for name, kind in _COLUMNS.items()}
        self._matrix: Floats = np.zeros((0, 0), np.float32)
        self._more_vectors: dict[int, Floats] = {}
        self._memories: dict[int, Memory] = {}
        self._slots: dict[str, int] = {}
        self._free: list[int] = []
        self._size = 0
        self._codes: dict[str | None, int] = {None: 0}
        self._postings: dict[str, tuple[array[int], array[float]]] = {}
        self._total_length = 0.0
        self._row_bytes = 0
        for row in rows:
            self.put(row)

    def __len__(self) -> int:
        return len(self._slots)

    @property
    def ids(self) -> Collection[str]:
        return self._slots.keys()

    @property
    def nbytes(self) -> int:
        return self._row_bytes + _TERM_BYTES * len(self._postings)

    def put(self, row: Row) -> None:
        """Adds the row, or replaces the one with its id."""
        memory = row.memory
        self.remove([memory.id])
        slot = self._free.pop() if self._free else self._new_slot(row.vectors.shape[1])
        self._slots[memory.id] = slot
        self._memories[slot] = memory
        self._matrix[slot] = row.vectors[0]
        if len(row.vectors) > 1:
            self._more_vectors[slot] = row.vectors[1:].copy()
        counts, length = words.term_counts(memory.memory)
        for term, count in counts.items():
            if (postings := self._postings.get(term)) is None:
                postings = self._postings[term] = (array("i"), array("f"))
            postings[0].append(slot)
            postings[1].append(count)
        for name, value in self._cells(row, length).items():
            self._columns[name][slot] = value
        self._total_length += length
        self._row_bytes += _size_of(row)

    def remove(self, ids: Iterable[str]) -> None:
        slots = [self._slots.pop(each) for each in ids if each in self._slots]
        if not slots:
            return
        terms: set[str] = set()
        for slot in slots:
            self._row_bytes -= _size_of(self.row(slot))
            self._total_length -= float(self._columns["length"][slot])
            self._columns["used"][slot] = False
            self._more_vectors.pop(slot, None)
            terms.update(words.term_counts(self._memories.pop(slot).memory)[0])
        self._free += slots
        for term in terms:
            holders, counts = self.postings(term)
            kept = self._columns["used"][holders]
            if kept.any():
                self._postings[term] = (
                    array("i", np.int32(holders[kept]).tobytes()),
                    array("f", counts[kept].tobytes()),
                )
            else:
                del self._postings[term]

    def memory(self, slot: int) -> Memory:
        return self._memories[slot]

    def memories(self, among: Mask) -> list[Memory]:
        return [self._memories[slot] for slot in np.flatnonzero(among).tolist()]

    def row(self, slot: int) -> Row:
        return Row(self._memories[slot], self.vectors(slot), int(self._columns["position"][slot]))

    def rows(self, among: Mask) -> list[Row]:
        return [self.row(slot) for slot in np.flatnonzero(among).tolist()]

    def everything(self) -> Mask:
        return self.flags("used")

    def listed(self, now: datetime) -> Mask:
        """Neither expired nor retired."""
        return self.flags("used") & (self.times("listed_until") >= times.micros(now.astimezone(UTC).date()))

    def findable(self, now: datetime) -> Mask:
        return self.flags("used") & (self.times("findable_until") >= times.micros(now.astimezone(UTC).date()))

    def with_text(self, text: str) -> Mask:
        """The memories that may have this text; a hash can collide."""
        same: Mask = self._column("text_hash") == hash(text)
        return same & self.flags("used")

    def id_in(self, field: str, values: frozenset[str | None]) -> Mask:
        codes = [self._codes[value] for value in values if value in self._codes]
        column = self._column(field)
        matched: Mask = column == codes[0] if len(codes) == 1 else np.isin(column, codes)
        return matched

    def flags(self, name: str) -> Mask:
        return self._column(name)

    def times(self, field: str) -> NDArray[np.int64]:
        return self._column(field)

    def floats(self, name: str) -> Floats:
        return self._column(name)

    def cosines(self, vector: Floats) -> Floats:
        """For each memory, that of its closest passage."""
        if not self._size:
            return np.zeros(0, np.float32)
        cosines: Floats = self._matrix[: self._size] @ vector
        for slot, more in self._more_vectors.items():
            cosines[slot] = max(cosines[slot], (more @ vector).max())
        return cosines

    def vectors(self, slot: int) -> Floats:
        first = self._matrix[slot : slot + 1]
        return np.vstack([first, self._more_vectors[slot]]) if slot in self._more_vectors else first.copy()

    def postings(self, term: str) -> tuple[Slots, Floats]:
        slots, counts = self._postings.get(term, ((), ()))
        return np.array(slots, np.intp), np.array(counts, np.float32)

    @property
    def mean_length(self) -> float:
        return max(self._total_length / max(len(self), 1), 1e-6)

    def _column(self, name: str) -> NDArray[Any]:
        return self._columns[name][: self._size]

    def _cells(self, row: Row, length: float) -> dict[str, object]:
        memory = row.memory
        expiry = NO_TIME if memory.expiration_date is None else times.micros(memory.expiration_date)
        listed_until = expiry if memory.superseded_by is None else _NEVER
        codes = (self._codes.setdefault(value, len(self._codes)) for value in memory.scope)
        return {
            "used": True,
            "is_preference": is_preference(memory.metadata),
            "has_relations": bool(memory.relations),
            **dict(zip(ID_FIELDS, codes, strict=True)),
            "position": row.position,
            "created_at": times.micros(memory.created_at),
            "updated_at": times.micros(memory.updated_at),
            "expiration_date": expiry,
            "listed_until": listed_until,
            "findable_until": _NEVER if memory.feedback == "VERY_NEGATIVE" else listed_until,
            "text_hash": hash(memory.memory),
            "length": length,
            "lift": FEEDBACK_LIFT.get(memory.feedback, 0.0),
        }

    def _new_slot(self, width: int) -> int:
        if self._size == len(self._matrix):
            capacity = max(16, self._size * 3 // 2)
            self._matrix = _grown(self._matrix.reshape(self._size, width), capacity)
            self._columns = {name: _grown(column, capacity) for name, column in self._columns.items()}
        self._size += 1
        return self._size - 1


def _grown(values: NDArray[Any], capacity: int) -> NDArray[Any]:
    larger = np.zeros((capacity, *values.shape[1:]), values.dtype)
    larger[: len(values)] = values
    return larger


def _size_of(row: Row) -> int:
    memory = row.memory
    extras = (memory.metadata, memory.history, memory.relations, memory.candidates)
    return _ROW_BYTES + row.vectors.nbytes + 2 * len(memory.memory) + sum(2 * len(str(each)) for each in extras if each)
