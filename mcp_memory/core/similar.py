"""The stored memories that a new one may outdate."""

from collections.abc import Collection, Sequence

from mcp_memory.core.runtime import Runtime
from mcp_memory.records import Hit
from mcp_memory.rules import scopes
from mcp_memory.rules.scopes import Caller
from mcp_memory.rules.search import ranking
from mcp_memory.store.lance.rows import Row

MOST_SIMILAR = 3
_LEAST_SIMILARITY = 0.3  # "I live in Tartu" and "I now live in Ghent" have 0.38; unrelated facts stay under 0.25.
_DRAFTS_COMPARED = 4


def similar_to(runtime: Runtime, caller: Caller, drafts: Sequence[Row], superseded: Collection[str]) -> list[Hit]:
    """Closest first, before the drafts are stored. The caller leaves out repeats and cuts to `MOST_SIMILAR`."""
    hits = [hit for draft in drafts[-_DRAFTS_COMPARED:] for hit in _near(runtime, caller, draft, len(superseded))]
    hits.sort(key=lambda hit: hit.score, reverse=True)
    return list({hit.memory.id: hit for hit in hits if hit.memory.id not in superseded}.values())


def _near(runtime: Runtime, caller: Caller, draft: Row, spare: int) -> list[Hit]:
    """The closest memories that a search with the draft's ids would find."""
    scope = draft.memory.scope
    whole_user = caller.default_match == "broad" and scope.user_id is not None
    selection = scopes.of_user(scope.user_id, caller.access) if whole_user else scopes.exactly(scope)
    with runtime.index.matching(selection) as matches:
        partition, selected, _ = next(matches)
        cosines = partition.cosines(draft.vectors[0])
        close = selected & partition.findable(runtime.now()) & (cosines >= _LEAST_SIMILARITY)
        best = ranking.best_slots(cosines, close, MOST_SIMILAR + 1 + spare)
        return [Hit(partition.memory(slot), min(1.0, float(cosines[slot]))) for slot in best]
