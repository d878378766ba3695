"""Checking a store, and repairing it."""

from functools import partial

import anyio.to_thread

from mcp_memory.core.use_cases import UseCases, reads
from mcp_memory.records import RepairReport


class Maintaining(UseCases):
    @reads
    def check(self) -> None:
        """Raises unless the store opens, and fits this release and the embedding model."""
        self._runtime.store.memories.mark()

    @reads
    def verify(self) -> int:
        """Reads every file and row, and returns the number of memories. Raises `DamageError` with the files' names."""
        self._check_unbound("read the whole store")
        return self._runtime.store.read_everything()

    async def repair(self, *, dry_run: bool = False) -> RepairReport:
        """Sets damaged files aside, keeps all that can be read, and says what is lost. `dry_run` only says."""
        self._check_unbound("repair the store")
        self._check_writable()
        # Not as other writes are run: those begin with a look at a file that may be the damaged one.
        return await anyio.to_thread.run_sync(partial(self._runtime.store.repair, dry_run=dry_run))
