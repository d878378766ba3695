"""The name of the git repository around a folder, which is the workspace of what is said there.

It reads git's files, since a desktop client's PATH may lack git. It imports only the standard library.
"""

import os
import re
from pathlib import Path

_ORIGIN_URL = re.compile(r'^[ \t]*\[remote "origin"\][^\[]*?^[ \t]*url[ \t]*=[ \t]*"?([^"\r\n]+)', re.M | re.I)


def workspace_for(setting: str | None, folder: str | None = None) -> str | None:
    """What MCP_MEMORY_WORKSPACE stands for, for a client in `folder`, or else for this process."""
    if setting is None or setting.lower() == "global":
        return None
    if setting.lower() != "auto":
        return setting
    return workspace_at(Path(folder or os.environ.get("CLAUDE_PROJECT_DIR") or "."))


def workspace_at(folder: Path) -> str | None:
    """`owner/name` from the origin remote, or else the main worktree's folder name.

    So worktrees, clones and subfolders agree. None outside a repository, and in one that is the home folder.
    """
    inside = Path(os.path.realpath(folder))
    top = next((each for each in (inside, *inside.parents) if _is_top(each)), None)
    if top is None or top == Path.home().resolve():
        return None
    shared = _shared_git_folder(top)
    if origin := _ORIGIN_URL.search(_text(shared / "config")):
        return workspace_of_remote(origin[1]) or top.name
    return (shared.parent.name if shared.name.startswith(".") else shared.name.removesuffix(".git")) or None


def workspace_of_remote(url: str) -> str | None:
    """Only the path counts, so that a token before the host never becomes part of a name."""
    url = url.strip().replace("\\", "/")
    hosted = re.fullmatch(r"(?:(?!file:)[\w+.-]+://[^/]+/|[^/:]{2,}:(?!//))([^?#]*).*", url)
    parts = [each for each in (hosted[1] if hosted else url).split("/") if each not in ("", ".", "..", ".git", "_git")]
    return "/".join(parts[-2 if hosted else -1 :]).removesuffix(".git") or None


def _is_top(folder: Path) -> bool:
    return os.path.isfile(folder / ".git") or os.path.isfile(folder / ".git" / "HEAD")  # noqa: PTH113  Never raises.


def _shared_git_folder(top: Path) -> Path:
    """In a linked worktree or a submodule, `.git` is a file that names the real one."""
    own = top / ".git"
    if own.is_file():
        own = top / _text(own).removeprefix("gitdir:").strip()
    return (own / _text(own / "commondir").strip()).resolve()


def _text(file: Path) -> str:
    return file.read_text(encoding="utf-8", errors="replace") if os.access(file, os.R_OK) else ""
