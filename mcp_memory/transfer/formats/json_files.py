"""The objects in JSON and JSON Lines, one at a time however large the file."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, TextIO, TypeAlias

import ijson

from mcp_memory.records import Json
from mcp_memory.transfer.formats.entries import Problem

Found: TypeAlias = tuple[str, Json] | Problem
"""An object with its place, or what stands where one should."""

# A bare list; Mem0's; mcp-memory-service's; server-memory's read_graph.
_LISTS = ("", "results", "memories", "entities")
_CHUNK_CHARACTERS = 2**16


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
    except ijson.JSONError:
        pass  # Reading the records meets the same damage, and names its place.
    return Outline(None)


def has_lines(file: TextIO) -> bool:
    """Whether the first line ends an object and the next starts one. A line can be too long to read whole."""
    file.seek(0)
    pieces = (each for each in iter(partial(file.readline, _CHUNK_CHARACTERS), "") if each.strip())
    end_of_first = next((each for each in pieces if each.endswith("\n")), "")
    return end_of_first.rstrip().endswith("}") and next(pieces, "").startswith("{")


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
    except ijson.JSONError as error:
        # The lines after the first quote the file.
        cause = str(error).partition("\\n")[0].splitlines()[0].removeprefix("b'").rstrip(".")
        yield Problem(
            f"{noun} {number + 1}",
            f"The JSON is damaged here ({cause}), so the rest was not read. "
            "Look for a missing end, a stray comma, NaN or Infinity, and import again.",
        )


def _unwrapped(place: str, value: Any) -> Iterator[Found]:
    """A line can hold a whole page of records."""
    lists = [value[name] for name in _LISTS if isinstance(value, dict) and isinstance(value.get(name), list)]
    if not lists or value.keys() & {"memory", "text", "content"}:
        yield _found(place, value)
    else:
        yield from (_found(f"{place}, record {number}", each) for number, each in enumerate(lists[0], 1))


def _found(place: str, value: Any) -> Found:
    return (place, value) if isinstance(value, dict) else Problem(place, "A record must be a JSON object.")


def _chunks(file: TextIO) -> Any:
    file.seek(0)
    return ijson.from_iter(each.encode() for each in iter(partial(file.read, _CHUNK_CHARACTERS), ""))
