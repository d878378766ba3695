"""A file or folder to import: which format it has, told by its content, and its entries."""

import codecs
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TextIO

from mcp_memory.errors import InvalidInputError
from mcp_memory.records import Json
from mcp_memory.transfer.formats import backup, json_files, notes, openmemory, peers, readable, spreadsheet
from mcp_memory.transfer.formats.date_spellings import DateOrder, Dates, order_shown
from mcp_memory.transfer.formats.entries import Entry, Problem, Record, Remark
from mcp_memory.transfer.formats.fields import DATE_FIELDS

_HEAD_CHARACTERS = 2**16
_HEAD_LINES = 50
_NOTE_SUFFIXES = (".md", ".markdown")
_STARTS_JSON = re.compile(r'\s*(\{|\[\s*([{\]"]|null|$))(?![^\n{"]*\]\()')
_COMMENTED_JSON = re.compile(r'(?:(?:#|//).*\n+)+[\[\s]*\{\s*"')
_MARKDOWN = re.compile(r" {0,3}(#{1,6} |[-*+] |\d+[.)] |```|---+\s*$|===+\s*$)")
_ONE_FENCE = re.compile(r"\s*```\w*\s*\n(?:(?!```).*\n)*```\s*")
_NOT_TEXT = (
    "Save it as UTF-8, or name its encoding, as in --encoding cp1252 or --encoding utf-16. "
    "An archive or a database must be unpacked or exported first."
)

Reader = Callable[[], Iterator[Entry]]


@dataclass(frozen=True, slots=True)
class Source:
    format: str
    entries: Reader
    """Reads the file from its start."""
    size: int
    """How many entries it has."""
    dates: Dates
    warnings: tuple[str, ...] = ()


def open_source(path: Path, encoding: str = "utf-8", date_order: DateOrder | None = None) -> Source:
    """Reads the whole source once, so that a file that cannot be imported is refused before anything is stored."""
    opener = partial(Path.open, encoding=_codec(encoding))
    with _translated(path, encoding):
        name, reader = _identify(path, opener)

    def entries() -> Iterator[Entry]:
        with _translated(path, encoding):
            yield from reader()

    size = 0
    shown: dict[DateOrder, str] = {}
    for entry in entries():
        size += 1
        if isinstance(entry, Record):
            for order in filter(None, (order_shown(entry.fields.get(field)) for field in DATE_FIELDS)):
                shown.setdefault(order, entry.place)
    if not size:
        return Source(name, entries, size, Dates(), ("The file holds no records. Check the export that made it.",))
    if date_order is None and len(shown) == 1:
        ((order, place),) = shown.items()
        return Source(name, entries, size, Dates(order), (f"Dates were read {order}, as {place} shows them to be.",))
    return Source(name, entries, size, Dates(date_order))


def explained(record: Record, error: Exception) -> Problem:
    return Problem(record.place, str(error).removeprefix("Nothing was stored: "))


def _codec(encoding: str) -> str:
    try:
        "".encode(encoding)
    except LookupError as error:
        raise InvalidInputError(f"There is no encoding named {encoding!r}. Try utf-8, utf-16 or cp1252.") from error
    return "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding


def _identify(path: Path, opener: Callable[[Path], TextIO]) -> tuple[str, Reader]:
    folder = path.parent if path.name in openmemory.FILES else path
    if openmemory.is_unpacked_in(folder):
        return "OpenMemory", partial(openmemory.read, folder)
    if path.is_dir():
        return "Markdown", partial(_folder, path, opener)
    if path.exists() and not path.is_file():
        raise InvalidInputError(f"{path} is a pipe or a device, and an import reads twice. Save it to a file first.")
    with path.open("rb") as raw:
        if raw.read(4) in (b"PK\3\4", b"PK\5\6"):
            return "OpenMemory", partial(openmemory.read, path)
    with opener(path) as file:
        head = file.read(_HEAD_CHARACTERS)
    if not head.strip():
        raise InvalidInputError(f"{path} is empty. Check the export that made it.")
    if _ONE_FENCE.fullmatch(head):
        raise InvalidInputError(f"All of {path} is inside a code fence. Remove its first and last lines, the ```.")
    lines = head.split("\n")[:_HEAD_LINES]
    filled = [line for line in lines if line.strip()]
    if path.suffix.lower() in _NOTE_SUFFIXES and any(map(_MARKDOWN.match, lines)):
        return "Markdown", partial(_note, path, opener)  # A note can quote JSON, or open with the word Memory.
    mostly_objects = 2 * sum(line.startswith('{"') for line in filled) >= max(len(filled), 1)
    if _STARTS_JSON.match(head) or _COMMENTED_JSON.match(head) or mostly_objects:
        return _json(partial(opener, path), is_indented=bool(filled) and filled[0].strip() == "{")
    return _text(path, opener, lines)


def _text(path: Path, opener: Callable[[Path], TextIO], head: list[str]) -> tuple[str, Reader]:
    marked = next((at for at, line in enumerate(head) if _MARKDOWN.match(line)), None)
    layout = spreadsheet.find_layout(head)
    if layout is not None and (marked is None or marked > layout.header_line or _is_commented_table(head, layout)):

        def rows() -> Iterator[Entry]:
            with opener(path) as file:
                yield from spreadsheet.read(file, layout)

        return "CSV", rows
    if marked is not None or path.suffix.lower() in _NOTE_SUFFIXES:
        return "Markdown", partial(_note, path, opener)
    if spreadsheet.looks_like_table(head):
        raise InvalidInputError(f"{path} has no column named text or memory. Give the memories' column that name.")
    raise InvalidInputError(
        f"{path} is not JSON, JSON Lines, an OpenMemory zip, Markdown, or CSV with a text or memory column. "
        "For one memory a line, put a first line that says text; for one a paragraph, end the file's name in .md."
    )


def _is_commented_table(head: list[str], layout: spreadsheet.Layout) -> bool:
    """Lines such as "# Exported on Monday" can stand above a header."""
    marked = [line for line in head if _MARKDOWN.match(line)]
    return layout.is_regular and layout.separator in head[layout.header_line] and all(line[0] == "#" for line in marked)


def _json(opened: Callable[[], TextIO], *, is_indented: bool) -> tuple[str, Reader]:
    with opened() as file:
        outline = json_files.outline(file)
        by_line = json_files.has_lines(file) or (outline.records is None and not is_indented)

    def found() -> Iterator[json_files.Found]:
        with opened() as file:
            if by_line:
                yield from json_files.in_lines(file)
            else:
                yield from json_files.in_document(file, outline.records)

    def relations() -> Iterator[tuple[str, Json]]:
        with opened() as file:
            yield from (
                each for each in json_files.in_document(file, "relations", "relation") if isinstance(each, tuple)
            )

    def from_peer() -> Iterator[Entry]:
        for each in chain(found(), relations() if outline.records == "entities" else ()):
            yield from [each] if isinstance(each, Problem) else peers.read(*each)
        if outline.has_next_page:
            yield Remark("The file is one page of a longer list. Save and import Mem0's other pages too.")
        if outline.records == "results" and any(relations()):
            yield Remark("Mem0's graph relations were left out, since they name no memory and no user.")

    first = next((each[1] for each in found() if isinstance(each, tuple)), None)
    if first is not None and backup.wrote(first):
        return "mcp-memory", lambda: backup.read(found())
    return "JSON" if first is None else peers.format_of(first), from_peer


def _note(path: Path, opener: Callable[[Path], TextIO], prefix: str = "") -> Iterator[Entry]:
    with opener(path) as file:
        text = file.read()
    if readable.wrote(text):
        yield Problem(f"{prefix}line 1", "This export is for reading, and no backup. Import a .jsonl export instead.")
    else:
        yield from notes.read(text, path.stem, prefix)


def _folder(folder: Path, opener: Callable[[Path], TextIO]) -> Iterator[Entry]:
    names = sorted(each.relative_to(folder) for each in folder.rglob("*") if each.suffix.lower() in _NOTE_SUFFIXES)
    names = [each for each in names if not any(part.startswith(".") or part == "node_modules" for part in each.parts)]
    if not names:
        raise InvalidInputError(f"{folder} holds no Markdown notes. To import another format, name its file.")
    for name in names:
        try:
            yield from _note(folder / name, opener, f"{name.as_posix()}, ")
        except OSError as error:
            yield Problem(name.as_posix(), f"It cannot be read: {error.strerror}.")
        except UnicodeError:
            yield Problem(name.as_posix(), f"It is not text in this encoding. {_NOT_TEXT}")


@contextmanager
def _translated(path: Path, encoding: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InvalidInputError(f"Cannot read {path}: {error.strerror or error}. Check the path.") from error
    except UnicodeError as error:
        raise InvalidInputError(f"{path} is not text in {encoding}. {_NOT_TEXT}") from error
