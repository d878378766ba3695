"""Moving a store to another embedding model.

The new vectors are made without the lock, so that the store stays in use meanwhile. One commit then replaces all the
rows together with the name of their model, which every read and write checks. No version holds both models' vectors.
"""

import os
from dataclasses import replace
from tempfile import TemporaryFile
from typing import Self

import numpy as np

from mcp_memory.core.ledger import Ledger
from mcp_memory.core.workspace import Workspace
from mcp_memory.errors import StorageError
from mcp_memory.index.cache import Index
from mcp_memory.records import Scope
from mcp_memory.store import bulk
from mcp_memory.store.lance.memories import Store
from mcp_memory.store.lance.rows import Row
from mcp_memory.store.lance.table import digest


class Reembedding:
    def __init__(self, space: Workspace) -> None:
        self._space = space
        self._pieces = bulk.scan(space.store, Scope())
        self._offsets: dict[str, int] = {}

    def __enter__(self) -> Self:
        # The vectors may not fit in RAM. A file without a name leaves nothing behind that an erasure could miss.
        self._prepared = TemporaryFile(buffering=0)
        return self

    def __exit__(self, *_: object) -> None:
        self._prepared.close()

    def is_needed(self) -> bool:
        return bulk.stored_model(self._space.store) not in (None, self._space.embedder.name)

    def prepare_piece(self) -> tuple[int, int] | None:
        """Embeds some more memories. Returns how many are done and of how many, or None if none was left."""
        if (piece := next(self._pieces, None)) is None:
            return None
        for row in piece.rows:
            vectors = self._space.row(row.memory).vectors
            try:
                self._offsets[_what_is_embedded(row)] = self._prepared.seek(0, os.SEEK_END)
                np.save(self._prepared, vectors)
            except OSError as error:
                raise StorageError(
                    f"The new vectors do not fit in the temporary folder: {error}. "
                    "Nothing was changed. Set TMPDIR to a folder with more free space."
                ) from error
        return piece.done, piece.total

    def commit(self) -> int:
        space = self._space
        width = len(space.embedder.embed("How wide are this model's vectors?"))
        self._finish_intent()
        with space.writing():
            count = bulk.rewrite(space.store, self._moved, width, space.embedder.name)
            space.ledger.compact()
        return count

    def _moved(self, row: Row) -> Row:
        offset = self._offsets.get(_what_is_embedded(row))
        if offset is None:  # It was added or edited since.
            return replace(row, vectors=self._space.row(row.memory).vectors)
        self._prepared.seek(offset)
        return replace(row, vectors=np.load(self._prepared))

    def _finish_intent(self) -> None:
        """What a crash left is finished in the old model's name, since a store refuses any other."""
        space = self._space
        with space.home.lock():
            store = Store(space.database, lambda: str(bulk.stored_model(space.store)))
            Ledger(space.home, space.documents, store, Index(store, 0), space.events, space.now).finish_intent()


def _what_is_embedded(row: Row) -> str:
    return digest([row.memory.memory, row.memory.speaker])
