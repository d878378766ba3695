"""What a note's place on the disk says about it: its name, its day and its repository."""

import re
from dataclasses import dataclass
from pathlib import Path

from mcp_memory.repository import workspace_at
from mcp_memory.transfer.formats import working_folders
from mcp_memory.transfer.formats.markers import MARKERS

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
    is_in_project = folder.parent.parent.name == "projects"
    if folder.name == "memory" and (is_in_project or (folder / "MEMORY.md").is_file()):
        began_in = working_folders.of_claude_project(folder.parent) if is_in_project else None
        workspace = began_in.workspace() if began_in else None
        return Surroundings("" if name == "memory.md" else stem, workspace, folder, began_in is None)
    nearby = {each.name for each in path.parents[:2]}
    if name not in MARKERS["instruction_files"] and not nearby & set(MARKERS["instruction_folders"]):
        return Surroundings(stem)
    is_personal = any(path.is_relative_to(Path.home() / each) for each in MARKERS["personal_folders"])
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
