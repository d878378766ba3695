"""Recall@10 on LoCoMo, PrefEval, both in one store, and BEAM; and the right answer first to everyday questions."""

import gzip
import json
from dataclasses import dataclass, replace
from itertools import cycle
from pathlib import Path
from statistics import fmean
from typing import Any

from benchmarks import everyday
from benchmarks.plan import BenchmarkError, Figures, Plan, Sizes, Table
from benchmarks.stores import scratch
from benchmarks.systems import Memory, Message, Run, System, chosen

_FILES = ("locomo.jsonl", "prefeval.jsonl", "beam.jsonl.gz")


@dataclass(frozen=True)
class Question:
    query: str
    evidence: frozenset[str]


@dataclass(frozen=True)
class User:
    name: str
    runs: list[Run]
    message_ids: list[str]  # in the order of the runs' messages
    questions: list[Question]


async def measure(plan: Plan) -> Table:
    if plan.data is None:
        raise BenchmarkError("Recall needs --data")
    sets = load_sets(plan.data, plan.sizes)
    return {
        system.name: {name: await recall(system, users) for name, users in sets.items()} | await in_daily_use(system)
        for system in chosen(plan)
    }


def load_sets(folder: Path, sizes: Sizes) -> dict[str, list[User]]:
    locomo, prefeval, beam = (_read(folder / name, sizes) for name in _FILES)
    mixed = [
        replace(user, runs=chat.runs + user.runs, message_ids=chat.message_ids + user.message_ids)
        for user, chat in zip(prefeval, cycle(locomo))
    ]
    return {"locomo": locomo, "prefeval": prefeval, "mixed": mixed, "beam": beam}


async def recall(system: System, users: list[User]) -> float:
    shares: list[list[float]] = [[] for _ in system.rankings]
    for user in users:
        # A store for each user: in the peers, one user's words would move another's keyword scores.
        with scratch() as folder:
            async with system.serve(folder) as memory:
                memory_of = await _store(memory, user)
            for found, settings in zip(shares, system.rankings, strict=True):
                async with system.serve(folder, **settings) as memory:
                    found += await _evidence_found(memory, user, memory_of)
    return max(map(fmean, shares))


async def in_daily_use(system: System) -> Figures:
    """On the held-out set, with no ids given for corrections. A system without workspaces is asked without them."""
    facts, questions = everyday.load(everyday.HELD_OUT)
    found = []
    with scratch() as folder:
        async with system.serve(folder) as memory:
            fact_of = {await memory.add_fact("user", each.text, each.workspace, each.made): each.id for each in facts}
        for settings in system.rankings:
            async with system.serve(folder, **settings) as memory:
                answers = [await memory.ask("user", each.query, each.workspace) for each in questions]
            replies = [everyday.Reply([fact_of[each] for each in ids], match) for ids, match in answers]
            found.append(everyday.figures(questions, replies))
    return {f"everyday_{name}": share for name, share in max(found, key=lambda each: each["right_first"]).items()}


async def _store(memory: Memory, user: User) -> dict[str, str]:
    stored = [memory_id for run in user.runs for memory_id in await memory.add_run(user.name, run)]
    return dict(zip(user.message_ids, stored, strict=True))


async def _evidence_found(memory: Memory, user: User, memory_of: dict[str, str]) -> list[float]:
    shares = []
    for question in user.questions:
        answer = await memory.search(user.name, question.query)
        shares.append(fmean(memory_of[message_id] in answer for message_id in question.evidence))
    return shares


def _read(file: Path, sizes: Sizes) -> list[User]:
    content = gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()
    lines = content.splitlines()[: sizes.recall_users]
    return [_user(json.loads(line), sizes.recall_runs) for line in lines]


def _user(line: dict[str, Any], run_limit: int | None) -> User:
    kept = line["runs"][:run_limit]
    message_ids = [message["id"] for run in kept for message in run["messages"]]
    runs = [Run([_message(each) for each in run["messages"]], run["run"], run["timestamp"]) for run in kept]
    questions = [Question(question["query"], frozenset(question["evidence"])) for question in line["questions"]]
    if run_limit:
        questions = [question for question in questions if question.evidence.issubset(message_ids)]
    return User(line["user"], runs, message_ids, questions)


def _message(message: dict[str, Any]) -> Message:
    return Message(message["content"], message["name"], message.get("role") or "user")
