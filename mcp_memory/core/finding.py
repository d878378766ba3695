"""Listing and fetching memories."""

from collections.abc import Sequence
from typing import Unpack

import numpy as np

from mcp_memory.core.remarks import Remarks
from mcp_memory.core.use_cases import UseCases, page_bounds, paged, reads
from mcp_memory.records import (
    Entity,
    Json,
    Memory,
    MemoryPage,
    Page,
    ScopeIds,
    ScopeMatch,
)
from mcp_memory.store.lance.memories import ScopeSummary


class Finding(UseCases):
    @reads
    def get_all(
        self,
        *,
        filters: Json | None = None,
        scope_match: ScopeMatch | None = None,
        page: int = 1,
        page_size: int | None = 20,
        include_expired: bool = False,
        enable_graph: bool | None = None,
        **ids: Unpack[ScopeIds],
    ) -> MemoryPage:
        """One page of memories, newest first. `include_expired` shows retired ones too; `page_size=None` all."""
        start, end = page_bounds(page, page_size)
        selection = self._caller.select(ids, filters, scope_match)
        project = self._runtime.project()
        remarks = Remarks(selection, self.access, project, enable_graph)
        count = 0
        newest: list[tuple[int, int, Memory]] = []
        with self._runtime.index.matching(selection) as matches:
            for match in matches:
                partition = match.partition
                current = partition.everything() if include_expired else partition.listed(self._runtime.now())
                slots = np.flatnonzero(remarks.visible(match, current))
                count += len(slots)
                created, positions = partition.times("created_at"), partition.times("position")
                latest = slots[np.lexsort((positions[slots], created[slots]))[::-1][: min(end, len(slots))]]
                memories = map(partition.memory, latest.tolist())
                newest += zip(created[latest].tolist(), positions[latest].tolist(), memories, strict=True)
        newest.sort(key=lambda each: each[:2], reverse=True)
        results = tuple(each[2] for each in newest[start:end])
        relations = remarks.relations_around(results, self._runtime.embedder.embed_labels)
        return MemoryPage(
            results, count, page + 1 if end < count else None, remarks.hidden, relations, remarks.warnings
        )

    @reads
    def get(self, memory_id: str) -> Memory:
        """One memory with its history, even if it is expired or retired."""
        return self._row(memory_id).memory

    @reads
    def list_entities(self, *, page: int = 1, page_size: int | None = 100) -> Page[Entity]:
        """The users, agents, apps and runs that have memories, with how many, counting expired and retired ones."""
        groups: dict[str, dict[str, list[ScopeSummary]]] = {kind: {} for kind in ("user", "agent", "app", "run")}
        for summary in self._runtime.index.scopes():
            if self.access.fence.covers(summary.scope):
                for field, name in summary.scope.named().items():
                    groups[field.removesuffix("_id")].setdefault(name, []).append(summary)
        entities = [_entity(kind, name, named[name]) for kind, named in groups.items() for name in sorted(named)]
        return paged(entities, page, page_size)


def _entity(kind: str, name: str, summaries: Sequence[ScopeSummary]) -> Entity:
    _, counts, created, updated = zip(*summaries, strict=True)
    return Entity(kind, name, sum(counts), min(created), max(updated))
