"""Work that spans both tables, and so takes several commits.

It first records its intent, then goes through steps that a second run does not change, then clears the intent.
Whoever takes the lock next finishes what a crash left. Every method needs the lock.
"""

from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from datetime import datetime

from mcp_memory.errors import StorageError
from mcp_memory.index.cache import Index
from mcp_memory.records import Event, Scope
from mcp_memory.rules import jobs
from mcp_memory.store.home.folder import Home
from mcp_memory.store.lance.events import EventLog
from mcp_memory.store.lance.memories import Store
from mcp_memory.store.lance.table import digest
from mcp_memory.store.small_files import Completion, Documents, Erasure, Intent, UserState

EXPORT_DROPPED = "A memory that this export was made from has been deleted, so it was dropped. Create it again."


class Ledger:
    def __init__(
        self,
        home: Home,
        documents: Documents,
        store: Store,
        index: Index,
        events: EventLog,
        clock: Callable[[], datetime],
    ) -> None:
        self.turns_since_compaction = 0
        """How often this process has been the writer, which is about how many fragments it has left."""
        self._home = home
        self._documents = documents
        self._store = store
        self._index = index
        self._events = events
        self._now = clock

    def finish_intent(self) -> None:
        if (intent := self._documents.intent()) is None:
            return
        if intent == Intent():  # A compaction. The new versions have the next one clear what this one left.
            self._touch()
        if intent.erasure:
            self._erase(intent.erasure)
        # No other writer has come since, so any newer row is the job's. Without one, the job runs again.
        if intent.completion and self._store.wrote_after(intent.completion.version):
            self._mark_succeeded(intent.completion)
        self._documents.clear_intent()

    def complete(self, completion: Completion, commit: Callable[[], None]) -> None:
        """Commits a job's memories and ends its event, so that it takes effect once."""
        self._documents.save_intent(Intent(completion=completion))
        commit()
        self._mark_succeeded(completion)
        self._documents.clear_intent()

    def erase(self, erasure: Erasure) -> int:
        """Returns, with the number of memories, once no file holds anything of the scope."""
        self._index.refresh()  # An intent that cannot be carried out would block every later write.
        self._documents.save_intent(Intent(erasure=erasure))
        deleted = self._erase(erasure)
        self._documents.clear_intent()
        # After the intent is cleared, so that this blocks no writer. Every later compaction tries again.
        if self._store.table.old_versions() or self._events.table.old_versions():
            raise StorageError(
                f"The memories are deleted, but old versions that hold them remain in {self._home.uri}. "
                "Check that the clock is right and that no other program has the files open, then try again."
            )
        return deleted

    def remove(self, ids: Iterable[str], fence: Scope) -> int:
        """Deletes rows that exist, and with them the memories that they retired, in one commit."""
        doomed = successors = set(ids)
        while successors:
            retired = self._store.retired_by(successors)
            successors = {each for each, scope in retired.items() if fence.covers(scope)} - doomed
            doomed = doomed | successors
        if doomed:
            self._index.delete(doomed)
        return len(doomed)

    def compact(self) -> None:
        """Leaves each table with one version, and without the rows that were deleted."""
        # Lance may remove a version before its files, so a kill could leave deleted text that nothing points to.
        self._documents.save_intent(Intent())
        try:
            self._compact()
        finally:
            self._documents.clear_intent()  # A compaction that fails, as on a full disk, must not block deletes.

    def all_exist(self, ids: Collection[str]) -> bool:
        return not ids or len(self._store.existing(ids)) == len(ids)

    def _mark_succeeded(self, completion: Completion) -> None:
        if (event := self._events.get(completion.event_id)) is not None:
            self._events.replace(jobs.succeeded(event, self._now(), completion.results, completion.warnings))

    def _erase(self, erasure: Erasure) -> int:
        scope = erasure.scope
        if erasure.opt_out:
            self._documents.save_user(scope.user_id, UserState("none"))
        deleted = self.remove(self._store.ids_within(scope), erasure.fence)
        self._events.delete([each.id for each in self._events.within(scope)])
        for event in self._events.with_input():
            self._take_out_of_group_chat(event, scope)
        if scope.user_id is not None and scope.agent_id is None and scope.run_id is None:
            self._forget_activity(scope.user_id, scope.app_id)
        self._touch()
        self._compact()
        return deleted

    def _take_out_of_group_chat(self, event: Event, scope: Scope) -> None:
        rest = jobs.without_messages_of(event, scope)
        if rest is None:
            self._events.delete([event.id])
        elif rest is not event:
            self._events.replace(rest)

    def _forget_activity(self, user_id: str, app_id: str | None) -> None:
        state = self._documents.user(user_id)
        kept = {app: count for app, count in state.interactions.items() if app_id and app != digest(app_id)}
        self._documents.save_user(user_id, replace(state, interactions=kept))
        if app_id is None:
            self._documents.clear_injections(user_id)

    def _touch(self) -> None:
        """Lance spares files that are newer than its latest version, such as those of a killed writer."""
        for table in (self._store.table, self._events.table):
            table.touch()

    def _compact(self) -> None:
        for export in self._events.exports():
            if not self.all_exist(export.sources):
                self._events.replace(jobs.dropped(export, EXPORT_DROPPED, self._now()))
        for table in (self._store.table, self._events.table):
            if table.old_versions():
                table.compact()
        self._home.sweep()
        self.turns_since_compaction = 0
