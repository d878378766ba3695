"""Which memories are turns of one conversation, and who is next to whom."""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from datetime import datetime

from mcp_memory.records import Memory, Scope
from mcp_memory.rules.preferences.learning import is_preference

Links = Iterator[tuple[int, tuple[int, int, int, int]]]
"""Slots, each with the two turns before it and the two after. For one that is missing, the slot itself."""


class Conversations:
    """Keeps each conversation's slots in `order`. A change returns the links of the turns that it touches."""

    def __init__(self, memory: Callable[[int], Memory], order: Callable[[int], tuple[int, int]]) -> None:
        self._memory = memory
        self._order = order
        self._slots: dict[tuple[Scope, datetime | None], list[int]] = {}

    def __len__(self) -> int:
        return len(self._slots)

    def add(self, slot: int) -> Links:
        if (key := _conversation(self._memory(slot))) is None:
            return iter(())
        slots = self._slots.setdefault(key, [])
        order = self._order(slot)
        at = len(slots) if slots and self._order(slots[-1]) < order else bisect_left(slots, order, key=self._order)
        slots.insert(at, slot)
        return self._links_near(slots, at)

    def remove(self, slot: int) -> Links:
        if (key := _conversation(self._memory(slot))) is None:
            return iter(())
        slots = self._slots[key]
        at = slots.index(slot, bisect_left(slots, self._order(slot), key=self._order))
        del slots[at]
        if not slots:
            del self._slots[key]
        return self._links_near(slots, at)

    def _links_near(self, slots: list[int], at: int) -> Links:
        start = max(at - 4, 0)
        window = slots[start : at + 5]
        joined = [False, False, *map(self._follows, window, window[1:]), False, False]
        for place in range(max(at - start - 2, 0), min(at - start + 3, len(window))):
            far_before, before, after, far_after = joined[place : place + 4]
            yield (
                window[place],
                (
                    window[place - 2 * (before and far_before)],
                    window[place - before],
                    window[place + after],
                    window[place + 2 * (after and far_after)],
                ),
            )

    def _follows(self, earlier: int, later: int) -> bool:
        """Without a run, one voice's messages in a row are more likely a list of facts than talk."""
        one, other = self._memory(earlier), self._memory(later)
        return one.scope.run_id is not None or one.role != other.role or one.speaker != other.speaker


def _conversation(memory: Memory) -> tuple[Scope, datetime | None] | None:
    """A run is one conversation. Without one, so are the messages of one call, which share their time."""
    if memory.role is None or is_preference(memory.metadata):
        return None
    return memory.scope, memory.created_at if memory.scope.run_id is None else None
