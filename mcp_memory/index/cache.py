"""The partitions in RAM: loaded on demand, kept within a byte budget, and in step with the table."""

import threading
from collections import OrderedDict
from collections.abc import Collection, Generator, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing
from functools import partial
from typing import NamedTuple

from mcp_memory.index.partition import Partition
from mcp_memory.rules.filters import Mask, evaluate
from mcp_memory.rules.scopes import Selection
from mcp_memory.store.lance.memories import ScopeSummary, Store, changes_since, rows_of, scopes_in
from mcp_memory.store.lance.rows import Row
from mcp_memory.store.lance.table import Snapshot

# What an empty partition takes, so that calls for many unknown users cannot fill the memory.
_PARTITION_BYTES = 8192


class Match(NamedTuple):
    partition: Partition
    selected: Mask
    hidden: Mask
    """What only the rule of exact matching kept out."""


class Index:
    def __init__(self, store: Store, budget_bytes: float) -> None:
        self._store = store
        self._budget = budget_bytes
        self._partitions: OrderedDict[str | None, Partition] = OrderedDict()
        self._scopes: list[ScopeSummary] | None = None
        self._version = 0
        self._count = 0
        self._stamp: Hashable | None = None
        self._written_bytes = 0
        self._lock = threading.RLock()
        self._loading = threading.Lock()

    @property
    def nbytes(self) -> int:
        with self._lock:
            return sum(_PARTITION_BYTES + each.nbytes for each in self._partitions.values())

    def matching(self, selection: Selection) -> AbstractContextManager[Iterator[Match]]:
        """The selection in each partition that it can touch. Use each match before taking the next. Do not nest."""
        return closing(self._matches(selection))

    def known_speakers(self, selection: Selection) -> list[str]:
        """Those of the users that the selection names, as far as they are loaded."""
        with self._lock:
            loaded = (self._partitions[user] for user in selection.users() or () if user in self._partitions)
            return [speaker for partition in loaded for speaker in partition.speakers]

    def scopes(self) -> list[ScopeSummary]:
        """Every combination of ids in use. This reads the whole table's id columns, once for each version."""
        with self._lock:
            self.refresh()
            if self._scopes is None:
                self._scopes = self._store.read(scopes_in)
            return self._scopes

    def refresh(self) -> int:
        """Takes in what other processes have committed, and returns the table's version."""
        with self._lock:
            stamp = self._store.table.stamp()
            if stamp is None or stamp != self._stamp:
                self._store.read(self._catch_up)
                self._stamp = stamp
            return self._version

    def write(self, rows: Sequence[Row]) -> None:
        """Commits the rows. The caller holds the store's lock; readers go on meanwhile."""
        before = self.refresh()
        placed, version = self._store.write(rows, before)
        with self._lock:
            if self._version == before:
                self._put(placed)
                self._advance(version, self._count + sum(row.position is None for row in rows))
                self._stamp = self._store.table.stamp()

    def delete(self, ids: Collection[str]) -> None:
        """Deletes rows that exist. The caller holds the store's lock."""
        before = self.refresh()
        self._store.delete(ids)
        with self._lock:
            if self._version == before:
                for partition in self._partitions.values():
                    partition.remove(ids if len(ids) < len(partition) else set(ids) & set(partition.ids))
                self._advance(before + 1, self._count - len(ids))
                self._stamp = self._store.table.stamp()

    def _matches(self, selection: Selection) -> Generator[Match, None, None]:
        self.refresh()
        users: Iterable[str | None] | None = selection.users()
        if users is None:
            users = selection.among([each.scope for each in self.scopes()])
        for user in users:
            if user not in self._partitions:
                with self._loading:  # Before taking the lock, so that the users who are loaded do not wait.
                    self._partition(user)
            with self._lock:
                yield _match(self._partition(user), selection)

    def _catch_up(self, snapshot: Snapshot) -> None:
        if snapshot.version == self._version:
            return
        if snapshot.version < self._version:
            self._partitions.clear()  # The folder was emptied, or restored from a backup.
        count = snapshot.count()
        if self._partitions:
            self._put(_drop_deleted(self._partitions, snapshot, self._version, self._count))
        self._advance(snapshot.version, count)

    def _advance(self, version: int, count: int) -> None:
        self._version, self._count, self._scopes = version, count, None

    def _put(self, rows: Iterable[Row]) -> None:
        for row in rows:
            if (partition := self._partitions.get(row.memory.user_id)) is not None:
                before = partition.nbytes
                partition.put(row)
                self._written_bytes += partition.nbytes - before
        # Adding up every partition on each write would make one user's cost depend on the others.
        if self._written_bytes > self._budget / 100:
            self._evict()

    def _partition(self, user_id: str | None) -> Partition:
        with self._lock:
            if user_id in self._partitions:
                self._partitions.move_to_end(user_id)
                return self._partitions[user_id]
        version, count, rows = self._store.read(
            lambda snapshot: (snapshot.version, snapshot.count(), rows_of(self._store, snapshot, user_id))
        )
        partition = Partition(rows)
        with self._lock:
            if self.refresh() != version:
                self._store.read(partial(self._catch_up_with, user_id, partition, version, count))
            self._partitions[user_id] = partition
            self._evict()
        return partition

    def _catch_up_with(self, user_id: str | None, loaded: Partition, version: int, count: int, now: Snapshot) -> None:
        """Brings a partition that began to load at `version` level with the others."""
        self._catch_up(now)
        if now.version < version:
            loaded.remove(list(loaded.ids))
            version = count = 0
        for row in _drop_deleted({user_id: loaded}, now, version, count):
            loaded.put(row)

    def _evict(self) -> None:
        """Drops the least recently used. The last one stays even if it alone is over the budget."""
        self._written_bytes = 0
        excess = self.nbytes - self._budget
        while excess > 0 and len(self._partitions) > 1:
            excess -= _PARTITION_BYTES + self._partitions.popitem(last=False)[1].nbytes


def _drop_deleted(partitions: Mapping[str | None, Partition], now: Snapshot, version: int, count: int) -> list[Row]:
    """Removes what was deleted after `version`, and returns what was written."""
    changes = changes_since(now, version, count, partitions)
    if changes.remaining is not None:
        for partition in partitions.values():
            partition.remove([each for each in partition.ids if each not in changes.remaining])
    return changes.written


def _match(partition: Partition, selection: Selection) -> Match:
    asked = evaluate(selection.asked, partition, partition.everything())
    selected = evaluate(selection.unnamed_are_null, partition, asked)
    return Match(partition, selected, asked & ~selected)
