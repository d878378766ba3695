"""What every use case works with: the backends, the clock, the write lock and the worker threads."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import TypeVar

import anyio
import anyio.to_thread

from mcp_memory.core.ledger import Ledger
from mcp_memory.errors import RetentionError
from mcp_memory.index.cache import Index
from mcp_memory.models.embedder import Embedder, Reranker
from mcp_memory.models.language_model import LanguageModel
from mcp_memory.records import Memory, ProjectSettings
from mcp_memory.rules import categories
from mcp_memory.rules.preferences.learning import Ageing, is_preference
from mcp_memory.rules.privacy.guard import Guard
from mcp_memory.rules.search import words
from mcp_memory.settings import Settings
from mcp_memory.store.home.folder import Folder, Home, SharedHome
from mcp_memory.store.lance.events import EventLog
from mcp_memory.store.lance.memories import Store
from mcp_memory.store.lance.rows import Row
from mcp_memory.store.lance.table import CACHE_BYTES, Database
from mcp_memory.store.small_files import Documents

T = TypeVar("T")

COMPACT_AT_A_LULL = 16
COMPACT_AT_ONCE = 32
# For a program that runs no background tasks.
_COMPACT_BEFORE_WRITING = 128
# On a bucket a look at the format costs a round trip, so calls share one. A writer looks again under the lock.
_BUCKET_FORMAT_SECONDS = 1.0

_PREFERENCES = "user_preferences"
_REFUSALS = {
    "paused": (
        "Nothing was stored: retention is paused for this user, who asked not to be remembered. Offer to erase what "
        'is held, with set_retention "none". If they want to be remembered again, use set_retention "default".'
    ),
    "none": (
        'Nothing was stored: this user has opted out (data_retention is "none"). '
        'If they want to be remembered again, use set_retention "default".'
    ),
}
# A model takes tens of megabytes, so the stores of one process share it.
_embedders: dict[tuple[str, Path], Embedder] = {}


class Signal:
    """Wakes the tasks that wait for something to happen. Take `next` before looking, so that no pulse is missed."""

    def __init__(self) -> None:
        self.next = anyio.Event()

    def pulse(self) -> None:
        self.next.set()
        self.next = anyio.Event()


class Workspace:
    def __init__(self, settings: Settings, clock: Callable[[], datetime]) -> None:
        self.settings = settings
        self.now = clock
        self.guard = Guard(
            settings.refuse_credentials, settings.refuse_personal_details, settings.refused_preference_keys
        )
        self.embedder = _embedders.setdefault((settings.embedding_model, settings.model_cache), Embedder(settings))
        self.reranker = Reranker(settings)
        self.language_model = LanguageModel(settings)
        self.home = self._home()
        self.documents = Documents(self.home)
        self.database = Database(self.home)
        self.store = Store(self.database, lambda: self.embedder.name)
        self.index = Index(self.store, max(0, settings.memory_budget_mb * 2**20 - CACHE_BYTES))
        self.events = EventLog(self.database)
        self.ledger = Ledger(self.home, self.documents, self.store, self.index, self.events, clock)
        self.compaction_due = Signal()
        self.jobs_changed = Signal()
        self.is_running = False
        self._format_checked = -_BUCKET_FORMAT_SECONDS
        # Apart, so that writers waiting for the lock never hold up a reader.
        self._readers = anyio.CapacityLimiter(4)
        self._writers = anyio.CapacityLimiter(2)

    async def read(self, work: Callable[[], T]) -> T:
        return await anyio.to_thread.run_sync(self._in_a_known_format, work, limiter=self._readers)

    async def write(self, work: Callable[[], T]) -> T:
        """Runs work that takes the lock. Once begun it is never abandoned, even if the caller is cancelled."""
        result = await anyio.to_thread.run_sync(self._in_a_known_format, work, limiter=self._writers)
        if self.ledger.turns_since_compaction >= COMPACT_AT_A_LULL:
            self.compaction_due.pulse()
        return result

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Makes the caller the one writer, of a store in which nothing is left half done."""
        self.database.load()  # Others should not wait for our import.
        with self.home.lock():
            self.documents.mark_format()
            self.ledger.finish_intent()
            if self.ledger.turns_since_compaction >= _COMPACT_BEFORE_WRITING:
                self.ledger.compact()
            self.ledger.turns_since_compaction += 1
            yield

    def commit(self, rows: Sequence[Row]) -> None:
        """Stores new and changed rows, all or none. The caller is writing."""
        if rows:
            self.check_retention(row.memory.user_id for row in rows)
            self.index.write(rows)

    def check_retention(self, users: Iterable[str | None]) -> None:
        for user_id in set(users) - {None}:
            if refusal := _REFUSALS.get(self.documents.user(user_id).retention):
                raise RetentionError(refusal)

    def project(self) -> ProjectSettings:
        stored = self.documents.project().settings
        return replace(stored, custom_instructions=stored.custom_instructions or self.settings.custom_instructions)

    def ageing(self) -> Ageing:
        return Ageing(self.now(), self.settings.half_life_days, self.settings.lifetimes)

    def row(self, memory: Memory, former: Row | None = None) -> Row:
        """The memory with its vectors, which are those of its `former` state if the text is the same."""
        if former is not None and former.memory.memory == memory.memory:
            return replace(former, memory=memory)
        vectors = self.embedder.embed_all(words.texts_to_embed(memory.memory, memory.speaker))
        return Row(memory, vectors, None if former is None else former.position)

    def categorised(self, row: Row, custom: Mapping[str, str]) -> Row:
        """The row with the categories that its text is clearly near, unless it has some."""
        if row.memory.categories:
            return row
        return replace(row, memory=replace(row.memory, categories=self.categories_for(row, custom)))

    def categories_for(self, row: Row, custom: Mapping[str, str]) -> tuple[str, ...]:
        labels, texts = zip(*categories.examples(custom), strict=True)
        if is_preference(row.memory.metadata) and _PREFERENCES in labels:
            return (_PREFERENCES,)  # By likeness, "Show results as tables" would be about food.
        return categories.assign(labels, (self.embedder.embed_labels(texts) @ row.vectors.T).max(axis=1))

    def _in_a_known_format(self, work: Callable[[], T]) -> T:
        if self.settings.uri is None or time.monotonic() - self._format_checked > _BUCKET_FORMAT_SECONDS:
            self.documents.project()  # A newer release may have taken the store over since the last call.
            self._format_checked = time.monotonic()
        return work()

    def _home(self) -> Home:
        if self.settings.uri is None:
            return Folder(self.settings.dir, self.settings.lock_timeout_seconds)
        from mcp_memory.store.home.bucket import Bucket  # A local store should not wait for obstore's import.

        shared: SharedHome = Bucket(self.settings.uri, self.settings, self._fence_tables)
        return shared

    def _fence_tables(self) -> None:
        """Takes each table's next version number, so that no commit already on its way can."""
        self.store.table.touch()
        self.events.table.touch()
