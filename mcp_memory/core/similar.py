"""The stored memories that a new one may outdate."""

from collections.abc import Collection, Sequence

from mcp_memory.core.runtime import Runtime
from mcp_memory.records import Hit
from mcp_memory.rules import scopes
from mcp_memory.rules.scopes import Caller
from mcp_memory.rules.search import outdating
from mcp_memory.store.lance.rows import Row

MOST_SIMILAR = 3
_DRAFTS_COMPARED = 4


def similar_to(runtime: Runtime, caller: Caller, drafts: Sequence[Row], superseded: Collection[str]) -> list[Hit]:
    """Closest first, and the same before and after the drafts are stored.

    The caller leaves out repeats and cuts to `MOST_SIMILAR`.
    """
    stated = [each for each in drafts if not each.memory.is_transcript][-_DRAFTS_COMPARED:]
    changing = [*superseded, *(each.memory.id for each in drafts)]
    hits = [hit for draft in stated for hit in _near(runtime, caller, draft, changing)]
    hits.sort(key=lambda hit: hit.score, reverse=True)
    return list({hit.memory.id: hit for hit in hits}.values())


def _near(runtime: Runtime, caller: Caller, draft: Row, changing: Collection[str]) -> list[Hit]:
    """Among the memories that a search with the draft's ids would find."""
    scope = draft.memory.scope
    whole_user = caller.default_match == "broad" and scope.user_id is not None
    selection = scopes.of_user(scope.user_id, caller.access) if whole_user else scopes.exactly(scope)
    embedder, now = runtime.embedder, runtime.now().astimezone(runtime.settings.zone)
    newer = outdating.Newcomer(
        draft.memory, draft.vectors[0], embedder.text_scale, embedder.legibility(draft.memory.memory)
    )
    with runtime.index.matching(selection) as matches:
        partition, selected, _ = next(matches)
        found = outdating.suspects(partition, selected & partition.findable(now) & ~partition.with_ids(changing), newer)
        return [Hit(partition.memory(slot), closeness) for slot, closeness in found]
