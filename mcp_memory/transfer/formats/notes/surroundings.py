"""What a note's place on the disk says about it: its name, its day and its repository."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from mcp_memory.repository import workspace_at
from mcp_memory.transfer.formats import json_files
from mcp_memory.transfer.formats.conversations import runs
from mcp_memory.transfer.formats.notes.markers import MARKERS

_CLIENTS_FOLDERS = (".claude", ".codex", ".gemini")
_LINES_TO_A_FOLDER = 50
_DAY_IN_FOLDERS = re.compile(r"/((?:19|20)\d\d)[/-](\d\d?)(?:[ -][^\W\d]+)?/(\d\d?)$")


@dataclass(frozen=True, slots=True)
class Surroundings:
    name: str
    """What the note is about, as far as its file tells."""
    workspace: str | None = None
    memory_folder: Path | None = None
    """Set in a folder of Claude Code's memory."""
    lost_its_workspace: bool = False


def of(path: Path) -> Surroundings:
    """`path` is absolute."""
    folder, name = path.parent, path.name.casefold()
    stem = _subject(path)
    if folder.name == "memory" and (folder.parent.parent.name == "projects" or (folder / "MEMORY.md").is_file()):
        began_in = next(folders_of_project(folder.parent), None) if folder.parent.parent.name == "projects" else None
        workspace = runs.workspace_of(began_in[0], was_repository=began_in[1]) if began_in else None
        return Surroundings("" if name == "memory.md" else stem, workspace, folder, began_in is None)
    nearby = {each.name for each in path.parents[:2]}
    if name not in MARKERS["instruction_files"] and not nearby & set(MARKERS["instruction_folders"]):
        return Surroundings(stem)
    is_personal = any(path.is_relative_to(Path.home() / each) for each in _CLIENTS_FOLDERS)
    workspace = None if is_personal else workspace_at(folder)
    if name not in MARKERS["instruction_files"]:
        return Surroundings(stem, workspace)
    # One in a subfolder holds for that part of the repository only.
    top = next((each for each in path.parents if (each / ".git").exists()), folder) if workspace else folder
    return Surroundings("/".join(each for each in folder.relative_to(top).parts if each[0] != "."), workspace)


def _subject(path: Path) -> str:
    if day := _DAY_IN_FOLDERS.search(path.with_suffix("").as_posix()):
        return f"{day[1]}-{day[2]:0>2}-{day[3]:0>2}"
    if path.stem.casefold() in MARKERS["common_names"]:
        return f"{path.parent.name} > {path.stem}"
    return path.parent.name if path.stem.casefold() in MARKERS["folder_notes"] else path.stem


def folders_of_project(project: Path) -> Iterator[tuple[str, bool]]:
    """Where one of Claude Code's projects was worked on, and whether that was a repository.

    Its transcripts say so. They are deleted after a month, and then its name is matched against the disk.
    """
    for transcript in sorted(project.glob("*.jsonl")):
        if transcript.is_file():
            with transcript.open(encoding="utf-8-sig", errors="replace") as file:
                for each in islice(json_files.in_lines(file), _LINES_TO_A_FOLDER):
                    if isinstance(each, tuple) and (folder := runs.text_in(each[1], "cwd")):
                        yield folder, bool(each[1].get("gitBranch"))
    drive = re.match(r"([A-Za-z])--", project.name)
    root = Path(f"{drive[1]}:/" if drive else "/")
    yield from ((str(each), False) for each in _spelled_as(project.name, root))


def _spelled_as(name: str, folder: Path) -> Iterator[Path]:
    """The name has a hyphen for each character of the path that is no letter or digit."""
    spelled = re.sub(r"[^A-Za-z0-9]", "-", str(folder))
    if spelled == name:
        yield folder
    elif name.startswith(spelled if spelled.endswith("-") else f"{spelled}-"):
        try:
            inside = sorted(folder.iterdir())
        except OSError:
            return  # A file, or a folder of somebody else's.
        for each in inside:
            yield from _spelled_as(name, each)
