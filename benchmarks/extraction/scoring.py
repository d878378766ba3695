"""Runs each conversation through the product, and compares what the store then holds with its labels."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from mcp_memory import AsyncMemory
from mcp_memory.errors import ExtractionError

CONVERSATIONS = Path(__file__).with_name("conversations.yaml")
SAID_AT = "2026-03-11T10:00:00Z"
KNOWN_SINCE = "2025-09-01T10:00:00Z"


@dataclass(frozen=True)
class Case:
    """conversations.yaml explains the fields."""

    name: str
    chat: Sequence[dict[str, str]]
    example: Sequence[str]
    known: Sequence[str] = ()
    expected: Sequence[str] = ()
    forbidden: Sequence[str] = ()
    most: int | None = None
    group: bool = False
    options: dict[str, Any] = field(default_factory=dict)

    @property
    def messages(self) -> list[dict[str, str]]:
        return [
            {"role": who, "content": text} if who.islower() else {"role": "user", "name": who, "content": text}
            for turn in self.chat
            for who, text in turn.items()
        ]


@dataclass(frozen=True)
class Score:
    case: Case
    held: Sequence[str]
    error: str | None = None

    @property
    def missed(self) -> list[str]:
        return [each for each in self.case.expected if self.error or not self._holds(each)]

    @property
    def forbidden(self) -> list[str]:
        return [each for each in self.case.forbidden if self._holds(each)]

    @property
    def surplus(self) -> int:
        most = len(self.case.expected) + 1 if self.case.most is None else self.case.most
        return max(0, len(self.held) - most)

    @property
    def passed(self) -> bool:
        return not (self.error or self.missed or self.forbidden or self.surplus)

    def _holds(self, label: str) -> bool:
        return any(all(re.search(part, text, re.IGNORECASE) for part in label.split(" & ")) for text in self.held)


def cases() -> list[Case]:
    return [Case(name, **fields) for name, fields in yaml.safe_load(CONVERSATIONS.read_bytes()).items()]


async def score(memory: AsyncMemory, case: Case) -> Score:
    ids = {"run_id": case.name} if case.group else {"user_id": case.name}
    for text in case.known:
        await memory.add(text, infer=False, timestamp=KNOWN_SINCE, **ids)
    error = None
    try:
        await memory.add(messages=case.messages, timestamp=SAID_AT, async_mode=False, **case.options, **ids)
    except ExtractionError as failure:
        error = str(failure)
    found = (await memory.get_all(scope_match="broad", page_size=200, **ids)).results
    return Score(case, [f"[{each.user_id}] {each.memory}" if case.group else each.memory for each in found], error)


def report(scores: Sequence[Score]) -> str:
    lines = []
    for each in (each for each in scores if not each.passed):
        faults = {"error": each.error, "missed": each.missed, "forbidden": each.forbidden, "surplus": each.surplus}
        lines += [each.case.name, *(f"  {name}: {fault}" for name, fault in faults.items() if fault)]
        lines.append(f"  held: {each.held}")
    expected = sum(len(each.case.expected) for each in scores)
    forbidden = sum(len(each.case.forbidden) for each in scores)
    totals = [
        f"Conversations passed: {sum(each.passed for each in scores)} of {len(scores)}",
        f"Expected facts held: {expected - sum(len(each.missed) for each in scores)} of {expected}",
        f"Forbidden facts held: {sum(len(each.forbidden) for each in scores)} of {forbidden}",
        f"Surplus memories: {sum(each.surplus for each in scores)}",
        f"Failed jobs: {sum(each.error is not None for each in scores)}",
    ]
    return "\n".join([*lines, *totals])
