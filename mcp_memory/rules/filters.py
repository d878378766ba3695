"""Filters as a tree, and the one evaluator that list, search, delete and export share."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from mcp_memory.records import Memory

Mask: TypeAlias = NDArray[np.bool_]
NO_TIME = np.iinfo(np.int64).max


@dataclass(frozen=True, slots=True)
class AllOf:
    parts: tuple["Filter", ...]


@dataclass(frozen=True, slots=True)
class AnyOf:
    parts: tuple["Filter", ...]


@dataclass(frozen=True, slots=True)
class Not:
    part: "Filter"


@dataclass(frozen=True, slots=True)
class IdIn:
    field: str
    values: frozenset[str | None]


@dataclass(frozen=True, slots=True)
class Between:
    """A time from `start` up to but not including `end`, in microseconds. A missing time is in no span."""

    field: str
    start: int = np.iinfo(np.int64).min
    end: int = NO_TIME


@dataclass(frozen=True, slots=True)
class Where:
    """A test that has to look at each memory, and so costs more than those on ids and times."""

    accepts: Callable[[Memory], bool]


Filter: TypeAlias = AllOf | AnyOf | Not | IdIn | Between | Where


class Columns(Protocol):
    """Memories side by side, one slot each."""

    def id_in(self, field: str, values: frozenset[str | None]) -> Mask: ...
    def times(self, field: str) -> NDArray[np.int64]: ...
    def memory(self, slot: int) -> Memory: ...


def evaluate(node: Filter, columns: Columns, among: Mask) -> Mask:
    """Those slots of `among` that match."""
    match node:
        case AllOf(parts):
            for part in parts:
                among = evaluate(part, columns, among)
            return among
        case AnyOf(parts):
            rest = among
            for part in parts:
                rest = rest & ~evaluate(part, columns, rest)
            return among & ~rest
        case Not(part):
            return among & ~evaluate(part, columns, among)
        case IdIn(field, values):
            return among & columns.id_in(field, values)
        case Between(field, start, end):
            times = columns.times(field)
            return among & (times >= start) & (times < end)
        case Where(accepts):
            matched = np.zeros_like(among)
            matched[[slot for slot in np.flatnonzero(among).tolist() if accepts(columns.memory(slot))]] = True
            return matched


def named_ids(node: Filter) -> Iterator[str]:
    """The id fields that the filter mentions, at any depth."""
    match node:
        case AllOf(parts) | AnyOf(parts):
            for part in parts:
                yield from named_ids(part)
        case Not(part):
            yield from named_ids(part)
        case IdIn(field):
            yield field


def pinned(node: Filter, field: str) -> frozenset[str | None] | None:
    """The only values of an id field that can match, or None if the filter leaves it open."""
    match node:
        case IdIn() if node.field == field:
            return node.values
        case AllOf(parts):
            limits = [limit for part in parts if (limit := pinned(part, field)) is not None]
            return frozenset.intersection(*limits) if limits else None
        case AnyOf(parts):
            options = [pinned(part, field) for part in parts]
            return None if None in options else frozenset(value for each in options for value in each or ())
        case _:
            return None
