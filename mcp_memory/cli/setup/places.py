"""Where clients keep their files on each system."""

import os
import sys
from pathlib import Path


def folder(variable: str, default_in_home: str = "") -> Path:
    return Path(os.environ.get(variable) or Path.home() / default_in_home)


def first_existing(*candidates: Path) -> Path:
    """Or else the first of all."""
    return next((path for path in candidates if path.exists()), candidates[0])


def application_data() -> Path:
    """Electron's rule. platformdirs differs from it, as it heeds XDG variables on macOS."""
    if sys.platform == "darwin":
        return Path.home() / "Library/Application Support"
    return dot_config()


def dot_config() -> Path:
    """The rule of programs that treat macOS like Linux."""
    if sys.platform == "win32":
        return folder("APPDATA", "AppData/Roaming")
    return Path.home() / ".config" if sys.platform == "darwin" else folder("XDG_CONFIG_HOME", ".config")


def claude_desktop_config() -> Path:
    folders = [application_data() / "Claude"]
    if sys.platform == "win32":
        # The MSIX build has a private copy of the roaming folder, whose files hide those of the real one.
        folders[:0] = folder("LOCALAPPDATA", "AppData/Local").glob("Packages/Claude_*/LocalCache/Roaming/Claude")
    return first_existing(*(each / "claude_desktop_config.json" for each in folders))


def opencode_config() -> Path:
    home = folder("XDG_CONFIG_HOME", ".config") / "opencode"  # on Windows too
    return first_existing(home / "opencode.json", home / "opencode.jsonc")
