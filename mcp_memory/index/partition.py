"""One user's memories in RAM: their vectors, BM25 postings, and columns for filters and ranking."""

from array import array
from collections import Counter
from collections.abc import Collection, Iterable
from datetime import UTC, datetime, tzinfo
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mcp_memory.index.conversations import Conversations, Links
from mcp_memory.index.vectors import Vectors, with_room
from mcp_memory.records import ID_FIELDS, Memory
from mcp_memory.rules import times
from mcp_memory.rules.filters import NO_TIME, Mask
from mcp_memory.rules.preferences.learning import is_preference
from mcp_memory.rules.repeats import wording
from mcp_memory.rules.search import changes, dates, words
from mcp_memory.rules.search.ranking import FEEDBACK_LIFT, Floats, Slots
from mcp_memory.store.lance.rows import Row

_NEVER = np.iinfo(np.int64).min
_CODED = (*ID_FIELDS, "speaker", "role", "workspace", "origin")
_COLUMNS: dict[str, type] = {
    **dict.fromkeys(("is_transcript", "is_retired", "announces_change"), np.bool_),
    **dict.fromkeys(("used", "is_preference", "has_relations", "is_turn", "is_question", "names_a_day"), np.bool_),
    **dict.fromkeys(_CODED, np.int32),
    **dict.fromkeys(("position", "created_at", "updated_at", "expiration_date"), np.int64),
    **dict.fromkeys(("listed_until", "findable_until", "text_hash"), np.int64),
    **dict.fromkeys(("length", "passages", "lift", "day", "first_day_named", "last_day_named"), np.float32),
}
# Measured sizes of the Python objects behind a row, a conversation, and a term that no other row has.
_ROW_BYTES = 900
_CONVERSATION_BYTES = 250
_TERM_BYTES = 330


class Partition:
    """Each memory has a slot, the same in every column. A write changes its own slot and nothing else."""

    def __init__(self, rows: Iterable[Row] = ()) -> None:
        self._columns: dict[str, NDArray[Any]] = {name: np.zeros(0, kind) for name, kind in _COLUMNS.items()}
        self._vectors = Vectors()
        self._neighbours: Slots = np.zeros((0, 4), np.intp)
        self._memories: dict[int, Memory] = {}
        self._conversations = Conversations(self._memories.__getitem__, partial(_order, self._columns))
        self._speakers: Counter[str] = Counter()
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
        lookups = _TERM_BYTES * len(self._postings) + _CONVERSATION_BYTES * len(self._conversations)
        return self._row_bytes + lookups + self._vectors.row_bytes * len(self._free)

    def put(self, row: Row) -> None:
        """Adds the row, or replaces the one with its id."""
        memory = row.memory
        self.remove([memory.id])
        slot = self._free.pop() if self._free else self._new_slot()
        self._slots[memory.id] = slot
        self._memories[slot] = memory
        self._vectors.put(slot, row.vectors)
        counts, length = words.term_counts(memory.memory)
        counts.update(set(words.tag_terms(memory.categories)))
        for term, count in counts.items():
            if (postings := self._postings.get(term)) is None:
                postings = self._postings[term] = (array("i"), array("f"))
            postings[0].append(slot)
            postings[1].append(count)
        for name, value in self._cells(row, length).items():
            self._columns[name][slot] = value
        self._neighbours[slot] = slot
        self._link(self._conversations.add(slot))
        if memory.speaker:
            self._speakers[memory.speaker] += 1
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
            self._columns["used"][slot] = self._columns["is_turn"][slot] = False
            self._neighbours[slot] = slot
            self._link(self._conversations.remove(slot))
            self._vectors.remove(slot)
            if speaker := self._memories[slot].speaker:
                self._speakers[speaker] -= 1
                if not self._speakers[speaker]:
                    del self._speakers[speaker]
            terms.update(words.tag_terms(self._memories[slot].categories))
            terms.update(words.term_counts(self._memories.pop(slot).memory)[0])
        self._free += slots
        for term in terms:
            holders, counts = self.postings(term)
            kept = self._columns["used"][holders]
            if kept.any():
                self._postings[term] = (
                    array("i", holders[kept].astype(np.intc).tobytes()),
                    array("f", counts[kept].tobytes()),
                )
            else:
                del self._postings[term]

    def memory(self, slot: int) -> Memory:
        return self._memories[slot]

    def text(self, slot: int) -> str:
        return self._memories[slot].memory

    def named_days(self, slots: Slots, zone: tzinfo = UTC) -> tuple[Floats, Floats]:
        """The first and last day, as ordinals, of the period that each memory speaks of. 0 if it names none."""
        days = np.zeros((2, len(slots)), np.float32)
        for at, memory in enumerate(map(self.memory, slots.tolist())):
            if named := dates.periods(memory.memory, memory.created_at.astimezone(zone).date()):
                days[:, at] = named[0].first.toordinal(), named[0].last.toordinal()
        return days[0], days[1]

    def terms_starting(self, prefix: str) -> set[str]:
        return {term for term in self._postings if term.startswith(prefix)}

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
        same: Mask = self._column("text_hash") == hash(wording(text))
        return same & self.flags("used")

    def id_in(self, field: str, values: frozenset[str | None]) -> Mask:
        codes = [self._codes[value] for value in values if value in self._codes]
        column = self._column(field)
        matched: Mask = column == codes[0] if len(codes) == 1 else np.isin(column, codes)
        return matched

    def codes(self, field: str) -> NDArray[np.int32]:
        """A number for each slot's value of an id, `speaker`, `role`, `workspace` or `origin`. 0 stands for none."""
        return self._column(field)

    def names(self, field: str, among: Mask) -> dict[str, int]:
        """The values of such a field among these memories, each with its code."""
        held = set(np.flatnonzero(np.bincount(self._column(field)[among])).tolist())
        return {name: code for name, code in self._codes.items() if name is not None and code in held}

    def successors(self, slots: Slots) -> Slots:
        """For each of the slots, that of the memory which replaced it. Where there is none, the slot itself."""
        found = [self._slots.get(self._memories[slot].superseded_by or "", slot) for slot in slots.tolist()]
        return np.array(found, np.intp)

    def flags(self, name: str) -> Mask:
        return self._column(name)

    def times(self, field: str) -> NDArray[np.int64]:
        return self._column(field)

    def floats(self, name: str) -> Floats:
        return self._column(name)

    def cosines(self, vector: Floats) -> Floats:
        """For each memory, that of its closest passage."""
        return self._vectors.cosines(vector, self._size)

    def vectors(self, slot: int) -> Floats:
        return self._vectors.of(slot)

    def first_vectors(self, slots: Slots) -> Floats:
        return self._vectors.first(slots)

    def said_by(self, speaker: str) -> Mask:
        return self.id_in("speaker", frozenset([speaker]))

    @property
    def speakers(self) -> Iterable[str]:
        return self._speakers.keys()

    @property
    def neighbours(self) -> Slots:
        return self._neighbours[: self._size]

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
        codes = (self._codes.setdefault(getattr(memory, field), len(self._codes)) for field in _CODED)
        day = memory.created_at.date()
        named = dates.periods(memory.memory, day)
        first_named, last_named, _ = named[0] if named else dates.Period(day, day)
        return {
            "used": True,
            "is_preference": is_preference(memory.metadata),
            "is_transcript": memory.is_transcript,
            "is_retired": memory.superseded_by is not None,
            "announces_change": changes.announces(memory.memory),
            "passages": len(row.vectors),
            "has_relations": bool(memory.relations),
            "is_question": words.is_question(memory.memory),
            "names_a_day": bool(named),
            **dict(zip(_CODED, codes, strict=True)),
            "position": row.position,
            "created_at": times.micros(memory.created_at),
            "updated_at": times.micros(memory.updated_at),
            "expiration_date": expiry,
            "listed_until": listed_until,
            "findable_until": _NEVER if memory.feedback == "VERY_NEGATIVE" else listed_until,
            "text_hash": hash(wording(memory.memory)),
            "length": length,
            "lift": FEEDBACK_LIFT.get(memory.feedback, 0.0),
            "day": day.toordinal(),
            "first_day_named": first_named.toordinal(),
            "last_day_named": last_named.toordinal(),
        }

    def _link(self, links: Links) -> None:
        for slot, neighbours in links:
            self._neighbours[slot] = neighbours
            self._columns["is_turn"][slot] = neighbours[1] != neighbours[2]

    def _new_slot(self) -> int:
        self._size += 1
        if self._size > len(self._neighbours):
            self._neighbours = with_room(self._neighbours, self._size)
            self._columns.update({name: with_room(column, self._size) for name, column in self._columns.items()})
        return self._size - 1


def _order(columns: dict[str, NDArray[Any]], slot: int) -> tuple[int, int]:
    return columns["created_at"].item(slot), columns["position"].item(slot)


def _size_of(row: Row) -> int:
    memory = row.memory
    extras = (memory.metadata, memory.history, memory.relations, memory.candidates)
    return _ROW_BYTES + row.vectors.nbytes + 2 * len(memory.memory) + sum(2 * len(str(each)) for each in extras if each)
