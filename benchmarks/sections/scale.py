"""Search in very large partitions, and among very many users, each against its small counterpart."""

from pathlib import Path
from random import Random
from statistics import median
from time import perf_counter

from benchmarks import synthetic
from benchmarks.corpus import questions, statements, take
from benchmarks.plan import Figures, Plan, Sizes, Table
from benchmarks.stores import USER, filled
from benchmarks.systems import OURS, Memory, Message, Run
from benchmarks.timing import milliseconds, percentiles

MESSAGES_PER_CALL = 1_000
WARM_UPS = 5


async def measure(plan: Plan) -> Table:
    sizes = plan.sizes
    # Every store is filled before any is timed, so that the two sides of a ratio are taken close together.
    small = await _store([USER], sizes.memories)
    stores = {
        "small_store": small,
        "large_store": synthetic.store(sizes.large_store, sample=small),
        "huge_store": synthetic.store(sizes.huge_store, sample=small),
    }
    return {case: await _one_user(folder, sizes) for case, folder in stores.items()}


async def measure_many_users(plan: Plan) -> Table:
    sizes = plan.sizes
    users = [USER, *(f"user-{number}" for number in range(1, sizes.users))]
    alone, crowded = await _store([USER], sizes.memories_per_user), await _store(users, sizes.memories_per_user)
    return {"user_alone": await _one_user(alone, sizes), "many_users": await _many_users(crowded, users[1:], sizes)}


async def _store(users: list[str], each: int) -> Path:
    async def fill(memory: Memory) -> None:
        for user in users:
            messages = [Message(text) for text in take(statements(user), each)]
            for start in range(0, each, MESSAGES_PER_CALL):
                await memory.add_run(user, Run(messages[start : start + MESSAGES_PER_CALL]))

    return await filled(OURS, f"{len(users)}-users-of-{each}", fill)


async def _one_user(folder: Path, sizes: Sizes) -> Figures:
    asked = questions("scale")
    starts = [await _start_to_first_result(folder, next(asked)) for _ in range(sizes.starts)]
    async with OURS.serve(folder) as memory:
        first, *_ = await memory.time_searches(USER, take(asked, WARM_UPS))
        searches = await memory.time_searches(USER, take(asked, sizes.samples))
        return {
            **percentiles("search", searches),
            "first_after_start_ms": first,
            "first_search_s": median(starts),
            "resident_mb": memory.session.resident_mb(),
        }


async def _start_to_first_result(folder: Path, query: str) -> float:
    began = perf_counter()
    async with OURS.serve(folder) as memory:
        await memory.find(USER, query)
        return perf_counter() - began


async def _many_users(folder: Path, users: list[str], sizes: Sizes) -> Figures:
    asked = questions("scale")
    sample = Random(0).sample(users, sizes.samples)
    async with OURS.serve(folder) as memory:
        first, *_ = await memory.time_searches(USER, take(asked, WARM_UPS))
        cold = [await milliseconds(memory.find(user, next(asked))) for user in sample]
        repeated = [await milliseconds(memory.find(user, next(asked))) for user in sample]
        return {
            **percentiles("search", repeated),
            **percentiles("cold_search", cold),
            "first_after_start_ms": first,
            "resident_mb": memory.session.resident_mb(),
        }
