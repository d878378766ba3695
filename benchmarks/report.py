"""Results as Markdown tables."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict

from benchmarks.plan import Results, Sizes, Table
from benchmarks.systems import SYSTEMS
from benchmarks.targets import TARGETS, Target

HEADINGS = {
    "recall": "Recall@10",
    "speed": "{memories:,} memories, added one at a time",
    "startup": "Start-up with {memories:,} memories",
    "scale": "Search at scale",
    "growth": "{long_run_adds:,} single adds",
    "importing": "Import of {imported:,} memories",
    "load": "HTTP load for {load_seconds} s",
    "replicas": "Replicas on a local SeaweedFS",
    "preferences": "Preferences",
    "background": "Background extraction",
}
LABELS = {name: system.title for name, system in SYSTEMS.items()} | {
    "locomo": "LoCoMo",
    "prefeval": "PrefEval",
    "mixed": "PrefEval beside a chat",
    "small_store": "1 user, {memories:,} memories",
    "large_store": "1 user, {large_store:,}",
    "user_alone": "1 user, {memories_per_user:,}",
    "many_users": "{users:,} users, {memories_per_user:,} each",
    "import": "{imported:,} memories",
    "longer_import": "Four times as many",
    "one_client": "1 client",
    "many_clients": "{clients} clients",
    "one_replica": "1 replica",
    "two_replicas": "2 replicas",
    "verbatim": "Verbatim adds, model idle",
    "model_hangs": "Queued adds, model hanging",
}
UNITS = {"ms": "ms", "s": "s", "mb": "MB"}


def markdown(results: Results, sizes: Sizes) -> str:
    verdicts = [_verdict(target, results.get(section, {})) for section in TARGETS for target in TARGETS[section]]
    parts = ["### Targets", _table(["Measure", "Target", "Measured", "Result"], verdicts)]
    for section, heading in HEADINGS.items():
        if section in results:
            parts += [f"### {heading.format_map(asdict(sizes))}", _figures(results[section], sizes)]
    return "\n\n".join(parts)


def label(key: str, sizes: Sizes) -> str:
    if key in LABELS:
        return LABELS[key].format_map(asdict(sizes))
    name, _, unit = key.rpartition("_")
    words = f"{name}, {UNITS[unit]}" if unit in UNITS else key
    return words[0].upper() + words[1:].replace("_", " ")


def number(value: float) -> str:
    if value >= 100 or value == int(value):
        return f"{value:,.0f}"
    return f"{value:#.3g}"


def _verdict(target: Target, table: Table) -> list[str]:
    goal = [target.measure, f"{target.comparison} {target.bound:g}"]
    try:
        value = target.figure(table)
    except KeyError:
        return [*goal, "", "not measured"]
    return [*goal, number(value), "met" if target.is_met(value) else "**missed**"]


def _figures(table: Table, sizes: Sizes) -> str:
    columns = [name for name in SYSTEMS if name in table] or list(table)
    names = dict.fromkeys(name for column in columns for name in table[column])
    rows = [
        [label(name, sizes), *(number(table[column][name]) if name in table[column] else "" for column in columns)]
        for name in names
    ]
    return _table(["", *(label(column, sizes) for column in columns)], rows)


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])
