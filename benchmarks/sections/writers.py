"""Acknowledged adds a second, from one writer and from many at once, on a folder and on a local SeaweedFS.

Each system is one server, and its writers are calls in flight together on one connection, each for the same user.
"""

from collections.abc import Iterator
from time import perf_counter

import anyio

from benchmarks.corpus import statements
from benchmarks.plan import BenchmarkError, Figures, Plan, Sizes, Table
from benchmarks.stores import USER, scratch
from benchmarks.systems import OURS, PEERS, SHARED, Memory, chosen
from tests.interop.seaweed import BUCKET, seaweed

# One writer and many take turns, so that both meet the same store sizes and the same busy moments.
TURNS = 3


async def measure(plan: Plan) -> Table:
    table: Table = {}
    systems = chosen(plan, SHARED)
    for system in systems:
        with scratch() as folder:
            async with system.serve(folder) as memory:
                table[system.name] = await _rates(memory, plan.sizes, recount=system not in PEERS)
    if OURS in systems:
        with scratch() as folder, seaweed(folder):
            async with OURS.serve(folder, MCP_MEMORY_URI=f"s3://{BUCKET}/writers") as memory:
                table["on_a_bucket"] = await _rates(memory, plan.sizes, recount=True)
    return table


async def _rates(memory: Memory, sizes: Sizes, recount: bool) -> Figures:
    texts = statements("writers")
    await memory.add(USER, next(texts))
    writers = {"one_writer": 1, "many_writers": sizes.clients}
    adds, seconds = dict.fromkeys(writers, 0), dict.fromkeys(writers, 0.0)
    for _ in range(TURNS):
        for name, count in writers.items():
            started = perf_counter()
            adds[name] += await _write(memory, texts, count, until=started + sizes.load_seconds / 6 / TURNS)
            seconds[name] += perf_counter() - started
    if recount:
        stored = (await memory.session.structured("get_memories", user_id=USER, page_size=1))["count"]
        if stored != (acknowledged := 1 + sum(adds.values())):
            raise BenchmarkError(f"{acknowledged} adds were acknowledged, but the store has {stored}")
    return {f"{name}_adds_per_second": adds[name] / seconds[name] for name in writers}


async def _write(memory: Memory, texts: Iterator[str], writers: int, until: float) -> int:
    acknowledged = []

    async def write() -> None:
        while perf_counter() < until:
            acknowledged.append(await memory.add(USER, next(texts)))

    async with anyio.create_task_group() as group:
        for _ in range(writers):
            group.start_soon(write)
    return len(acknowledged)
