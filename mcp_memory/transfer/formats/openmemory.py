"""OpenMemory's zip: memories.json names the owner, and memories.jsonl.gz holds the memories."""

import gzip
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path, PurePosixPath
from typing import IO
from zipfile import BadZipFile, ZipFile

import ijson

from mcp_memory.errors import InvalidInputError
from mcp_memory.transfer.formats import json_files, peers
from mcp_memory.transfer.formats.entries import Entry, Problem

FILES = ("memories.json", "memories.jsonl.gz")


def is_unpacked_in(folder: Path) -> bool:
    """Safari unpacks a zip as it downloads it."""
    return all((folder / name).is_file() for name in FILES)


def read(path: Path) -> Iterator[Entry]:
    """`path` is the zip, or the folder that it was unpacked into."""
    try:
        with _opened(path) as (about, packed), gzip.open(packed, "rt", encoding="utf-8") as lines:
            owner = next(ijson.items(about, "user.user_id"), None)
            for each in json_files.in_lines(lines):
                yield each if isinstance(each, Problem) else peers.openmemory(each[0], {**each[1], "user_id": owner})
    except (BadZipFile, gzip.BadGzipFile, zlib.error, EOFError, RuntimeError, UnicodeError, ijson.JSONError) as error:
        raise InvalidInputError(
            f"{path} is damaged or encrypted. Nothing was imported. Export it from OpenMemory again."
        ) from error


@contextmanager
def _opened(path: Path) -> Iterator[list[IO[bytes]]]:
    with ExitStack() as stack:
        if path.is_dir():
            yield [stack.enter_context((path / name).open("rb")) for name in FILES]
            return
        archive = stack.enter_context(ZipFile(path))
        # Unpacking and zipping again puts the files in a folder.
        members = {PurePosixPath(name).name: name for name in archive.namelist()}
        if not members.keys() >= set(FILES):
            raise InvalidInputError(
                f"{path} is a zip without OpenMemory's {' and '.join(FILES)}. "
                "If it is a workbook, save it as CSV UTF-8; otherwise unpack it and import what it holds."
            )
        yield [stack.enter_context(archive.open(members[name])) for name in FILES]
