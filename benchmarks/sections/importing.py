"""`mcp-memory import` of a Mem0 export, from start to exit, against embedding the same texts and nothing else."""

import json
import subprocess
from pathlib import Path
from time import perf_counter

from benchmarks.corpus import statements, take
from benchmarks.plan import BenchmarkError, Figures, Plan, Table
from benchmarks.stores import USER, scratch
from benchmarks.systems import OURS
from benchmarks.systems.model import embed

LONGER_BY = 4


async def measure(plan: Plan) -> Table:
    count = plan.sizes.imported
    texts = take(statements(USER), count * LONGER_BY)
    embed("The model is loaded before the clock starts.")
    # Half before the import and half after, so that a machine that speeds up or slows down favours neither.
    bare_s = _embed_s(texts[: count // 2])
    figures = _import(texts[:count])
    bare_s += _embed_s(texts[count // 2 : count])
    return {"import": figures | {"bare_embedding_s": bare_s}, "longer_import": _import(texts)}


def _embed_s(texts: list[str]) -> float:
    started = perf_counter()
    for text in texts:
        embed(text)
    return perf_counter() - started


def _import(texts: list[str]) -> Figures:
    records = [{"memory": text, "user_id": USER, "created_at": "2025-03-02T22:10:05-08:00"} for text in texts]
    with scratch() as folder:
        file = folder / "mem0.json"
        file.write_text(json.dumps({"results": records}))
        import_s, peak_mb = _timed(file, f"Added {len(texts):,} memories")
        again_s, _ = _timed(file, "Added 0 memories")
    return {"import_s": import_s, "second_import_s": again_s, "peak_resident_mb": peak_mb}


def _timed(file: Path, expected: str) -> tuple[float, float]:
    launch = OURS.launch(file.parent / "store")
    started = perf_counter()
    with subprocess.Popen(
        [launch.command[0], "import", file], env=launch.environment, stdout=subprocess.PIPE, text=True
    ) as process:
        peak_mb = 0.0
        while True:
            peak_mb = max(peak_mb, _peak_mb(process.pid))
            try:
                said, _ = process.communicate(timeout=0.1)
                break
            except subprocess.TimeoutExpired:
                continue
    if expected not in said:
        raise BenchmarkError(f"The import should have said {expected!r}, but said {said!r}")
    return perf_counter() - started, peak_mb


def _peak_mb(pid: int) -> float:
    """The kernel's high-water mark. The figure of getrusage would start at this process's own size."""
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return sum(int(line.split()[1]) for line in lines if line.startswith("VmHWM")) * 1024 / 1e6
