"""Changing memories that exist."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, get_args

from mcp_memory.core import storing, workspaces
from mcp_memory.core.use_cases import UseCases, reads, writes
from mcp_memory.errors import InvalidInputError
from mcp_memory.records import Edit, Feedback, Json, Memory, Time
from mcp_memory.rules import inputs, revisions, times
from mcp_memory.rules.preferences import learning
from mcp_memory.rules.search import graph
from mcp_memory.rules.workspaces import GLOBAL
from mcp_memory.store.lance.rows import Row
from mcp_memory.store.transaction import Batch


class Editing(UseCases):
    async def update(
        self,
        memory_id: str,
        text: str | None = None,
        *,
        metadata: Json | None = None,
        categories: Sequence[str] | None = None,
        timestamp: Time | None = None,
        expiration_date: Time | None = None,
        workspace: str | None = None,
        supersedes: Sequence[str] | None = None,
        restore: bool = False,
    ) -> Memory:
        """Changes the fields given and keeps the former state in history.

        `metadata` is merged, and None drops a key. `""` clears the metadata, the categories or the expiration date.
        `workspace` moves the memory, `supersedes` retires others in its favour, and `restore` brings it back.
        """
        edit = Edit(memory_id, text, metadata, categories, timestamp, expiration_date, workspace, supersedes, restore)
        (memory,) = await self.update_many([edit])
        return memory

    @writes
    def update_many(self, edits: Sequence[Edit]) -> tuple[Memory, ...]:
        """Makes all the edits in one commit, or none."""
        edits, embedded = self._prepared(inputs.items(edits, "memories"))

        def store(batch: Batch) -> tuple[Memory, ...]:
            stored = self._rows([name for each in edits for name in (each.memory_id, *(each.supersedes or ()))], batch)
            rows = dict(stored)
            for edit in edits:
                rows[edit.memory_id] = self._edited(rows[edit.memory_id], edit, embedded.get(edit.memory_id))
                rows |= self._retired([rows[each] for each in edit.supersedes or ()], rows[edit.memory_id].memory)
            batch.put(row for memory_id, row in rows.items() if row is not stored[memory_id])
            return tuple(rows[each.memory_id].memory for each in edits)

        return self._runtime.store.together(store)

    @reads
    def whole_id(self, memory_id: str) -> str:
        """The id that a short one, its first eight characters, stands for. Any other comes back as it is."""
        return self._whole_id(memory_id)

    @writes
    def give_feedback(self, memory_id: str, feedback: Feedback | None, feedback_reason: str | None = None) -> Memory:
        """POSITIVE lifts a memory among near ties, NEGATIVE sinks it, VERY_NEGATIVE hides it; None clears."""
        verdict = inputs.choice(feedback, "feedback", get_args(Feedback)) if feedback else None
        reason = inputs.optional_text(feedback_reason, "feedback_reason") or None
        self._runtime.guard.check(feedback_reason=reason)

        def store(batch: Batch) -> Memory:
            row = self._row(memory_id, batch)
            memory = replace(row.memory, feedback=verdict, feedback_reason=verdict and reason)
            batch.put([replace(row, memory=memory)])
            return memory

        return self._runtime.store.together(store)

    def _prepared(self, given: Sequence[Edit]) -> tuple[list[Edit], dict[str, Row]]:
        """The edits with whole ids and workspace names, and their new texts embedded: no writer waits for these."""
        edits = [
            replace(
                each,
                memory_id=self._whole_id(each.memory_id),
                supersedes=[*map(self._whole_id, inputs.names(each.supersedes or (), "supersedes"))],
            )
            for each in given
        ]
        rows = self._rows(each.memory_id for each in edits if each.text is not None or each.workspace)
        embedded = {}
        for at, edit in enumerate(edits):
            if edit.text is not None:
                row = rows[edit.memory_id]
                embedded[edit.memory_id] = self._runtime.row(
                    replace(row.memory, memory=inputs.text(edit.text, "text")), row
                )
            if edit.workspace:
                name = workspaces.named(self._runtime, edit.workspace, rows[edit.memory_id].memory.user_id, self.access)
                edits[at] = replace(edit, workspace=name or GLOBAL)
        return edits, embedded

    def _edited(self, row: Row, edit: Edit, embedded: Row | None) -> Row:
        runtime, old = self._runtime, row.memory
        memory = revisions.revised(old, runtime.now(), **_changes(old, edit))
        if memory is old:
            return row
        memory = replace(memory, relations=graph.after_edit(old.relations, old.memory, memory.memory))
        if is_preference := learning.is_preference(memory.metadata):
            memory = learning.edited(old, memory, runtime.now())
        self._check_what_is_new(old, memory)
        changed = runtime.row(memory, embedded if embedded and memory.memory != old.memory else row)
        custom = runtime.project().custom_categories
        # Categories that came from the old text follow the new one. Those that somebody chose stay.
        follows = edit.categories is None and memory.memory != old.memory and not is_preference
        if follows and old.categories == runtime.categories_for(row, custom):
            return runtime.categorised(replace(changed, memory=replace(memory, categories=())), custom)
        return changed

    def _check_what_is_new(self, old: Memory, memory: Memory) -> None:
        """What is stored already was judged then, and may date from a time when the guard was off."""
        self._runtime.guard.check(
            text=None if memory.memory == old.memory else memory.memory,
            metadata={key: value for key, value in memory.metadata.items() if value != old.metadata.get(key)},
            categories=[each for each in memory.categories if each not in old.categories],
            relations=[each for each in memory.relations if each not in old.relations],
        )
        if learning.is_preference(memory.metadata):
            self._runtime.guard.check_preference(memory.memory, memory.metadata)

    def _retired(self, obsolete: Sequence[Row], successor: Memory) -> dict[str, Row]:
        if obsolete and successor.superseded_by is not None:
            raise InvalidInputError(
                f"{successor.id} is retired itself, so it cannot replace another. Add restore=true."
            )
        if any(row.memory.id == successor.id for row in obsolete):
            raise InvalidInputError("supersedes names the memory itself. Name the outdated one.")
        storing.check_replaceable({successor.user_id}, obsolete)
        effect = storing.Effect()
        for row in obsolete:
            storing.retire(self._runtime, row, successor.id, effect)
        return effect.rows


def _changes(memory: Memory, edit: Edit) -> dict[str, Any]:
    changes: dict[str, Any] = {}
    if edit.text is not None:
        changes["memory"] = inputs.text(edit.text, "text")
    if edit.metadata is not None:
        changes["metadata"] = _merged(memory.metadata, edit.metadata)
    if edit.workspace:
        workspace = None if edit.workspace == GLOBAL else edit.workspace
        changes["metadata"] = workspaces.filed_under(workspace, changes.get("metadata", memory.metadata))
    if edit.categories is not None:
        changes["categories"] = inputs.names(edit.categories, "categories")
    if created_at := times.optional_moment(edit.timestamp, "timestamp"):
        changes["created_at"] = created_at
    if edit.expiration_date is not None:
        changes["expiration_date"] = times.optional_day(edit.expiration_date, "expiration_date")
    if edit.restore:
        changes["superseded_by"] = None
    if not changes and not edit.supersedes:
        raise InvalidInputError(
            "There is nothing to change. Give text, metadata, categories, timestamp, expiration_date, workspace, "
            "supersedes or restore."
        )
    return changes


def _merged(metadata: Json, patch: object) -> Json:
    if patch == "":
        return {}
    given = inputs.json_object(patch, "metadata")
    merged = {key: value for key, value in {**metadata, **given}.items() if value is not None or key not in given}
    return inputs.json_object(merged, "metadata")
