"""A store seen from above: its figures, and the relations that its memories hold."""

from collections import Counter
from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import Unpack

import numpy as np

from mcp_memory.core.use_cases import UseCases, paged, reads
from mcp_memory.records import ID_FIELDS, Json, Link, Memory, Page, ScopeIds, ScopeMatch, Stats
from mcp_memory.rules import inputs
from mcp_memory.rules.filter_syntax import WILDCARD
from mcp_memory.rules.scopes import Selection


def of_everyone(filters: Json | None = None) -> Json:
    """The filters, widened so that naming no user means any. It mentions every id, so none is implied or null."""
    anyone = {"OR": [{field: WILDCARD} for field in ID_FIELDS]}
    return {"AND": [anyone, filters]} if filters else anyone


class Insights(UseCases):
    @reads
    def stats(
        self,
        *,
        filters: Json | None = None,
        scope_match: ScopeMatch | None = None,
        everyone: bool = False,
        **ids: Unpack[ScopeIds],
    ) -> Stats:
        """Counts what `get_all` lists for the same arguments. With `everyone`, an id that is not named can be any."""
        now, settings = self._runtime.now(), self._runtime.settings
        expired = retired = preferences = 0
        categories: Counter[str] = Counter()
        days: Counter[date] = Counter()
        with self._runtime.index.matching(self._selection(ids, filters, scope_match, everyone)) as matches:
            for partition, selected, _ in matches:
                current = selected & partition.listed(now)
                preferences += int(np.count_nonzero(current & partition.flags("is_preference")))
                for memory in partition.memories(current):
                    categories.update(memory.categories)
                    days[memory.created_at.date()] += 1
                for memory in partition.memories(selected & ~current):
                    retired += memory.superseded_by is not None
                    expired += memory.superseded_by is None
        return Stats(
            memories=days.total(),
            expired=expired,
            retired=retired,
            preferences=preferences,
            by_category=dict(sorted(categories.items(), key=lambda each: (-each[1], each[0]))),
            by_day=dict(sorted(days.items())),
            disk_bytes=None if self.access.bound or settings.uri else _size_of(settings.dir),
        )

    @reads
    def list_relations(
        self,
        name: str | None = None,
        *,
        filters: Json | None = None,
        scope_match: ScopeMatch | None = None,
        everyone: bool = False,
        page: int = 1,
        page_size: int = 100,
        **ids: Unpack[ScopeIds],
    ) -> Page[Link]:
        """The relations of the memories that search can find, newest first. `name` is part of a source or target."""
        wanted = _folded(inputs.optional_text(name, "name"))
        related: list[Memory] = []
        with self._runtime.index.matching(self._selection(ids, filters, scope_match, everyone)) as matches:
            for partition, selected, _ in matches:
                findable = selected & partition.findable(self._runtime.now())
                related += partition.memories(findable & partition.flags("has_relations"))
        links = [
            Link(relation, memory.id, memory.scope)
            for memory in sorted(related, key=lambda each: (each.created_at, each.id), reverse=True)
            for relation in memory.relations
            if wanted in _folded(relation.source) or wanted in _folded(relation.target)
        ]
        return paged(links, page, page_size)

    def _selection(self, ids: Json, filters: Json | None, scope_match: ScopeMatch | None, everyone: bool) -> Selection:
        return self._caller.select(ids, of_everyone(filters) if everyone else filters, scope_match)


def _folded(name: str) -> str:
    return name.casefold().replace("_", " ").strip()


def _size_of(folder: Path) -> int:
    size = 0
    for path in folder.rglob("*"):
        with suppress(FileNotFoundError):  # A compaction has just removed it, so it takes no room.
            size += path.stat().st_size if path.is_file() else 0
    return size
