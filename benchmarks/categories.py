"""How often a memory gets a right category, none, or a wrong one.

    python benchmarks/categories.py

The memories in data/categories.jsonl are model-labelled with every category that would be acceptable, and held out:
tune on categories_tune.jsonl. The exit status is 1 if too many are wrong.
"""

import json
import sys
import tempfile
from collections import Counter
from pathlib import Path

import anyio

from mcp_memory import AsyncMemory, Settings

MOST_WRONG = 0.1


async def report() -> int:
    lines = (Path(__file__).parent / "data" / "categories.jsonl").read_text(encoding="utf-8").splitlines()
    verdicts: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as folder:
        async with AsyncMemory(Settings(dir=folder, uri=None)) as memory:
            for case in map(json.loads, lines):
                (added,) = (await memory.add(case["text"])).results
                given = set((await memory.get(added.id)).categories)
                verdicts["wrong" if given - set(case["categories"]) else "right" if given else "none"] += 1
    for verdict in ("right", "none", "wrong"):
        print(f"{verdict:<7}{verdicts[verdict]:>3} of {len(lines)}  {verdicts[verdict] / len(lines):.0%}")
    return 0 if verdicts["wrong"] <= MOST_WRONG * len(lines) else 1


if __name__ == "__main__":
    sys.exit(anyio.run(report))
