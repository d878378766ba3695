"""Searching memories."""

from datetime import UTC, datetime
from functools import cache
from typing import Unpack

from mcp_memory.core.remarks import Remarks
from mcp_memory.core.use_cases import UseCases, reads
from mcp_memory.records import (
    Json,
    ScopeIds,
    ScopeMatch,
    SearchResult,
)
from mcp_memory.rules import inputs
from mcp_memory.rules.search import ranking, speakers, words
from mcp_memory.rules.search.ranking import Ranked

_BEFORE_ANY_EXPIRY = datetime.min.replace(tzinfo=UTC)


class Searching(UseCases):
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
        runtime = self._runtime
        inputs.text(query, "query")
        inputs.count(top_k, "top_k", inputs.MAX_TOP_K)
        least = inputs.number(threshold or 0, "threshold", 0, 1)
        selection = self._caller.select(ids, filters, scope_match)
        project = runtime.project()
        criteria = project.retrieval_criteria if use_criteria else ()
        depth = max(top_k, ranking.RERANK_DEPTH if rerank else 0, ranking.CRITERIA_DEPTH if criteria else 0)
        embed, legibility = cache(runtime.embedder.embed_query), runtime.embedder.legibility(query)
        asked = ranking.Query(query, runtime.now(), embed, keyword_search, legibility)
        remarks = Remarks(selection, self.access, project, enable_graph)

        # The text that the ranker will most likely ask for, embedded while other calls can still use the index.
        embed(speakers.named_in(query, runtime.index.known_speakers(selection), lambda _: False).rest)
        ranked: list[Ranked] = []
        with runtime.index.matching(selection) as matches:
            for match in matches:
                findable = match.partition.findable(_BEFORE_ANY_EXPIRY if include_expired else asked.now)
                if (visible := remarks.visible(match, findable)).any():
                    ranked = ranking.best_first(ranked + ranking.rank(match.partition, visible, asked, depth))[:depth]
        if criteria:
            vectors = runtime.embedder.embed_labels([f"{each.name}: {each.description}" for each in criteria])
            ranked = ranking.with_criteria(ranked, vectors, [each.weight for each in criteria])
        if rerank and ranked:
            ranked = ranked[: max(top_k, ranking.RERANK_DEPTH)]
            passages = [self._best_passage(each, asked) for each in ranked]
            ranked = ranking.with_reranker(ranked, runtime.reranker.logits(query, passages))
        hits = tuple(hit for each in ranked[:top_k] if (hit := each.hit(explain=explain)).score >= least)
        relations = remarks.relations_around([hit.memory for hit in hits], self._runtime.embedder.embed_labels)
        return SearchResult(hits, remarks.hidden, relations, remarks.warnings)

    def _best_passage(self, ranked: Ranked, query: ranking.Query) -> str:
        passages = words.texts_to_embed(ranked.memory.memory, ranked.memory.speaker)
        if len(passages) == 1:
            return passages[0]
        return passages[int((ranked.vectors @ query.embed(query.text)).argmax())]
