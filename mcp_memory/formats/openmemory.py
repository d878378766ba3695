"""OpenMemory's zip: memories.json names the owner, and memories.jsonl.gz holds the memories."""

import gzip
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from zipfile import BadZipFile, ZipFile

import ijson

from mcp_memory.errors import InvalidInputError
from mcp_memory.formats import json_files, peers
from mcp_memory.formats.entries import Entry, Problem

_OWNER, _MEMORIES = "memories.json", "memories.jsonl.gz"


def read(path: Path) -> Iterator[Entry]:
    try:
        with ZipFile(path) as archive:
            # Unpacking and zipping again puts the files in a folder.
            members = {PurePosixPath(name).name: name for name in archive.namelist()}
            if _OWNER not in members or _MEMORIES not in members:
                raise InvalidInputError(
                    f"{path} is a zip without OpenMemory's {_OWNER} and {_MEMORIES}. "
                    "If it is a workbook, save it as CSV UTF-8; otherwise unpack it and import what it holds."
                )
            with archive.open(members[_OWNER]) as file:
                owner = next(ijson.items(file, "user.user_id"), None)
            with gzip.open(archive.open(members[_MEMORIES]), "rt", encoding="utf-8", errors="surrogateescape") as lines:
                for each in json_files.in_lines(lines):
                    yield (
                        each if isinstance(each, Problem) else peers.openmemory(each[0], {**each[1], "user_id": owner})
                    )
    except (BadZipFile, gzip.BadGzipFile, zlib.error, EOFError, RuntimeError, ijson.JSONError) as error:
        raise InvalidInputError(
            f"{path} is a damaged or encrypted zip. Nothing was imported. Export it from OpenMemory again."
        ) from error
