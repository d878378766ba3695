"""Each target as a figure and a bound. Speeds are ratios within one run of one section."""

import operator
from collections.abc import Callable
from dataclasses import dataclass

from benchmarks.plan import Table

PEERS = ("mem0", "service")
COMPARISONS = {"≥": operator.ge, "≤": operator.le, "<": operator.lt, ">": operator.gt, "=": operator.eq}
SAME = 1.1  # "as fast as" and "level" allow a tenth for noise

Figure = Callable[[Table], float]


@dataclass(frozen=True)
class Target:
    measure: str
    figure: Figure  # raises KeyError if the table lacks a row that it needs
    comparison: str
    bound: float

    def is_met(self, value: float) -> bool:
        return bool(COMPARISONS[self.comparison](value, self.bound))


def cell(row: str, name: str) -> Figure:
    return lambda table: table[row][name]


def ours(name: str) -> Figure:
    return cell("ours", name)


def ratio(above: Figure, below: Figure) -> Figure:
    return lambda table: above(table) / below(table)


def rows(above: str, below: str, name: str) -> Figure:
    return ratio(cell(above, name), cell(below, name))


def lead(name: str, row: str = "ours") -> Figure:
    """How many times as fast as the faster peer. It takes both peers to know which that is."""
    return lambda table: min(table[peer][name] for peer in PEERS) / table[row][name]


def inverse(figure: Figure) -> Figure:
    return lambda table: 1 / figure(table)


def gain_from_writers(row: str) -> Figure:
    return ratio(cell(row, MANY_WRITERS), cell(row, "one_writer_adds_per_second"))


def import_overhead(row: str) -> Figure:
    return ratio(cell(row, "import_s"), cell(row, "bare_embedding_s"))


def disturbance(case: str, call: str) -> Figure:
    return ratio(cell(case, f"{call}_p95_ms"), cell("idle", f"{call}_p50_ms"))


SEARCH, ADD, MANY_WRITERS = "search_p50_ms", "add_p50_ms", "many_writers_adds_per_second"

TARGETS: dict[str, list[Target]] = {
    "recall": [
        Target("Recall@10, LoCoMo", ours("locomo"), "≥", 0.83),
        Target("Recall@10, PrefEval", ours("prefeval"), "≥", 0.885),
        Target("Recall@10, PrefEval beside a LoCoMo chat", ours("mixed"), "≥", 0.846),
        Target("Recall@10, BEAM", ours("beam"), "≥", 0.56),
        Target("Right memory first, everyday questions", ours("everyday_right_first"), "≥", 0.76),
        Target("Stale fact ahead of its correction", ours("everyday_stale_ahead"), "<", 0.3),
        Target("Questions without an answer that are flagged", ours("everyday_unanswerable_flagged"), "≥", 0.7),
        Target("Questions with an answer that are flagged", ours("everyday_answerable_flagged"), "≤", 0.2),
    ],
    "prompts": [
        Target("Silent on prompts that nothing bears on", cell("held out", "silent"), "≥", 0.9),
        Target("The right memory for prompts that ask for one", cell("held out", "right_memory"), "≥", 0.75),
    ],
    "speed": [
        Target("Search p50: faster peer ÷ ours", lead(SEARCH), "≥", 5),
        Target("Search p50: faster peer ÷ ours through the relay", lead(SEARCH, "shared"), "≥", 5),
        Target("Search p50: ours ÷ the last release", rows("ours", "released", SEARCH), "≤", SAME),
        Target("Add p50: ours ÷ the last release", rows("ours", "released", ADD), "≤", SAME),
        Target("Search p50 ÷ bare embedding", ratio(ours(SEARCH), ours("bare_embedding_p50_ms")), "≤", 4),
        Target("Add p50: faster peer ÷ ours", lead(ADD), ">", 1),
        Target("Add p95 ÷ p50", ratio(ours("add_p95_ms"), ours(ADD)), "≤", 3),
        Target("Last tenth of the adds ÷ first", ratio(ours("last_adds_p50_ms"), ours("first_adds_p50_ms")), "≤", 1.5),
        Target("Resident memory: ours ÷ Mem0", rows("ours", "mem0", "resident_mb"), "<", 1),
        Target("Data folder, MB", ours("disk_mb"), "<", 30),
    ],
    "startup": [
        Target("Start to `tools/list`: faster peer ÷ ours", lead("tools_list_s"), "≥", 2),
        Target("Start to first result: faster peer ÷ ours", lead("first_search_s"), "≥", 1),
        Target(
            "The same, engine running",
            lead("first_search_s", "further_client"),
            "≥",
            10,
        ),
        Target("Cold to first result ÷ the last release's", rows("shared", "released", "first_search_s"), "≤", 1.2),
        Target("Cold to `tools/list` ÷ the last release's", rows("shared", "released", "tools_list_s"), "≤", 1.2),
        Target("Lists tools before LanceDB and the model load (1 is yes)", ours("lists_before_loading"), "=", 1),
    ],
    "five_clients": [
        Target("A further client's memory, MB", cell("shared", "each_further_client_mb"), "≤", 30),
        Target("Five clients ÷ five of the leaner peer", inverse(lead("five_clients_mb", "shared")), "<", 0.5),
    ],
    "writers": [
        Target("Adds a second on a folder: many writers ÷ one", gain_from_writers("ours"), "≥", 2.5),
        Target("The same on SeaweedFS", gain_from_writers("on_a_bucket"), "≥", 2.5),
        *(Target(f"Many writers: ours ÷ {peer}", rows("ours", peer, MANY_WRITERS), ">", 1) for peer in PEERS),
    ],
    "fairness": [
        Target(f"Another user's {call} p95 during {case.replace('_', ' ')} ÷ idle p50", disturbance(case, call), "≤", 5)
        for case in ("cold_searches", "wide_filter", "long_adds", "combining_marks")
        for call in ("search", "add")
    ],
    "scale": [
        Target("Search: large store ÷ small", rows("large_store", "small_store", SEARCH), "≤", 4),
        Target(
            "Start to first result: large store ÷ small", rows("large_store", "small_store", "first_search_s"), "≤", 2
        ),
        Target("Search: huge store ÷ small", rows("huge_store", "small_store", SEARCH), "≤", 12),
        Target("Resident memory with the huge store, MB", cell("huge_store", "resident_mb"), "≤", 1500),
    ],
    "many_users": [
        Target("Repeated search: among many users ÷ alone", rows("many_users", "user_alone", SEARCH), "≤", 1.5),
        Target(
            "A user's first search among many ÷ repeated search alone",
            ratio(cell("many_users", "cold_search_p50_ms"), cell("user_alone", SEARCH)),
            "≤",
            1.5,
        ),
    ],
    "growth": [
        Target("Resident memory after the long run, MB", cell("last_quarter", "resident_mb"), "<", 600),
        Target("Resident memory: end ÷ halfway", rows("last_quarter", "second_quarter", "resident_mb"), "≤", SAME),
    ],
    "importing": [
        Target("Import ÷ bare embedding", import_overhead("import"), "≤", 1.3),
        Target("Import of a chat history ÷ bare embedding", import_overhead("history"), "≤", 1.3),
        Target(
            "Peak memory: four times the import ÷ once", rows("longer_import", "import", "peak_resident_mb"), "≤", SAME
        ),
    ],
    "load": [
        Target("Errors with many HTTP clients", cell("many_clients", "errors"), "=", 0),
        Target("Acknowledged adds lost", cell("many_clients", "lost"), "=", 0),
        Target("Throughput: many clients ÷ one", rows("many_clients", "one_client", "calls_per_second"), "≥", 1),
    ],
    "preferences": [
        Target("`get_preferences` ÷ search", ratio(ours("get_preferences_p50_ms"), ours(SEARCH)), "≤", 2),
    ],
    "background": [
        Target("Queued add ÷ verbatim add", rows("model_hangs", "verbatim", ADD), "≤", SAME),
        Target("Search: model hanging ÷ idle", rows("model_hangs", "verbatim", SEARCH), "≤", SAME),
    ],
}
