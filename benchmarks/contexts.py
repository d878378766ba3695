"""How often get_preferences detects the context of a message.

    python benchmarks/contexts.py

The messages in data/ are model-labelled and held out: never tune the detector on them, or copy from them into its
examples. The exit status is 1 if a figure is below the target.
"""

import json
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import anyio

from mcp_memory import AsyncMemory, Settings
from mcp_memory.rules.preferences.contexts import DEFAULT_CONTEXTS

TARGET = 0.85


class Case(NamedTuple):
    message: str
    previous: str | None
    context: str


def labelled(name: str) -> Iterator[tuple[str, str]]:
    for line in (Path(__file__).parent / "data" / f"{name}.jsonl").read_text(encoding="utf-8").splitlines():
        each = json.loads(line)
        yield each["message"], each["context"]


def openings() -> list[Case]:
    return [Case(message, None, context) for message, context in labelled("contexts")]


def switches() -> list[Case]:
    return [each._replace(previous=other) for each in openings() for other in DEFAULT_CONTEXTS if other != each.context]


def follow_ups() -> list[Case]:
    return [Case(message, context, context) for message, context in labelled("follow_ups")]


async def count_right(memory: AsyncMemory, cases: list[Case]) -> int:
    found = [await memory.get_preferences(each.message, previous_context_tag=each.previous) for each in cases]
    return sum(reply.context_tag == case.context for reply, case in zip(found, cases, strict=True))


async def report() -> int:
    shares = []
    with tempfile.TemporaryDirectory() as folder:
        async with AsyncMemory(Settings(dir=folder, uri=None)) as memory:
            for name, cases in (("openings", openings()), ("switches", switches()), ("follow-ups", follow_ups())):
                right = await count_right(memory, cases)
                shares.append(right / len(cases))
                print(f"{name:<11}{right:>4} of {len(cases):<5}{shares[-1]:.1%}")
    return 0 if min(shares) >= TARGET else 1


if __name__ == "__main__":
    sys.exit(anyio.run(report))
