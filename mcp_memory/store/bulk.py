"""Work on many rows of the `memories` table. It goes past the index, so that no partition has to fit in RAM."""

from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial
from typing import NamedTuple

from mcp_memory.records import ID_FIELDS, Memory, Scope
from mcp_memory.store.lance import rows
from mcp_memory.store.lance.memories import Store
from mcp_memory.store.lance.rows import Row
from mcp_memory.store.lance.table import Arrow, Snapshot, digest, one_of

_PIECE_ROWS = 512


class Piece(NamedTuple):
    rows: list[Row]
    done: int
    """How many rows there have been, with these."""
    total: int


def scan(store: Store, within: Scope, *, by_scope: bool = False) -> Iterator[Piece]:
    """The rows that carry the scope's ids, oldest first, whatever model made them.

    Each piece is a read of its own, so a scan needs no lock and outlives a compaction. Rows that are added meanwhile
    come last: without them, a scan could hold a retired memory and lack its successor.
    """
    newest = done = 0
    while positions := store.table.read(partial(_positions_after, newest, within, by_scope)):
        newest, total = max(positions), done + len(positions)
        for start in range(0, len(positions), _PIECE_ROWS):
            wanted = positions[start : start + _PIECE_ROWS]
            found = {row.position: row for row in rows.from_arrow(store.table.read(partial(_at, wanted)))}
            done += len(wanted)
            yield Piece([found[each] for each in wanted if each in found], done, total)


def resembling(store: Store, memories: Collection[Memory]) -> list[Memory]:
    """The stored memories that have the id of one of these, or its text and one of their users."""
    import pyarrow as pa
    import pyarrow.compute as pc

    def read(snapshot: Snapshot) -> Arrow:
        theirs = snapshot.select(one_of("owner", {digest(each.user_id) for each in memories}), ["id", "memory"])
        same_text = theirs.filter(pc.is_in(theirs["memory"], pa.array([each.memory for each in memories], pa.string())))
        return snapshot.select(one_of("id", [*(each.id for each in memories), *same_text["id"].to_pylist()]))

    return [row.memory for row in rows.from_arrow(store.read(read))]


def has_memories(store: Store, user_digest: str) -> bool:
    return store.read(lambda snapshot: snapshot.count(one_of("owner", [user_digest]))) > 0


def stored_model(store: Store) -> str | None:
    """None until the first memory is stored."""
    return store.table.read(lambda snapshot: snapshot.label(rows.MODEL_LABEL))


def rewrite(store: Store, changed: Callable[[Row], Row], width: int, model: str) -> int:
    """Replaces every row, and the name of the model, in one commit. The caller holds the lock."""
    import pyarrow as pa

    seq = store.table.read(lambda snapshot: snapshot.version) + 1

    def batches() -> Iterable[Arrow]:
        for piece in scan(store, Scope()):
            yield from rows.to_arrow([changed(row) for row in piece.rows], seq, model).to_batches()

    store.table.overwrite(pa.RecordBatchReader.from_batches(rows.schema(width, model), batches()))
    return store.table.read(lambda snapshot: snapshot.count())


def _positions_after(newest: int, within: Scope, by_scope: bool, snapshot: Snapshot) -> list[int]:
    import pyarrow.compute as pc

    owner = "true" if within.user_id is None else one_of("owner", [digest(within.user_id)])
    found = snapshot.select(f"position > {newest:d} AND {owner}", ["position", *ID_FIELDS])
    for name, value in within.named().items():
        found = found.filter(pc.equal(found[name], value))
    order = [(name, "ascending") for name in (*(ID_FIELDS if by_scope else ()), "position")]
    return list(found.sort_by(order)["position"].to_pylist())


def _at(positions: Iterable[int], snapshot: Snapshot) -> Arrow:
    return snapshot.select(f"position IN ({','.join(f'{each:d}' for each in positions)})")
