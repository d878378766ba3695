"""The `memories` table, which holds the truth."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from operator import methodcaller
from typing import NamedTuple, TypeVar

from mcp_memory.errors import ConfigurationError
from mcp_memory.records import ID_FIELDS, Scope
from mcp_memory.store.lance import rows
from mcp_memory.store.lance.rows import Row
from mcp_memory.store.lance.table import Database, Snapshot, Table, digest, one_of

T = TypeVar("T")

# A position is the version that first stored the row, then the row's place in that commit.
_POSITION_BITS = 24
_PIECE_ROWS = 4096


class ScopeSummary(NamedTuple):
    scope: Scope
    memories: int
    created_at: datetime
    updated_at: datetime


@dataclass(frozen=True, slots=True)
class Changes:
    """What happened to some users' rows between two versions."""

    written: list[Row]
    remaining: set[str] | None
    """The ids that those users still have, if anything in the table was deleted."""


class Store:
    """Each row's `seq` is the version that last wrote it, so a cache can fetch only what changed."""

    def __init__(self, database: Database, model: Callable[[], str]) -> None:
        self.table = Table(database, "memories")
        self._model = model
        self._checked_version = 0

    def read(self, reader: Callable[[Snapshot], T]) -> T:
        """Reads the latest version, after making sure that its vectors are this model's."""

        def checked(snapshot: Snapshot) -> T:
            if snapshot.version != self._checked_version:
                self._check_model(snapshot.label(rows.MODEL_LABEL))
                self._checked_version = snapshot.version
            return reader(snapshot)

        return self.table.read(checked)

    def get(self, ids: Collection[str]) -> dict[str, Row]:
        found = self.read(lambda snapshot: snapshot.select(one_of("id", ids))) if ids else None
        return {} if found is None else {row.memory.id: row for row in rows.from_arrow(found)}

    def existing(self, ids: Collection[str]) -> set[str]:
        return set(self.read(lambda snapshot: snapshot.select(one_of("id", ids), ["id"]))["id"].to_pylist())

    def ids_within(self, scope: Scope) -> list[str]:
        """The ids of every row that carries the scope's ids."""
        owner = None if scope.user_id is None else _owned_by([scope.user_id])
        found = self.read(lambda snapshot: snapshot.select(owner, ["id", *ID_FIELDS])).to_pylist()
        return [each["id"] for each in found if scope.covers(Scope(*(each[name] for name in ID_FIELDS)))]

    def retired_by(self, successors: Collection[str]) -> dict[str, Scope]:
        where = one_of("superseded_by", successors)
        found = self.read(lambda snapshot: snapshot.select(where, ["id", *ID_FIELDS])).to_pylist()
        return {each["id"]: Scope(*(each[name] for name in ID_FIELDS)) for each in found}

    def wrote_after(self, version: int) -> bool:
        return self.table.read(lambda snapshot: snapshot.count(f"seq > {version:d}")) > 0

    def write(self, changed: Sequence[Row], version: int) -> tuple[list[Row], int]:
        """Commits the rows on top of `version`. Returns them with their positions, and the new version."""
        if version == 0:
            self.table.create(rows.schema(changed[0].vectors.shape[1], self._model()))
            version = self.read(lambda snapshot: snapshot.version)
        seq = version + 1
        placed = [
            replace(row, position=seq << _POSITION_BITS | at) if row.position is None else row
            for at, row in enumerate(changed)
        ]
        commit = self.table.append if all(row.position is None for row in changed) else self.table.upsert
        commit(rows.to_arrow(placed, seq, self._model()))
        return placed, seq

    def delete(self, ids: Collection[str]) -> None:
        self.table.delete(one_of("id", ids))

    def _check_model(self, stored: str | None) -> None:
        if stored not in (None, self._model()):
            raise ConfigurationError(
                f"This store's vectors were made with {stored}, but the embedding model is set to {self._model()}. "
                "Set MCP_MEMORY_EMBEDDING_MODEL to the first, or run `mcp-memory reembed` to move the store."
            )


def rows_of(store: Store, snapshot: Snapshot, user_id: str | None) -> Iterator[Row]:
    """The rows that the user has in the snapshot, as they are now or were then.

    Many rows are read lazily, in pieces: at once they would take twice the memory, and keep it.
    """
    owned = _owned_by([user_id])
    if (first := snapshot.select(owned, limit=_PIECE_ROWS)).num_rows < _PIECE_ROWS:
        return rows.from_arrow(first)
    positions = sorted(snapshot.select(owned, ["position"])["position"].to_pylist())
    pieces = (positions[start : start + _PIECE_ROWS] for start in range(0, len(positions), _PIECE_ROWS))
    spans = (f"position >= {piece[0]:d} AND position <= {piece[-1]:d} AND {owned}" for piece in pieces)
    return (row for span in spans for row in rows.from_arrow(store.read(methodcaller("select", span))))


def changes_since(snapshot: Snapshot, version: int, count: int, users: Collection[str | None]) -> Changes:
    """`count` is how many rows the table had at `version`."""
    theirs = _owned_by(users)
    written = list(rows.from_arrow(snapshot.select(f"seq > {version:d} AND {theirs}")))
    survivors = snapshot.count(f"position < {(version + 1) << _POSITION_BITS:d}")
    return Changes(written, None if survivors == count else set(snapshot.select(theirs, ["id"])["id"].to_pylist()))


def scopes_in(snapshot: Snapshot) -> list[ScopeSummary]:
    if snapshot.version == 0:
        return []
    table = snapshot.select(None, [*ID_FIELDS, "created_at", "updated_at"])
    groups = table.group_by(list(ID_FIELDS)).aggregate(
        [([], "count_all"), ("created_at", "min"), ("updated_at", "max")]
    )
    return [
        ScopeSummary(
            Scope(*(each[name] for name in ID_FIELDS)),
            each["count_all"],
            rows.utc(each["created_at_min"]),
            rows.utc(each["updated_at_max"]),
        )
        for each in groups.to_pylist()
    ]


def _owned_by(users: Collection[str | None]) -> str:
    return one_of("owner", map(digest, users))
