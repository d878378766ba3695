"""The settings that every process on a store shares."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from mcp_memory.core.use_cases import UseCases, reads, writes
from mcp_memory.errors import InvalidInputError
from mcp_memory.records import Descriptions, Json, ProjectSettings
from mcp_memory.rules import inputs
from mcp_memory.rules.preferences.learning import GLOBAL, tag


class Configuring(UseCases):
    @reads
    def get_project_settings(self) -> ProjectSettings:
        return self._runtime.project()

    @writes
    def update_project_settings(
        self,
        *,
        custom_instructions: str | None = None,
        custom_categories: Descriptions | None = None,
        custom_contexts: Descriptions | None = None,
        retrieval_criteria: Sequence[Json] | None = None,
        enable_graph: bool | None = None,
        graph_threshold: float | None = None,
        extras: Json | None = None,
    ) -> ProjectSettings:
        """Replaces the settings given, and returns all. An empty text or list restores a default."""
        self._check_unbound("change project settings")
        changes: dict[str, Any] = {}
        if custom_instructions is not None:
            changes["custom_instructions"] = inputs.optional_text(custom_instructions, "custom_instructions")
        if custom_categories is not None:
            changes["custom_categories"] = inputs.descriptions(custom_categories or (), "custom_categories")
        if custom_contexts is not None:
            changes["custom_contexts"] = _contexts(custom_contexts)
        if retrieval_criteria is not None:
            changes["retrieval_criteria"] = inputs.criteria(retrieval_criteria or ())
        if enable_graph is not None:
            changes["enable_graph"] = bool(enable_graph)
        if graph_threshold is not None:
            changes["graph_threshold"] = inputs.number(graph_threshold, "graph_threshold", 0, 1)
        others = inputs.json_object(extras or {}, "settings")
        self._runtime.guard.check(**changes, settings=others)
        with self._runtime.store.transaction() as transaction:
            stored = transaction.files.project().settings
            changes["extras"] = inputs.json_object({**stored.extras, **others}, "settings")
            transaction.files.save_settings(replace(stored, **changes))
        return self._runtime.project()


def _contexts(given: Descriptions) -> dict[str, str]:
    contexts = {tag(name): text for name, text in inputs.descriptions(given or (), "custom_contexts").items()}
    if GLOBAL in contexts:
        raise InvalidInputError(
            f"custom_contexts: {GLOBAL} applies to every task and cannot be described. Leave it out."
        )
    return contexts
