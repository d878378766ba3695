"""What probably needs a person's decision. Each judgement is a guess, and changes nothing."""

import re
import tomllib
from collections.abc import Iterator, Sequence
from functools import cache
from importlib.resources import files
from itertools import combinations
from typing import Any

from mcp_memory.records import Concern, Memory
from mcp_memory.rules.preferences import learning
from mcp_memory.rules.search import changes, vantage

_WORD = re.compile(r"\w+")
_NEGATION = re.compile(r"\b(?:no|not|never|avoid|without)\b|n['’]t\b", re.IGNORECASE)
_REPEAT_CLOSENESS = 0.8
_MOST_PREFERENCES = 300


def of_pair(older: Memory, newer: Memory, closeness: float) -> Concern:
    """For two memories of which the newer would have been warned of as outdating the older."""
    one, other = changes.statement(older.memory), changes.statement(newer.memory)
    few, many = sorted((set(one.terms), set(other.terms)), key=len)
    says_the_same = few <= many and one.numbers == other.numbers and _is_negated(older) == _is_negated(newer)
    is_repeat = says_the_same and closeness >= _REPEAT_CLOSENESS and one.has_cue == other.has_cue
    return Concern("repeat" if is_repeat else "outdated", (older, newer))


def is_misfiled(memory: Memory) -> bool:
    """Whether a memory in a workspace is about the person."""
    if memory.workspace is None or not vantage.is_personal(memory.memory):
        return False
    lists, text = _lists(), memory.memory.casefold()
    return (
        not set(lists["private_words"].split()).isdisjoint(_WORD.findall(text))
        or any(each in text for each in lists["private_phrases"])
        or not set(lists["private_categories"]).isdisjoint(memory.categories)
    )


def conflicts(preferences: Sequence[Memory]) -> Iterator[Concern]:
    """`preferences` is oldest first. One for a kind of task may differ from a global one: that is what it is for."""
    for older, newer in combinations(preferences[-_MOST_PREFERENCES:], 2):
        if learning.context_of(older) == learning.context_of(newer) and _meet(older, newer) and _clash(older, newer):
            yield Concern("conflict", (older, newer))


def _meet(one: Memory, other: Memory) -> bool:
    """Whether some call gets both."""
    return all(None in pair or pair[0] == pair[1] for pair in zip(one.scope, other.scope, strict=True))


def _clash(one: Memory, other: Memory) -> bool:
    if (key := learning.key_of(one)) and key == learning.key_of(other):
        return (one.metadata.get("value") or one.memory) != (other.metadata.get("value") or other.memory)
    mine, theirs = _sides(one.memory), _sides(other.memory)
    if _is_negated(one) != _is_negated(other):
        subjects = [set(changes.statement(_NEGATION.sub(" ", each.memory)).terms) for each in (one, other)]
        return bool(mine.items() & theirs.items()) or (bool(subjects[0]) and subjects[0] == subjects[1])
    return not _is_negated(one) and any(theirs.get(axis, side) != side for axis, side in mine.items())


def _sides(text: str) -> dict[str, int]:
    """For each pair of opposites on which the text takes just one side, that side."""
    said = set(_WORD.findall(text.casefold()))
    taken = {
        axis: [at for at, side in enumerate(sides) if not said.isdisjoint(side.split())]
        for axis, sides in _lists()["opposites"].items()
    }
    return {axis: sides[0] for axis, sides in taken.items() if len(sides) == 1}


def _is_negated(memory: Memory) -> bool:
    return _NEGATION.search(memory.memory) is not None


@cache
def _lists() -> dict[str, Any]:
    return tomllib.loads(files(__package__).joinpath("review.toml").read_text(encoding="utf-8"))
