"""From spawning a server on a filled store to its tool list, and to its first search result.

`shared` is a first client, which has to start the engine. `further_client` finds it running.
"""

from collections import defaultdict
from pathlib import Path
from statistics import median
from time import perf_counter

import anyio

from benchmarks.corpus import questions
from benchmarks.plan import Figures, Plan, Table
from benchmarks.stores import USER, everyday_store, scratch
from benchmarks.systems import OURS, RELEASED, SHARED, System, chosen

HEAVY_LIBRARIES = ("lancedb", "fastembed", "onnxruntime")
PATIENCE_SECONDS = 30


async def measure(plan: Plan) -> Table:
    systems = chosen(plan, SHARED, RELEASED)
    starts: dict[str, list[Figures]] = defaultdict(list)
    # In turns, so that a busy moment falls on all alike. The first round only warms the file cache.
    for _ in range(1 + plan.sizes.starts):
        for system in systems:
            with scratch(copy_of=await everyday_store(system, plan.sizes.memories)) as folder:
                for name, figures in (await _starts(system, folder)).items():
                    starts[name].append(figures)
    table = {name: _medians(times[1:]) for name, times in starts.items()}
    if OURS in systems:
        table[OURS.name]["lists_before_loading"] = float(await _lists_before_loading())
    return table


async def _starts(system: System, folder: Path, is_further: bool = False) -> Table:
    query = next(questions("a further client" if is_further else "startup"))
    started = perf_counter()
    async with system.serve(folder) as memory:
        listed = perf_counter()
        await memory.find(USER, query)
        figures = {"tools_list_s": listed - started, "first_search_s": perf_counter() - started}
        if is_further:
            return {"further_client": figures}
        return {system.name: figures} | (await _starts(system, folder, is_further=True) if system is SHARED else {})


def _medians(starts: list[Figures]) -> Figures:
    return {name: median(start[name] for start in starts) for name in starts[0]}


async def _lists_before_loading() -> bool:
    """Whether the tools are listed while importing LanceDB or the model's runtime never returns."""
    listed = False
    with scratch() as folder, scratch() as stand_ins:
        for library in HEAVY_LIBRARIES:
            (stand_ins / f"{library}.py").write_text("import threading\nthreading.Event().wait()\n")
        with anyio.move_on_after(PATIENCE_SECONDS):
            async with OURS.serve(folder, PYTHONPATH=stand_ins):
                listed = True
    return listed
