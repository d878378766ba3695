"""One import: a source's records, checked as any write is, and stored in batches of one commit each."""

import json
import uuid
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from mcp_memory.core.runtime import Runtime
from mcp_memory.errors import InvalidInputError
from mcp_memory.records import Access, Memory, ProjectSettings
from mcp_memory.rules import repeats
from mcp_memory.rules.scopes import Caller
from mcp_memory.store.lance.rows import Row
from mcp_memory.store.lance.table import digest
from mcp_memory.store.small_files import UserState
from mcp_memory.store.transaction import Transaction
from mcp_memory.transfer.formats import fields
from mcp_memory.transfer.formats.entries import ImportReport, Problem, Record, Remark, Skipped
from mcp_memory.transfer.formats.source import Source, explained

_BATCH_RECORDS = 500
_BATCH_CHARACTERS = 250_000
_ID_NAMESPACE = uuid.UUID("6f0d3c1e-52b7-4a89-9c41-7be2a5d08f13")
_ID_TAKEN = "Its id is that of a memory with another text or scope, which was kept. Delete that one, or drop the id."
_OWN_USER = (
    "Records that name a user of their own kept it. "
    "To give them to --user-id, delete those that were stored, and import with --reassign."
)


class _Draft(NamedTuple):
    memory: Memory
    record: Record
    named_user: str | None
    """The user that the record names, who may not be the one to get it."""


@dataclass(slots=True)
class _Sorted:
    new: list[_Draft] = field(default_factory=list)
    already_there: int = 0
    opted_out: int = 0
    problems: list[Problem] = field(default_factory=list)


class Importer:
    def __init__(self, runtime: Runtime, source: Source, user_id: str | None, *, reassign: bool, dry_run: bool) -> None:
        self._runtime = runtime
        self._source = source
        self._user_id = user_id
        self._reassign = reassign
        self._dry_run = dry_run
        self._writing: Callable[[], AbstractContextManager[Transaction | None]] = (
            nullcontext if dry_run else runtime.store.transaction
        )
        self._entries = source.entries()
        self._done = 0
        self._added: Counter[str | None] = Counter()
        self._already_there = 0
        self._skipped: Counter[str] = Counter()
        self._problems: list[Problem] = []
        self._warnings = dict.fromkeys(source.warnings)
        self._users_of_backup: dict[str, UserState] = {}
        self._would_add: set[str] = set()
        self._looked_up: tuple[object, list[Memory]] = (None, [])

    def take_batch(self) -> int | None:
        """Returns how many of the source's entries are done, or None if none was left."""
        before = self._done
        if drafts := list(self._next_drafts()):
            # Sorted first without the lock, to embed only what is new, and to keep no writer waiting for the model.
            batch = self._sorted(drafts)
            if self._dry_run:
                self._would_add.update(each.memory.id for each in batch.new)
            elif batch.new:
                batch = self._store(drafts, batch.new)
            self._added.update(each.memory.user_id for each in batch.new)
            self._already_there += batch.already_there
            self._skipped += Counter({"user paused or opted out": batch.opted_out})
            self._problems += batch.problems
        return self._done if self._done > before else None

    def report(self) -> ImportReport:
        problems, warnings = tuple(self._problems), tuple(self._warnings)
        return ImportReport(
            self._source.format, dict(self._added), self._already_there, dict(self._skipped), problems, warnings
        )

    def _next_drafts(self) -> Iterator[_Draft]:
        characters = 0
        for entry in self._entries:
            self._done += 1
            match entry:
                case Problem():
                    self._problems.append(entry)
                case Skipped(kind):
                    self._skipped[kind] += 1
                case Remark(text):
                    self._warnings[text] = None
                case Record() if draft := self._taken(entry):
                    characters += len(draft.memory.memory)
                    yield draft
            if self._done % _BATCH_RECORDS == 0 or characters > _BATCH_CHARACTERS:
                return

    def _taken(self, record: Record) -> _Draft | None:
        try:
            if record.kind == "memory":
                return self._draft(record)
            if record.kind == "settings":
                self._restore_settings(fields.to_settings(record.fields))
            else:
                self._restore_user(*fields.to_user(record.fields))
        except InvalidInputError as error:
            self._problems.append(explained(record, error))
        return None

    def _draft(self, record: Record) -> _Draft:
        runtime = self._runtime
        memory = fields.to_memory(record.fields, self._source.dates, runtime.now())
        runtime.guard.check_memory(memory)
        if memory.history or memory.candidates:
            runtime.guard.check(history=memory.history, candidates=memory.candidates)
        ids = memory.scope._replace(user_id=None) if self._reassign else memory.scope
        implied_user = self._user_id or (None if record.is_backup else runtime.settings.user_id)
        owned = replace(memory, scope=Caller(Access(), implied_user).scope(ids.named()))
        if self._user_id not in (None, owned.user_id):
            self._warnings[_OWN_USER] = None
        return _Draft(replace(owned, id=owned.id or _derived_id(owned, record)), record, memory.user_id)

    def _sorted(self, drafts: Sequence[_Draft]) -> _Sorted:
        by_id = {each.id: each for each in self._resembling(drafts)}
        by_text: dict[str, list[Memory]] = {}
        for each in by_id.values():
            by_text.setdefault(each.memory, []).append(each)
        users = {user for each in drafts for user in (each.memory.user_id, each.named_user) if user is not None}
        refusing = set(filter(self._refuses, users))
        batch = _Sorted()
        for draft in drafts:
            memory, stored = draft.memory, by_id.get(draft.memory.id)
            if stored and not _is_or_was(stored, memory) and draft.record.fields.get("id"):
                batch.problems.append(Problem(draft.record.place, _ID_TAKEN))
            elif stored or memory.id in self._would_add or self._repeats(draft, by_text.get(memory.memory, ())):
                batch.already_there += 1
            elif refusing & {memory.user_id, draft.named_user}:
                batch.opted_out += 1
            else:
                batch.new.append(draft)
                by_id[memory.id] = memory
                by_text.setdefault(memory.memory, []).append(memory)
        return batch

    def _resembling(self, drafts: Sequence[_Draft]) -> list[Memory]:
        """The look-up reads all of a user's texts, so a batch repeats it only if somebody has written since."""
        asked = (self._done, self._runtime.store.memories.mark())
        if self._looked_up[0] != asked:
            self._looked_up = (asked, self._runtime.store.memories.resembling([each.memory for each in drafts]))
        return self._looked_up[1]

    def _repeats(self, draft: _Draft, same_text: Sequence[Memory]) -> bool:
        """As for any add. A record with an id is never a repeat, since other records and programs may refer to it."""
        now, dated = self._runtime.now(), _is_dated(draft.record)
        return not draft.record.fields.get("id") and any(
            each.is_findable(now) and repeats.is_repeat(draft.memory, each, dated=dated) for each in same_text
        )

    def _refuses(self, user_id: str) -> bool:
        stored = self._runtime.store.files.user(user_id).retention
        in_backup = self._users_of_backup.get(digest(user_id), UserState()).retention
        # What a paused user had when the backup was made is nothing new, and the pause is restored before it.
        return "none" in (stored, in_backup) or (stored == "paused" and in_backup != "paused")

    def _store(self, drafts: Sequence[_Draft], likely_new: Sequence[_Draft]) -> _Sorted:
        embedded = {id(each): self._row(each) for each in likely_new}
        with self._runtime.store.transaction() as transaction:
            batch = self._sorted(drafts)
            rows = (embedded.get(id(each)) or self._row(each) for each in batch.new)
            transaction.put(rows, despite_retention=True)  # A backup restores what a paused user had.
        return batch

    def _row(self, draft: _Draft) -> Row:
        row = self._runtime.row(draft.memory)
        return row if draft.record.is_backup else self._runtime.categorised(row, self._categories)

    @cached_property
    def _categories(self) -> Mapping[str, str]:
        return self._runtime.project().custom_categories

    def _restore_settings(self, settings: ProjectSettings) -> None:
        files = self._runtime.store.files
        self._runtime.guard.check(settings=settings)
        with self._writing() as transaction:
            project = files.project()
            if project.settings == ProjectSettings():
                if transaction:
                    transaction.files.save_settings(settings)
            elif project.settings != settings:
                self._warnings["This store has project settings of its own, so the backup's were left out."] = None

    def _restore_user(self, user_digest: str, state: UserState) -> None:
        """Only for a user whom the store does not know: an import erases nothing, and ends no opt-out."""
        files = self._runtime.store.files
        self._users_of_backup[user_digest] = state
        with self._writing() as transaction:
            stored = files.user_by_digest(user_digest)
            if stored == UserState() and not self._runtime.store.memories.has_memories(user_digest):
                if transaction:
                    transaction.files.save_user_by_digest(user_digest, state)
            elif stored.retention != state.retention:
                self._warnings["A user's retention in the backup differs from the store's, which was kept."] = None


def _is_dated(record: Record) -> bool:
    return bool(record.fields.get("created_at") or record.fields.get("updated_at"))


def _derived_id(memory: Memory, record: Record) -> str:
    """The same on every import, so that a record is recognised even after its memory was edited or retired."""
    created_at = memory.created_at if _is_dated(record) else None
    said = (memory.memory, memory.speaker, memory.role, memory.metadata, sorted(memory.categories), memory.relations)
    identity = record.identity or (*said, created_at, memory.expiration_date, memory.immutable)
    return str(uuid.uuid5(_ID_NAMESPACE, json.dumps([memory.scope, identity], sort_keys=True, default=str)))


def _is_or_was(stored: Memory, memory: Memory) -> bool:
    texts = (stored.memory, *(each.old_memory for each in stored.history))
    return stored.scope == memory.scope and memory.memory in texts
