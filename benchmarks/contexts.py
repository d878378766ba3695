"""How often get_preferences detects the context of a message.

    python benchmarks/contexts.py [MESSAGES]

MESSAGES is a JSON Lines file of {"context", "message"}. The default, data/contexts.jsonl, is model-labelled and held
out: never tune the detector on it, or copy from it into the examples. The exit status is 1 below the target.
"""

import argparse
import json
import sys
import tempfile
from collections import Counter
from pathlib import Path

import anyio

from mcp_memory import AsyncMemory, Settings

HELD_OUT = Path(__file__).parent / "data" / "contexts.jsonl"
TARGET = 0.85

Tally = Counter[tuple[str, str]]
"""How often each (label, detected context) came up."""


async def tally(memory: AsyncMemory, messages: Path = HELD_OUT) -> Tally:
    """Each message opens a conversation, so one that shows no context counts as wrong."""
    counts: Tally = Counter()
    for each in map(json.loads, messages.read_text(encoding="utf-8").splitlines()):
        counts[each["context"], (await memory.get_preferences(each["message"])).context_tag] += 1
    return counts


def right(counts: Tally) -> int:
    return sum(count for (label, detected), count in counts.items() if label == detected)


async def report(messages: Path) -> int:
    with tempfile.TemporaryDirectory() as folder:
        async with AsyncMemory(Settings(dir=folder, uri=None)) as memory:
            counts = await tally(memory, messages)
    for context in dict.fromkeys(label for label, _ in counts):
        found = Counter({detected: count for (label, detected), count in counts.items() if label == context})
        mistakes = ", ".join(f"{count} as {other}" for other, count in found.most_common() if other != context)
        print(f"{context:<12}{found[context]:>4} of {found.total():<5}{mistakes}")
    share = right(counts) / counts.total()
    print(f"{'all':<12}{right(counts):>4} of {counts.total():<5}{share:.1%} (target {TARGET:.0%})")
    return 0 if share >= TARGET else 1


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("messages", type=Path, nargs="?", default=HELD_OUT)
    sys.exit(anyio.run(report, parser.parse_args().messages))
