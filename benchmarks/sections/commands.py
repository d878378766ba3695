"""The everyday commands from start to exit, on their own and with an engine running."""

import subprocess
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from time import perf_counter

from benchmarks.corpus import questions, statements
from benchmarks.plan import BenchmarkError, Figures, Plan, Table
from benchmarks.stores import USER, everyday_store, scratch
from benchmarks.systems import OURS, SHARED


async def measure(plan: Plan) -> Table:
    asked, texts = questions("commands"), (f"Lately: {text}" for text in statements("commands"))
    with scratch(copy_of=await everyday_store(OURS, plan.sizes.memories)) as folder:
        alone = _medians(folder, asked, texts, plan.sizes.starts)
        async with SHARED.serve(folder) as memory:
            await memory.find(USER, next(asked))
            return {"alone": alone, "through_the_engine": _medians(folder, asked, texts, plan.sizes.starts)}


def _medians(folder: Path, asked: Iterator[str], texts: Iterator[str], rounds: int) -> Figures:
    commands = {
        "add_s": lambda: ["add", next(texts)],
        "search_s": lambda: ["search", next(asked)],
        "list_s": lambda: ["list"],
        "context_with_a_query_s": lambda: ["context", "--query", next(asked)],
    }
    return {name: median(_seconds(folder, words()) for _ in range(rounds)) for name, words in commands.items()}


def _seconds(folder: Path, words: list[str]) -> float:
    launch, started = OURS.launch(folder), perf_counter()
    done = subprocess.run([launch.command[0], *words, "--user-id", USER], env=launch.environment, capture_output=True)
    if done.returncode or not done.stdout:
        raise BenchmarkError(f"`{words[0]}` gave no result: {done.stderr.decode()}")
    return perf_counter() - started
