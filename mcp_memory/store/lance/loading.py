"""Reading very many rows in one pass. A query for each piece would look through the whole table each time."""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray

from mcp_memory.store.lance.snapshot import Arrow, Snapshot

PIECE_ROWS = 4096


class PieceReader:
    """Reads the rows at the given positions, each once. A row that is deleted meanwhile may be missing.

    If a compaction removes the files that it is reading, it goes on in the newer version.
    """

    def __init__(self, where: str, positions: NDArray[np.int64], check: Callable[[Snapshot], None]) -> None:
        self._where = where
        self._positions = positions
        self._pending = np.ones(len(positions), np.bool_)
        self._check = check
        self._batches: Iterator[Arrow] | None = None

    def next_piece(self, latest: Snapshot) -> Arrow | None:
        """None after the last. If it raises, call it again."""
        import pyarrow as pa

        if not self._pending.any():
            return None
        batches, self._batches = self._batches or self._rest(latest), None
        if (batch := next(batches, None)) is None:
            return None
        self._batches = batches
        places = self._positions.searchsorted(batch["position"].to_numpy())
        fresh = self._pending[places]
        self._pending[places] = False
        return pa.Table.from_batches([batch if fresh.all() else batch.filter(fresh)])

    def _rest(self, snapshot: Snapshot) -> Iterator[Arrow]:
        self._check(snapshot)
        first, last = self._positions[self._pending][[0, -1]]
        return snapshot.stream(f"position BETWEEN {first:d} AND {last:d} AND {self._where}", PIECE_ROWS)
