"""Results as Markdown tables."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict

from benchmarks.catalogue import SECTIONS
from benchmarks.plan import Results, Sizes, Table
from benchmarks.systems import SYSTEMS
from benchmarks.targets import TARGETS, Target

LABELS = {name: system.title for name, system in SYSTEMS.items()} | {
    "locomo": "LoCoMo",
    "prefeval": "PrefEval",
    "mixed": "PrefEval beside a chat",
    "beam": "BEAM",
    "everyday_right_first": "Everyday: right first",
    "everyday_right_in_three": "Right in three",
    "everyday_stale_ahead": "Stale ahead",
    "everyday_unanswerable_flagged": "No answer, flagged",
    "everyday_answerable_flagged": "Answerable, flagged",
    "small_store": "1 user, {memories:,} memories",
    "large_store": "1 user, {large_store:,} (synthetic vectors)",
    "huge_store": "1 user, {huge_store:,} (synthetic vectors)",
    "user_alone": "1 user, {memories_per_user:,}",
    "many_users": "{users:,} users, {memories_per_user:,} each",
    "import": "{imported:,} memories",
    "longer_import": "Four times as many",
    "history": "A ChatGPT export, five times as many messages",
    "one_client": "1 client",
    "many_clients": "{clients} clients",
    "one_replica": "1 replica",
    "two_replicas": "2 replicas",
    "verbatim": "Verbatim adds, model idle",
    "model_hangs": "Queued adds, model hanging",
    "further_client": "shared, a further client",
    "on_a_bucket": "mcp-memory on SeaweedFS",
    "one_writer_adds_per_second": "Adds a second, 1 writer",
    "many_writers_adds_per_second": "Adds a second, {clients} writers",
    "cold_searches": "Four cold searches",
    "wide_filter": "An OR of 1,000 keywords",
    "long_adds": "Two adds of 60,000 characters",
    "combining_marks": "A query of 62,000 combining marks",
}
UNITS = {"ms": "ms", "s": "s", "mb": "MB"}


def markdown(results: Results, sizes: Sizes) -> str:
    verdicts = [_verdict(target, results.get(section, {})) for section in TARGETS for target in TARGETS[section]]
    parts = ["### Targets", _table(["Measure", "Target", "Measured", "Result"], verdicts)]
    for name, section in SECTIONS.items():
        if name in results:
            parts += [f"### {section.heading.format_map(asdict(sizes))}", _figures(results[name], sizes)]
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
    columns = list(dict.fromkeys([*(name for name in SYSTEMS if name in table), *table]))
    names = dict.fromkeys(name for column in columns for name in table[column])
    rows = [
        [label(name, sizes), *(number(table[column][name]) if name in table[column] else "" for column in columns)]
        for name in names
    ]
    return _table(["", *(label(column, sizes) for column in columns)], rows)


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])
