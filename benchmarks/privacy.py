"""Count the ordinary texts that the privacy guard would refuse, and time it.

    python benchmarks/privacy.py DATA

DATA is a JSON Lines file, or a folder of them, in the format of the retrieval benchmark. The exit status is 1 if a text
is taken for a credential. Personal details are only reported: they are refused in preferences, not in other memories.
"""

import argparse
import json
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

from mcp_memory.rules.privacy.patterns import find_credential, find_personal_detail


def read_texts(path: Path) -> Iterator[str]:
    for file in sorted(path.glob("*.jsonl")) if path.is_dir() else [path]:
        with file.open(encoding="utf-8") as lines:
            for user in map(json.loads, lines):
                yield from (message["content"] for run in user["runs"] for message in run["messages"])
                yield from (question["query"] for question in user["questions"])


def report(check: Callable[[str], str | None], texts: list[str]) -> int:
    """Print what `check` finds and what it costs, and return the number of texts that it refuses."""
    kinds = Counter(filter(None, map(check, texts)))
    # The timed pass comes second, when the patterns are compiled.
    started = time.perf_counter()
    for text in texts:
        check(text)
    microseconds = (time.perf_counter() - started) / len(texts) * 1e6
    print(f"{check.__name__}: {kinds.total()} of {len(texts):,} texts refused, {microseconds:.0f} µs a text")
    for kind, count in kinds.most_common():
        print(f"  {count} with {kind}")
    return kinds.total()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    path = parser.parse_args().data
    texts = list(read_texts(path)) if path.exists() else []
    if not texts:
        parser.error(f"no texts in {path}")
    refused = report(find_credential, texts)
    report(find_personal_detail, texts)
    return 1 if refused else 0


if __name__ == "__main__":
    sys.exit(main())
