"""Searching, listing and fetching memories."""

from collections.abc import Sequence
from datetime import UTC, datetime
from functools import cache
from typing import Unpack

import numpy as np

from mcp_memory.core.part import Part, page_bounds, paged, reads
from mcp_memory.index.cache import Match
from mcp_memory.records import (
    Entity,
    Json,
    Memory,
    MemoryPage,
    Page,
    ProjectSettings,
    Relation,
    ScopeIds,
    ScopeMatch,
    SearchResult,
)
from mcp_memory.rules import inputs
from mcp_memory.rules.filters import Mask
from mcp_memory.rules.scopes import Selection
from mcp_memory.rules.search import graph, ranking, speakers, words
from mcp_memory.rules.search.ranking import Ranked
from mcp_memory.store.lance.memories import ScopeSummary

_BEFORE_ANY_EXPIRY = datetime.min.replace(tzinfo=UTC)


class _Notes:
    """What a search or a list reports beside its results, gathered from each partition."""

    def __init__(self, selection: Selection, part: Part, *, with_graph: bool) -> None:
        self.hidden = 0
        self.relations: list[Relation] | None = [] if with_graph else None
        self._unseen_keys = set(selection.bare_keys)
        self._fence = part.access.fence

    def visible(self, match: Match, current: Mask) -> Mask:
        partition = match.partition
        visible = match.selected & current
        self.hidden += int(np.count_nonzero(match.hidden & current))
        if self.relations is not None:
            related = partition.memories(visible & partition.flags("has_relations"))
            self.relations += [relation for memory in related for relation in memory.relations]
        for memory in partition.memories(partition.everything()) if self._unseen_keys else ():
            if memory.metadata and self._fence.covers(memory.scope):
                self._unseen_keys.difference_update(memory.metadata)
        return visible

    @property
    def warnings(self) -> tuple[str, ...]:
        return tuple(
            f"{key!r:.60} is not a field, so it was read as a metadata key, and no memory has it. Check the spelling."
            for key in sorted(self._unseen_keys)[:5]
        )


class Finding(Part):
    @reads
    def search(
        self,
        query: str,
        *,
        filters: Json | None = None,
        scope_match: ScopeMatch | None = None,
        top_k: int = 10,
        threshold: float | None = None,
        keyword_search: bool = True,
        rerank: bool = False,
        explain: bool = False,
        use_criteria: bool = True,
        enable_graph: bool | None = None,
        include_expired: bool = False,
        **ids: Unpack[ScopeIds],
    ) -> SearchResult:
        """The `top_k` best memories that pass the filters and score at least `threshold` (0 to 1)."""
        space = self._space
        inputs.text(query, "query")
        inputs.count(top_k, "top_k", inputs.MAX_TOP_K)
        least = inputs.number(threshold or 0, "threshold", 0, 1)
        selection = self._caller.select(ids, filters, scope_match)
        project = space.project()
        criteria = project.retrieval_criteria if use_criteria else ()
        depth = max(top_k, ranking.RERANK_DEPTH if rerank else 0, ranking.CRITERIA_DEPTH if criteria else 0)
        embed, legibility = cache(space.embedder.embed_query), space.embedder.legibility(query)
        asked = ranking.Query(query, space.now(), embed, keyword_search, legibility)
        notes = self._notes(selection, project, enable_graph)

        # The text that the ranker will most likely ask for, embedded while other calls can still use the index.
        embed(speakers.named_in(query, space.index.known_speakers(selection), lambda _: False).rest)
        ranked: list[Ranked] = []
        with space.index.matching(selection) as matches:
            for match in matches:
                findable = match.partition.findable(_BEFORE_ANY_EXPIRY if include_expired else asked.now)
                if (visible := notes.visible(match, findable)).any():
                    ranked = ranking.best_first(ranked + ranking.rank(match.partition, visible, asked, depth))[:depth]
        if criteria:
            vectors = space.embedder.embed_labels([f"{each.name}: {each.description}" for each in criteria])
            ranked = ranking.with_criteria(ranked, vectors, [each.weight for each in criteria])
        if rerank and ranked:
            ranked = ranked[: max(top_k, ranking.RERANK_DEPTH)]
            passages = [self._best_passage(each, asked) for each in ranked]
            ranked = ranking.with_reranker(ranked, space.reranker.logits(query, passages))
        hits = tuple(hit for each in ranked[:top_k] if (hit := each.hit(explain=explain)).score >= least)
        relations = self._relations([hit.memory for hit in hits], notes, project)
        return SearchResult(hits, notes.hidden, relations, notes.warnings)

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
        project = self._space.project()
        notes = self._notes(selection, project, enable_graph)
        count = 0
        newest: list[tuple[int, int, Memory]] = []
        with self._space.index.matching(selection) as matches:
            for match in matches:
                partition = match.partition
                current = partition.everything() if include_expired else partition.listed(self._space.now())
                slots = np.flatnonzero(notes.visible(match, current))
                count += len(slots)
                created, positions = partition.times("created_at"), partition.times("position")
                latest = slots[np.lexsort((positions[slots], created[slots]))[::-1][: min(end, len(slots))]]
                memories = map(partition.memory, latest.tolist())
                newest += zip(created[latest].tolist(), positions[latest].tolist(), memories, strict=True)
        newest.sort(key=lambda each: each[:2], reverse=True)
        results = tuple(each[2] for each in newest[start:end])
        relations = self._relations(results, notes, project)
        return MemoryPage(results, count, page + 1 if end < count else None, notes.hidden, relations, notes.warnings)

    @reads
    def get(self, memory_id: str) -> Memory:
        """One memory with its history, even if it is expired or retired."""
        return self._row(memory_id).memory

    @reads
    def list_entities(self, *, page: int = 1, page_size: int | None = 100) -> Page[Entity]:
        """The users, agents, apps and runs that have memories, with how many, counting expired and retired ones."""
        groups: dict[str, dict[str, list[ScopeSummary]]] = {kind: {} for kind in ("user", "agent", "app", "run")}
        for summary in self._space.index.scopes():
            if self.access.fence.covers(summary.scope):
                for field, name in summary.scope.named().items():
                    groups[field.removesuffix("_id")].setdefault(name, []).append(summary)
        entities = [_entity(kind, name, named[name]) for kind, named in groups.items() for name in sorted(named)]
        return paged(entities, page, page_size)

    def _notes(self, selection: Selection, project: ProjectSettings, enable_graph: bool | None) -> _Notes:
        return _Notes(selection, self, with_graph=project.enable_graph if enable_graph is None else enable_graph)

    def _relations(
        self, memories: Sequence[Memory], notes: _Notes, project: ProjectSettings
    ) -> tuple[Relation, ...] | None:
        if notes.relations is None:
            return None
        own = [relation for memory in memories for relation in memory.relations]
        embed = self._space.embedder.embed_labels
        return tuple(graph.neighbourhood(own, notes.relations, project.graph_threshold, embed))

    def _best_passage(self, ranked: Ranked, query: ranking.Query) -> str:
        passages = words.texts_to_embed(ranked.memory.memory, ranked.memory.speaker)
        if len(passages) == 1:
            return passages[0]
        return passages[int((ranked.vectors @ query.embed(query.text)).argmax())]


def _entity(kind: str, name: str, summaries: Sequence[ScopeSummary]) -> Entity:
    _, counts, created, updated = zip(*summaries, strict=True)
    return Entity(kind, name, sum(counts), min(created), max(updated))
