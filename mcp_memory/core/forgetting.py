"""Deleting memories, erasing entities, and opting out."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Unpack, get_args

from mcp_memory.core.runtime import Runtime
from mcp_memory.core.use_cases import UseCases, reads, writes
from mcp_memory.errors import ForbiddenError, InvalidInputError
from mcp_memory.records import Json, Retention, Scope, ScopeIds, ScopeMatch
from mcp_memory.rules import inputs, jobs
from mcp_memory.store.small_files import Erasure
from mcp_memory.store.transaction import Transaction


class Forgetting(UseCases):
    async def delete(self, memory_id: str) -> None:
        """Deletes a memory, its history and the memories that it retired. The next compaction clears the files."""
        await self.delete_many([memory_id])

    @writes
    def delete_many(self, memory_ids: Sequence[str]) -> int:
        """Deletes all of them in one commit or, if one is unknown, none."""
        ids = inputs.names(memory_ids, "memory_ids")
        with self._runtime.store.transaction() as transaction:
            transaction.delete(self._rows(ids), self.access.fence)
        return len(ids)

    @writes
    def delete_all(
        self, *, filters: Json | None = None, scope_match: ScopeMatch | None = None, **ids: Unpack[ScopeIds]
    ) -> int:
        """Deletes what `get_all` lists for the same arguments, expired and retired matches too. Name a scope."""
        selection = self._caller.select(ids, filters, scope_match, deleting=True)
        with self._selecting(
            selection, lambda match: [each.id for each in match.partition.memories(match.selected)]
        ) as (transaction, doomed):
            return len(doomed) + len(transaction.delete(doomed, self.access.fence))

    @writes
    def delete_entities(self, **ids: Unpack[ScopeIds]) -> int:
        """Erases every memory, job and export that carries all the ids. Returns when no file holds them."""
        scope = self._caller.named_scope(ids)
        with self._runtime.store.transaction() as transaction:
            return transaction.erase(Erasure(scope, self.access.fence))

    @writes
    def set_retention(self, user_id: str | None, data_retention: Retention) -> int:
        """`paused` refuses writes for the user, `none` erases them too, `default` ends both.

        Returns how many memories were erased.
        """
        retention = inputs.choice(data_retention, "data_retention", get_args(Retention))
        if self.access.app_id is not None:
            raise ForbiddenError("Retention holds for a user in every app, so a key bound to an app cannot set it.")
        if retention == "none" and not user_id:
            raise InvalidInputError('"none" erases a user for good, so give user_id. The default user is "default".')
        ids = {"user_id": user_id}
        scope = self._caller.named_scope(ids) if retention == "none" else self._caller.scope(ids)
        with self._runtime.store.transaction() as transaction:
            if retention == "none":
                return transaction.erase(Erasure(scope, opt_out=True))
            keep_retention(self._runtime, transaction, scope.user_id, retention)
        return 0

    @reads
    def get_retention(self, user_id: str | None = None) -> Retention:
        return self._runtime.store.files.user(self._caller.scope({"user_id": user_id}).user_id).retention


def keep_retention(
    runtime: Runtime, transaction: Transaction, user_id: str | None, retention: Retention, *, spare: str | None = None
) -> None:
    """A pause stops the user's unfinished jobs, but for the one named in `spare`."""
    transaction.files.save_user(user_id, replace(runtime.store.files.user(user_id), retention=retention))
    for event in runtime.store.events.within(Scope(user_id)) if retention == "paused" else ():
        if event.status in ("PENDING", "RUNNING") and event.kind != "EXPORT" and event.id != spare:
            cause = "Nothing was stored: retention was paused for this user before the job ended."
            transaction.events.replace(jobs.failed(event, cause, runtime.now()))
