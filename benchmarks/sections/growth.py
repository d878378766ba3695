"""Resident memory and disk over a long run of single adds."""

from benchmarks.corpus import statements, take
from benchmarks.plan import Plan, Table
from benchmarks.stores import USER, folder_mb, scratch
from benchmarks.systems import OURS
from benchmarks.timing import milliseconds, percentiles

STAGES = ("first_quarter", "second_quarter", "third_quarter", "last_quarter")


async def measure(plan: Plan) -> Table:
    texts = statements(USER)
    table: Table = {}
    with scratch() as folder:
        async with OURS.serve(folder) as memory:
            for stage in STAGES:
                batch = take(texts, plan.sizes.long_run_adds // len(STAGES))
                adds = [await milliseconds(memory.add(USER, text)) for text in batch]
                footprint = {"resident_mb": memory.session.resident_mb(), "disk_mb": folder_mb(folder)}
                table[stage] = footprint | percentiles("add", adds)
    return table
