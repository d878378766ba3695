"""Another program's JSON settings file, changed with a backup and in one step, or not at all."""

import copy
import difflib
import os
import stat
from pathlib import Path
from typing import Any

from mcp_memory.cli.setup import jsonc
from mcp_memory.errors import ConfigurationError
from mcp_memory.files import replacing

BACKUP_SUFFIX = ".mcp-memory.bak"


class ConfigFile:
    """Change `data`, then `save`. A file that does not exist reads as empty."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.backup = path.with_name(path.name + BACKUP_SUFFIX)
        self._text = self._read()
        try:
            self._saved = jsonc.loads(self._text)
        except ValueError as error:
            raise ConfigurationError(f"{path} is not valid JSON ({error}). Mend it and run this again.") from error
        if not isinstance(self._saved, dict):
            raise ConfigurationError(f"{path} should hold a JSON object. Mend it and run this again.")
        self.data: dict[str, Any] = copy.deepcopy(self._saved)

    @property
    def changed(self) -> bool:
        return bool(self.data != self._saved)

    def section(self, key: str) -> dict[str, Any]:
        """The object under `key`, or a new one that is not yet part of `data`."""
        section = self.data.get(key)
        if not isinstance(section, dict | None):
            raise ConfigurationError(f'"{key}" in {self.path} should be an object. Mend it and run this again.')
        return section or {}

    def diff(self) -> str:
        # No context lines: the neighbours may be other servers' keys.
        lines = difflib.unified_diff(self._text.splitlines(), self._edited().splitlines(), n=0, lineterm="")
        return "\n".join(list(lines)[2:])

    def save(self) -> None:
        edited = self._edited()
        target = self.path.resolve()  # a symlink stays one, and the file that it points at changes
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            mode = self._back_up(target) if target.exists() else 0o600
            if self._read() != self._text:
                raise ConfigurationError(f"Another program just changed {self.path}. Run this again.")
            _replace(target, edited, mode)
        except OSError as error:
            raise ConfigurationError(f"Cannot write {self.path}: {error}. Check its folder and the disk.") from error

    def _back_up(self, target: Path) -> int:
        mode = stat.S_IMODE(target.stat().st_mode)
        if not (mode & stat.S_IWUSR and os.access(target, os.W_OK)):
            raise ConfigurationError(f"{self.path} is read-only. Make it writable, or paste what --dry-run shows.")
        _replace(self.backup, self._text, mode)
        return mode

    def _read(self) -> str:
        try:
            return self.path.read_bytes().decode()
        except FileNotFoundError:
            return ""
        except UnicodeDecodeError as error:
            raise ConfigurationError(f"{self.path} is not UTF-8. Save it as UTF-8 and run this again.") from error
        except OSError as error:
            raise ConfigurationError(f"Cannot read {self.path}: {error.strerror}. Check the file.") from error

    def _edited(self) -> str:
        try:
            return jsonc.rewrite(self._text, self.data)
        except ValueError as error:
            raise ConfigurationError(f"Cannot edit {self.path} safely: {error}. Change it by hand.") from error


def _replace(path: Path, text: str, mode: int) -> None:
    with replacing(path, mode) as file:
        file.write(text.encode())
