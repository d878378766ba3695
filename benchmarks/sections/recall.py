"""Recall@10 on LoCoMo, on PrefEval, and on PrefEval with a LoCoMo chat in each store."""

import json
from dataclasses import dataclass, replace
from itertools import cycle
from pathlib import Path
from statistics import fmean
from typing import Any

from benchmarks.plan import BenchmarkError, Plan, Sizes, Table
from benchmarks.stores import scratch
from benchmarks.systems import Memory, Message, Run, System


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
    return {system.name: {name: await recall(system, users) for name, users in sets.items()} for system in plan.systems}


def load_sets(folder: Path, sizes: Sizes) -> dict[str, list[User]]:
    locomo, prefeval = (_read(folder / name, sizes) for name in ("locomo.jsonl", "prefeval.jsonl"))
    mixed = [
        replace(user, runs=chat.runs + user.runs, message_ids=chat.message_ids + user.message_ids)
        for user, chat in zip(prefeval, cycle(locomo))
    ]
    return {"locomo": locomo, "prefeval": prefeval, "mixed": mixed}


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
    lines = file.read_bytes().splitlines()[: sizes.recall_users]
    return [_user(json.loads(line), sizes.recall_runs) for line in lines]


def _user(line: dict[str, Any], run_limit: int | None) -> User:
    kept = line["runs"][:run_limit]
    message_ids = [message["id"] for run in kept for message in run["messages"]]
    runs = [
        Run([Message(message["content"], message["name"]) for message in run["messages"]], run["run"], run["timestamp"])
        for run in kept
    ]
    questions = [Question(question["query"], frozenset(question["evidence"])) for question in line["questions"]]
    if run_limit:
        questions = [question for question in questions if question.evidence.issubset(message_ids)]
    return User(line["user"], runs, message_ids, questions)
