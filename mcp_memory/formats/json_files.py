"""The objects in JSON and JSON Lines, one at a time however large the file."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, TextIO, TypeAlias

import ijson

from mcp_memory.formats.entries import Problem
from mcp_memory.records import Json

Found: TypeAlias = tuple[str, Json] | Problem
"""An object with its place, or what stands where one should."""

# A bare list; Mem0's; mcp-memory-service's; server-memory's read_graph.
_LISTS = ("", "results", "memories", "entities")
_DAMAGED = (ijson.JSONError, UnicodeDecodeError)


@dataclass(frozen=True, slots=True)
class Outline:
    records: str | None
    """The path of the list that holds the records, if the file's first value has one."""
    has_next_page: bool = False


def outline(file: TextIO) -> Outline:
    has_next_page = False
    try:
        for path, event, _ in ijson.parse(_chunks(file), multiple_values=True):
            has_next_page |= (path, event) == ("next", "string")
            if event == "start_array" and path in _LISTS:
                return Outline(path, has_next_page)
            if (path, event) == ("", "end_map"):
                break
    except _DAMAGED:
        pass  # Reading the records meets the same damage, and names its place.
    return Outline(None)


def in_lines(lines: Iterable[str]) -> Iterator[Found]:
    for number, line in enumerate(lines, 1):
        if line.strip():
            try:
                yield from _unwrapped(f"line {number}", json.loads(line))
            except (ValueError, RecursionError) as error:
                cause = f"{error.msg} (column {error.colno})" if isinstance(error, json.JSONDecodeError) else error
                yield Problem(f"line {number}", f"It is not JSON: {cause}. Mend the line, and import again.")


def in_document(file: TextIO, path: str | None, noun: str = "record") -> Iterator[Found]:
    """The items of the list at `path`; with None, the file's own values."""
    prefix = "" if path is None else f"{path}.item".lstrip(".")
    number = 0
    try:
        for number, value in enumerate(ijson.items(_chunks(file), prefix, use_float=True, multiple_values=True), 1):
            yield _found(f"{noun} {number}", value)
    except _DAMAGED as error:
        # The lines after the first quote the file.
        cause = str(error).partition("\\n")[0].splitlines()[0].removeprefix("b'").rstrip(".")
        yield Problem(
            f"{noun} {number + 1}",
            f"The JSON is damaged here ({cause}), so the rest was not read. "
            "Look for a missing end, a stray comma, NaN or Infinity, or pass --encoding, and import again.",
        )


def _unwrapped(place: str, value: Any) -> Iterator[Found]:
    """A line can hold a whole page of records."""
    lists = [value[name] for name in _LISTS if isinstance(value, dict) and isinstance(value.get(name), list)]
    if not lists or "memory" in value or "content" in value:
        yield _found(place, value)
    else:
        yield from (_found(f"{place}, record {number}", each) for number, each in enumerate(lists[0], 1))


def _found(place: str, value: Any) -> Found:
    return (place, value) if isinstance(value, dict) else Problem(place, "A record must be a JSON object.")


def _chunks(file: TextIO) -> Any:
    file.seek(0)
    return ijson.from_iter(each.encode(errors="surrogateescape") for each in iter(partial(file.read, 2**16), ""))
