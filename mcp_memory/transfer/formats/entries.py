"""What a reader finds in a file, and what an import makes of it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, TypeAlias

from mcp_memory.records import Json


@dataclass(frozen=True, slots=True)
class Record:
    """Something to store. Its fields have our names, and are not checked yet."""

    place: str
    fields: Json
    kind: Literal["memory", "settings", "user"] = "memory"
    is_backup: bool = False
    """From our own export, so nothing is to be filled in."""
    identity: str | None = None
    """What tells this record from others, if that is less than all its fields."""


@dataclass(frozen=True, slots=True)
class Problem:
    """A record that was not imported. The cause never repeats a secret."""

    place: str
    cause: str


@dataclass(frozen=True, slots=True)
class Skipped:
    """A record that is no memory, or that its owner had put away."""

    kind: str


@dataclass(frozen=True, slots=True)
class Remark:
    text: str


Entry: TypeAlias = Record | Problem | Skipped | Remark


@dataclass(frozen=True, slots=True)
class ImportReport:
    """What an import did or, in a dry run, would do."""

    format: str
    added: Mapping[str | None, int]
    """How many memories each user got."""
    already_there: int
    skipped: Mapping[str, int]
    """How many records were left out on purpose, by their kind."""
    problems: tuple[Problem, ...]
    warnings: tuple[str, ...]
