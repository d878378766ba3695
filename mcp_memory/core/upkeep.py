"""What runs beside the calls: loading the libraries, and keeping the tables compact."""

import logging
import time
from collections.abc import Callable

import anyio
import anyio.to_thread

from mcp_memory.core.workspace import COMPACT_AT_A_LULL, COMPACT_AT_ONCE, Workspace
from mcp_memory.errors import McpMemoryError

logger = logging.getLogger("mcp_memory")

# Imports hold the interpreter, so they wait until a client has had time to list the tools.
_HEAD_START_SECONDS = 0.05
_LULL_SECONDS = 0.25
_EVENT_SECONDS = 30 * 86_400


async def warm_up(space: Workspace) -> None:
    """Loads LanceDB and the model side by side. A call that needs one sooner waits for it."""

    async def run(step: Callable[[], object]) -> None:
        try:
            await anyio.to_thread.run_sync(step, abandon_on_cancel=True)
        except McpMemoryError as error:
            logger.warning("%s", error)  # The first call that needs the step repeats it, and reports the error.

    await anyio.sleep(_HEAD_START_SECONDS)
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(run, space.database.load)
        tasks.start_soon(run, space.embedder.load)


async def keep_tidy(space: Workspace) -> None:
    """Compacts after a run of writes, and every `purge_seconds` if anybody has written, so that deleted text goes."""
    ledger = space.ledger
    while True:
        await tidy(space)
        with anyio.move_on_after(space.settings.purge_seconds):
            await space.compaction_due.next.wait()
            while COMPACT_AT_A_LULL <= ledger.turns_since_compaction < COMPACT_AT_ONCE:
                with anyio.move_on_after(_LULL_SECONDS) as lull:
                    await space.compaction_due.next.wait()
                if lull.cancelled_caught:
                    break


async def tidy(space: Workspace) -> None:
    def compact_if_needed() -> None:
        if space.documents.intent() or space.store.table.old_versions() or space.events.table.old_versions():
            with space.writing():
                space.events.delete(space.events.succeeded_before(time.time() - _EVENT_SECONDS))
                space.ledger.compact()
        space.ledger.turns_since_compaction = 0

    try:
        await space.write(compact_if_needed)
    except McpMemoryError as error:
        logger.warning("Could not compact the store, and will try again: %s", error)
