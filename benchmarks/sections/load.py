"""Many HTTP clients against one, each making nine searches to one add, all for the same user."""

import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from time import perf_counter

import anyio
from mcp.shared.exceptions import MCPError

from benchmarks.client import http_server, over_http
from benchmarks.corpus import questions, statements
from benchmarks.plan import BenchmarkError, Figures, Plan, Sizes, Table
from benchmarks.stores import USER, everyday_store, scratch
from benchmarks.systems import OURS, Memory
from benchmarks.timing import percentiles

CALLS_PER_ADD = 10


@dataclass
class Traffic:
    queries: Iterator[str] = field(default_factory=lambda: questions("load"))
    texts: Iterator[str] = field(default_factory=lambda: (f"Lately: {text}" for text in statements("load")))
    times: list[float] = field(default_factory=list)
    acknowledged: set[str] = field(default_factory=set)
    errors: int = 0

    async def drive(self, memory: Memory, first_turn: int, deadline: float) -> None:
        turns = count(first_turn)
        while (started := perf_counter()) < deadline:
            try:
                if next(turns) % CALLS_PER_ADD:
                    await memory.find(USER, next(self.queries))
                else:
                    self.acknowledged.add(await memory.add(USER, next(self.texts)))
            except (BenchmarkError, MCPError) as error:
                self.errors += 1
                print(f"load: {error}", file=sys.stderr)
            else:
                self.times.append((perf_counter() - started) * 1000)


async def measure(plan: Plan) -> Table:
    return {"one_client": await _load(1, plan.sizes), "many_clients": await _load(plan.sizes.clients, plan.sizes)}


async def _load(clients: int, sizes: Sizes) -> Figures:
    traffic = Traffic()
    with scratch(copy_of=await everyday_store(OURS, sizes.memories)) as folder:
        async with _http_clients(folder, clients) as memories:
            await memories[0].find(USER, next(traffic.queries))
            started = perf_counter()
            async with anyio.create_task_group() as group:
                for number, memory in enumerate(memories):
                    group.start_soon(traffic.drive, memory, number, started + sizes.load_seconds)
            seconds = perf_counter() - started
        lost = traffic.acknowledged - await _stored_ids(folder)
    return {
        "calls_per_second": len(traffic.times) / seconds,
        **percentiles("call", traffic.times),
        "adds": len(traffic.acknowledged),
        "errors": traffic.errors,
        "lost": len(lost),
    }


@asynccontextmanager
async def _http_clients(folder: Path, clients: int) -> AsyncIterator[list[Memory]]:
    async with AsyncExitStack() as stack:
        server = stack.enter_context(http_server(OURS.name, OURS.launch(folder)))
        yield [OURS.memory(await stack.enter_async_context(over_http(server))) for _ in range(clients)]


async def _stored_ids(folder: Path) -> set[str]:
    """What a new process finds in the folder."""
    ids: set[str] = set()
    page = 1
    async with OURS.serve(folder) as memory:
        while page:
            reply = await memory.session.structured("get_memories", user_id=USER, page=page, page_size=200)
            ids.update(result["id"] for result in reply["results"])
            page = reply.get("next_page")
    return ids
