"""Add and search latency, resident memory and disk, for one user whose memories arrive one at a time."""

from time import perf_counter

from benchmarks.corpus import questions, take
from benchmarks.plan import Figures, Plan, Sizes, Table
from benchmarks.stores import USER, add_singly, everyday_name, filling, folder_mb
from benchmarks.systems import OURS, System
from benchmarks.systems.model import embed
from benchmarks.timing import percentiles

WARM_UPS = 5


async def measure(plan: Plan) -> Table:
    return {system.name: await _measure(system, plan.sizes) for system in plan.systems}


async def _measure(system: System, sizes: Sizes) -> Figures:
    asked = questions("speed")
    warm_ups, queries = take(asked, WARM_UPS), take(asked, sizes.samples)
    async with filling(system, everyday_name(sizes.memories)) as (memory, folder):
        adds = await add_singly(memory, sizes.memories)
        footprint = {"resident_mb": memory.session.resident_mb(), "disk_mb": folder_mb(folder)}
        await memory.time_searches(USER, warm_ups)
        searches = await memory.time_searches(USER, queries)
        footprint["resident_after_searches_mb"] = memory.session.resident_mb()
    tenth = sizes.memories // 10
    return {
        **percentiles("search", searches),
        **percentiles("add", adds),
        "first_adds_p50_ms": percentiles("add", adds[:tenth])["add_p50_ms"],
        "last_adds_p50_ms": percentiles("add", adds[-tenth:])["add_p50_ms"],
        **footprint,
        **(_bare_embedding(queries) if system is OURS else {}),
    }


def _bare_embedding(queries: list[str]) -> Figures:
    times = []
    for query in queries:
        started = perf_counter()
        embed(query)
        times.append((perf_counter() - started) * 1000)
    return {"bare_embedding_p50_ms": percentiles("embedding", times)["embedding_p50_ms"]}
