"""What new memories do to the store: each is added or is a repeat, and some retire older ones."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby

from mcp_memory.core.workspace import Workspace
from mcp_memory.errors import InvalidInputError
from mcp_memory.records import Json, Memory, Outcome
from mcp_memory.rules import revisions, scopes
from mcp_memory.rules.additions import Addition
from mcp_memory.rules.preferences.learning import is_preference
from mcp_memory.store.lance.rows import Row


@dataclass(slots=True)
class Effect:
    """The one commit that a call or a job makes, and what it reports."""

    rows: dict[str, Row] = field(default_factory=dict)
    results: list[Outcome] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    output: Json | None = None

    def write(self, row: Row) -> None:
        self.rows[row.memory.id] = row


def add_drafts(space: Workspace, addition: Addition, drafts: Sequence[Row], effect: Effect) -> None:
    """Puts one result for each draft into `effect`. The caller is writing."""
    now = space.now()
    custom = addition.custom_categories or space.project().custom_categories
    twins = _same_texts(space, (each.memory for each in drafts), {*addition.supersedes, *effect.rows})
    for draft in drafts:
        memory = draft.memory
        alike = twins.setdefault(memory.memory, [])
        dated = addition.timestamp is not None
        twin = next((each for each in alike if revisions.repeats(memory, each.memory, dated=dated)), None)
        if twin is None:
            effect.write(space.categorised(draft, custom))
            alike += [draft] if memory.is_findable(now) else []
        elif is_preference(twin.memory.metadata) and twin.position is not None and not dated:
            effect.write(replace(twin, memory=replace(twin.memory, seen_at=now)))
        effect.results.append(Outcome((twin or draft).memory.id, "NOOP" if twin else "ADD", memory.memory))


def check_replaceable(addition: Addition, rows: Iterable[Row]) -> None:
    for memory in (row.memory for row in rows):
        if memory.user_id not in addition.users:
            raise InvalidInputError(f"supersedes: {memory.id} is another user's memory. Nothing was stored.")
        if memory.immutable:
            raise InvalidInputError(
                f"supersedes: {memory.id} is immutable. Nothing was stored. Leave it out, or delete it first."
            )


def retire(space: Workspace, rows: Iterable[Row], successor_id: str, effect: Effect) -> None:
    for row in rows:
        if row.memory.superseded_by is None:
            effect.write(replace(row, memory=revisions.retired(row.memory, successor_id, space.now())))


def _same_texts(space: Workspace, drafts: Iterable[Memory], ignored: Collection[str]) -> dict[str, list[Row]]:
    """The findable memories that have a draft's scope and text."""
    found: dict[str, list[Row]] = {}
    for scope, group in groupby(drafts, key=lambda each: each.scope):
        texts = {each.memory for each in group}
        with space.index.matching(scopes.exactly(scope)) as matches:
            for partition, selected, _ in matches:
                findable = selected & partition.findable(space.now())
                for text in texts:
                    rows = partition.rows(findable & partition.with_text(text))
                    found.setdefault(text, []).extend(row for row in rows if row.memory.id not in ignored)
    return found
