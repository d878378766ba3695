"""What runs beside the calls: loading the libraries, tending captured turns, and keeping the tables compact."""

import logging
from collections.abc import Callable

import anyio

from mcp_memory.core.hooks import tending
from mcp_memory.core.runtime import COMPACT_AT_A_LULL, COMPACT_AT_ONCE, Runtime
from mcp_memory.core.threads import run_abandonable
from mcp_memory.errors import McpMemoryError

logger = logging.getLogger("mcp_memory")

# Imports hold the interpreter, so they wait until a client has had time to list the tools.
_HEAD_START_SECONDS = 0.05
_LULL_SECONDS = 0.25


async def warm_up(runtime: Runtime) -> None:
    """Loads LanceDB and the model side by side. A call that needs one sooner waits for it."""

    async def run(step: Callable[[], object]) -> None:
        try:
            await run_abandonable(step)
        except McpMemoryError as error:
            logger.warning("%s", error)  # The first call that needs the step repeats it, and reports the error.

    await anyio.sleep(_HEAD_START_SECONDS)
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(run, runtime.store.warm_up)
        tasks.start_soon(run, runtime.load_model)


async def keep_tidy(runtime: Runtime) -> None:
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(tending.keep_storing, runtime)
        tasks.start_soon(tending.keep_ageing, runtime)
        await _keep_compact(runtime)


async def _keep_compact(runtime: Runtime) -> None:
    """Compacts after a run of writes, and every `purge_seconds` if anybody has written, so that deleted text goes."""
    while True:
        await tidy(runtime)
        with anyio.move_on_after(runtime.settings.purge_seconds):
            await runtime.compaction_due.next.wait()
            while COMPACT_AT_A_LULL <= runtime.store.writes_since_compaction < COMPACT_AT_ONCE:
                with anyio.move_on_after(_LULL_SECONDS) as lull:
                    await runtime.compaction_due.next.wait()
                if lull.cancelled_caught:
                    break


async def tidy(runtime: Runtime) -> None:
    def compact_if_needed() -> None:
        runtime.store.writes_since_compaction = 0
        if runtime.store.purge_debt():
            with runtime.store.transaction() as transaction:
                transaction.compact()

    try:
        await runtime.write(compact_if_needed)
    except McpMemoryError as error:
        logger.warning("Could not compact the store, so deleted text stays in its files for now: %s", error)
