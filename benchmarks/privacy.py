"""Count the secrets that the privacy guard misses and the ordinary texts that it refuses, at b7030fc and now.

    python benchmarks/privacy.py [DATA] [--code FOLDER]...

The labelled texts in benchmarks/data are always scored. They are model-labelled, and the check set was written apart
from the rules. DATA is a JSON Lines file, or a folder of them, in the format of the retrieval
benchmark. FOLDER holds packages, such as site-packages or node_modules. The rules were tuned on half of the packages,
chosen by a hash of the name; the other half is scored.

Every refusal of a chat or of code counts as an error, though some hold a sample password. Misses in code are counted
on lines that assign a string to a name such as `password` or `api_key`, with a generated value put in its place.
"""

import argparse
import gzip
import json
import random
import re
import string
import subprocess
import time
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from mcp_memory.rules.privacy.detection import find_credential

Check = Callable[[str], str | None]

HERE = Path(__file__).parent
RELEASED_PATTERNS = "b7030fc:mcp_memory/rules/privacy.py"
SOURCES = {".py", ".js", ".ts", ".md", ".rst", ".txt", ".toml", ".yaml", ".yml", ".cfg", ".sh", ".pm", ".pod"}
LONGEST_PASSAGE = 4_000
# Only these passages can trouble a guard. Counting the rest would make any rate look small.
ABOUT_SECRETS = re.compile(r"pass|pwd|secret|token|key|auth|credential|login", re.IGNORECASE)
ASSIGNED_STRING = re.compile(
    r"""(?:(?P<password>password|passwd|passphrase)|secret|(?:api|access|auth|secret|private)_?(?:key|token))"""
    r"""["']?\]? ?[=:] ?b?["'](?P<value>[^"'\n]*)["']""",
    re.IGNORECASE,
)


def released_check() -> Check:
    source = subprocess.run(["git", "show", RELEASED_PATTERNS], cwd=HERE, capture_output=True, check=True).stdout
    module: dict[str, Any] = {}
    exec(source, module)
    check: Check = module["find_credential"]
    return check


def read_labelled(file: Path) -> tuple[list[str], list[str]]:
    rows = [json.loads(line) for line in file.read_bytes().splitlines()]
    return [row["text"] for row in rows if row["secret"]], [row["text"] for row in rows if not row["secret"]]


def read_chats(file: Path) -> Iterator[str]:
    with (gzip.open if file.suffix == ".gz" else open)(file, "rt", encoding="utf-8") as lines:
        for user in map(json.loads, lines):
            yield from (message["content"] for run in user["runs"] for message in run["messages"])
            yield from (question["query"] for question in user["questions"])


def read_code(folders: list[Path], *, tuned_on: bool) -> list[str]:
    """The distinct paragraphs that speak of secrets, from one half of the packages."""
    passages: set[str] = set()
    for package in (each for folder in folders for each in folder.iterdir()):
        name = re.split(r"[-_.]", package.name.lower().lstrip("_"))[0]
        if (zlib.crc32(name.encode()) % 2 == 0) != tuned_on:
            continue
        for file in (package, *package.rglob("*")):
            if file.is_file() and (file.suffix in SOURCES or file.name == "METADATA"):
                paragraphs = file.read_text(encoding="utf-8", errors="replace").split("\n\n")
                passages.update(each for each in paragraphs if len(each) <= LONGEST_PASSAGE)
    return sorted(filter(ABOUT_SECRETS.search, passages))


def planted(passages: list[str]) -> Iterator[str]:
    chance = random.Random(0)
    letters = string.ascii_letters + string.digits
    for line in sorted({line.strip() for passage in passages for line in passage.splitlines()}):
        if match := ASSIGNED_STRING.search(line):
            if match["password"]:
                value = chance.choices(letters + "!#$%&*@", k=chance.randint(8, 20))
            else:
                value = chance.choices(chance.choice([letters, "0123456789abcdef"]), k=chance.randint(20, 48))
            yield line[: match.start("value")] + "".join(value) + line[match.end("value") :]


def report(name: str, secrets: list[str], ordinary: list[str], checks: dict[str, Check]) -> None:
    for version, check in checks.items():
        check("The password is kept in vault 2024-abcdefghijkl")  # compiles the patterns
        missed = sum(not check(text) for text in secrets)
        started = time.process_time()
        refused = sum(bool(check(text)) for text in ordinary)
        microseconds = (time.process_time() - started) / max(1, len(ordinary)) * 1e6
        misses = f"{missed:,} of {len(secrets):,}" if secrets else ""
        print(f"| {name} | {version} | {misses} | {refused:,} of {len(ordinary):,} | {microseconds:,.0f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, nargs="?", metavar="DATA")
    parser.add_argument("--code", type=Path, action="append", default=[], metavar="FOLDER")
    arguments = parser.parse_args()
    data = arguments.data
    chats = [] if data is None else [data] if data.is_file() else sorted(data.glob("*.jsonl*"))
    if data and not chats:
        parser.error(f"no JSON Lines file at {data}")
    for folder in arguments.code:
        if not folder.is_dir():
            parser.error(f"{folder} is not a folder")

    checks = {"b7030fc": released_check(), "now": find_credential}
    print("| Texts | Version | Secrets missed | Ordinary texts refused | CPU µs a text |\n|---|---|---|---|---|")
    for file in sorted(HERE.glob("data/secrets_*.jsonl")):
        report(file.name, *read_labelled(file), checks)
    for file in chats:
        report(file.name, [], list(read_chats(file)), checks)
    if arguments.code:
        # A package may be bundled inside another of the other half.
        seen = set(read_code(arguments.code, tuned_on=True))
        passages = [each for each in read_code(arguments.code, tuned_on=False) if each not in seen]
        report("code, not tuned on", list(planted(passages)), passages, checks)


if __name__ == "__main__":
    main()
