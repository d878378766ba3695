"""Changing memories that exist."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, get_args

from mcp_memory.core.use_cases import UseCases, writes
from mcp_memory.errors import InvalidInputError
from mcp_memory.records import Edit, Feedback, Json, Memory, Time
from mcp_memory.rules import inputs, revisions, times
from mcp_memory.rules.preferences import learning
from mcp_memory.rules.search import graph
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
    ) -> Memory:
        """Changes the fields given and keeps the former state in history.

        `metadata` is merged, and None drops a key. `""` clears the metadata, the categories or the expiration date.
        """
        (memory,) = await self.update_many([Edit(memory_id, text, metadata, categories, timestamp, expiration_date)])
        return memory

    @writes
    def update_many(self, edits: Sequence[Edit]) -> tuple[Memory, ...]:
        """Makes all the edits in one commit, or none."""
        runtime = self._runtime
        texts = {each.memory_id: each.text for each in inputs.items(edits, "memories") if each.text is not None}
        # Embedded before the lock is taken, so that no other writer waits for the model.
        embedded = {
            memory_id: runtime.row(replace(row.memory, memory=inputs.text(texts[memory_id], "text")), row)
            for memory_id, row in self._rows(texts).items()
        }

        def store(batch: Batch) -> tuple[Memory, ...]:
            stored = self._rows((each.memory_id for each in edits), batch)
            rows = dict(stored)
            for edit in edits:
                rows[edit.memory_id] = self._edited(rows[edit.memory_id], edit, embedded.get(edit.memory_id))
            batch.put(row for memory_id, row in rows.items() if row is not stored[memory_id])
            return tuple(rows[each.memory_id].memory for each in edits)

        return runtime.store.together(store)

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

    def _edited(self, row: Row, edit: Edit, embedded: Row | None) -> Row:
        runtime, old = self._runtime, row.memory
        memory = revisions.revised(old, runtime.now(), **_changes(old, edit))
        if memory is old:
            return row
        memory = replace(memory, relations=graph.after_edit(old.relations, old.memory, memory.memory))
        if is_preference := learning.is_preference(memory.metadata):
            memory = learning.edited(old, memory, runtime.now())
        runtime.guard.check_memory(memory)
        changed = runtime.row(memory, embedded if embedded and memory.memory != old.memory else row)
        custom = runtime.project().custom_categories
        # Categories that came from the old text follow the new one. Those that somebody chose stay.
        follows = edit.categories is None and memory.memory != old.memory and not is_preference
        if follows and old.categories == runtime.categories_for(row, custom):
            return runtime.categorised(replace(changed, memory=replace(memory, categories=())), custom)
        return changed


def _changes(memory: Memory, edit: Edit) -> dict[str, Any]:
    changes: dict[str, Any] = {}
    if edit.text is not None:
        changes["memory"] = inputs.text(edit.text, "text")
    if edit.metadata is not None:
        changes["metadata"] = _merged(memory.metadata, edit.metadata)
    if edit.categories is not None:
        changes["categories"] = inputs.names(edit.categories, "categories")
    if created_at := times.optional_moment(edit.timestamp, "timestamp"):
        changes["created_at"] = created_at
    if edit.expiration_date is not None:
        changes["expiration_date"] = times.optional_day(edit.expiration_date, "expiration_date")
    if not changes:
        raise InvalidInputError(
            "There is nothing to change. Give text, metadata, categories, timestamp or expiration_date."
        )
    return changes


def _merged(metadata: Json, patch: object) -> Json:
    if patch == "":
        return {}
    given = inputs.json_object(patch, "metadata")
    merged = {key: value for key, value in {**metadata, **given}.items() if value is not None or key not in given}
    return inputs.json_object(merged, "metadata")
