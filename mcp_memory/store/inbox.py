"""Captured turns on their way into the table.

A hook cannot wait for the write lock, so each turn first gets a file of its own, which outlasts the process. Any
process may store it. A transaction's `files` remove what is done with.
"""

import re
import time
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, datetime
from functools import cache
from itertools import product
from typing import Literal, TypeAlias

from pydantic import TypeAdapter, ValidationError

from mcp_memory.records import Json, Scope
from mcp_memory.rules.transcripts import ClientConversation
from mcp_memory.store.digests import digest
from mcp_memory.store.home.protocol import Home

Recording: TypeAlias = Literal["on", "off", "guarded"]
"""Whether an answer is captured. If "guarded", only a process that knows what was taken out of its prompt may."""

_TURNS, _PAUSES, _ERASURES = "inbox", "unrecorded", "erased"
_NEVER_FULL = 2**30
_WRITING_SECONDS = 60
_CHANGE = re.compile(rb"(\d{1,10}\.\d{6}) (on|off|guarded)\n")


@dataclass(frozen=True, slots=True)
class CapturedTurn:
    """It is already without secrets and private passages."""

    scope: Scope
    conversation: ClientConversation
    role: str
    texts: tuple[str, ...]
    at: datetime
    last_day: date
    metadata: Json
    asks_to_forget: bool = False
    """Such a turn is not stored. It stops hooks from recalling the turns that it is about."""


class Inbox:
    def __init__(self, home: Home) -> None:
        self._home = home

    def put(self, turn: CapturedTurn) -> None:
        self._home.append(f"{_TURNS}/{time.time_ns()}-{uuid.uuid4().hex}.json", _codec().dump_json(turn), _NEVER_FULL)

    def names(self) -> list[str]:
        return self._home.names(_TURNS)

    def waiting(self) -> Iterator[tuple[str, CapturedTurn | None]]:
        """Each file's name and turn, oldest first. None for one that a power cut has broken."""
        for name in self.names():
            if (content := self._home.read(name)) is None:
                continue
            try:
                yield name, _codec().validate_json(content)
            except ValidationError:
                begun = name.removeprefix(f"{_TURNS}/").partition("-")[0]
                if not begun.isdecimal() or abs(time.time() - int(begun) / 1e9) > _WRITING_SECONDS:
                    yield name, None

    def within(self, scope: Scope) -> list[str]:
        """The files that an erasure of the scope takes."""
        turns = [name for name, turn in self.waiting() if turn is None or scope.covers(turn.scope)]
        named = [digest(each) for each in (scope.user_id, scope.run_id) if each is not None]
        is_whole = scope.agent_id is None and scope.app_id is None
        return turns + [name for name in self._home.names(_PAUSES) if is_whole and all(each in name for each in named)]

    def note_prompt(self, scope: Scope, at: datetime, recording: Recording) -> None:
        """Says how the answer to a prompt is to be kept. Every prompt is noted, since an earlier one may follow."""
        self._home.append(_pause_file(scope), f"{at.timestamp():.6f} {recording}\n".encode(), _NEVER_FULL)

    def recording(self, scope: Scope, at: datetime) -> Recording:
        earlier = [each for each in self._changes(_pause_file(scope)) if each[0] <= at.timestamp()]
        return max(earlier, key=lambda each: each[0])[1] if earlier else "on"

    def note_erasure(self, scope: Scope, at: datetime) -> None:
        """A hook may still be retrying a turn of the scope."""
        self._home.append(_erasure_file(scope), f"{at.timestamp():.6f} off\n".encode(), _NEVER_FULL)

    def is_erased(self, turn: CapturedTurn) -> bool:
        """Whether it was said before an erasure that would have taken it."""
        covering = {Scope(*ids) for ids in product(*((each, None) for each in turn.scope))}
        return any(at > turn.at.timestamp() for each in covering for at, _ in self._changes(_erasure_file(each)))

    def notes_before(self, moment: datetime) -> list[str]:
        """The files of `note_prompt` and `note_erasure` that have not changed since."""
        names = [*self._home.names(_PAUSES), *self._home.names(_ERASURES)]
        return [name for name in names if all(at < moment.timestamp() for at, _ in self._changes(name))]

    def _changes(self, name: str) -> list[tuple[float, Recording]]:
        """The newest first. A line that a power cut has broken is passed over."""
        found = _CHANGE.findall(self._home.read(name) or b"")
        return [(float(at), state.decode()) for at, state in reversed(found)]


def _pause_file(scope: Scope) -> str:
    return f"{_PAUSES}/{digest(scope.user_id)}-{digest(scope.run_id)}.log"


def _erasure_file(scope: Scope) -> str:
    return f"{_ERASURES}/{digest(scope)}.log"


@cache
def _codec() -> TypeAdapter[CapturedTurn]:
    return TypeAdapter(CapturedTurn)
