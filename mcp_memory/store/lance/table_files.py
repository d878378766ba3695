"""The files of a table in a folder, and their checksums.

Lance has none: it reads flipped bytes as other text, and takes the loss of its newest manifest for an older table.
So each commit is followed by a line in a log for each new file, and no file is read before it has matched its line.
A file without a line, such as one of format 1, is judged by its last bytes.
"""

import logging
import os
import threading
import zlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from mcp_memory.files import replacing
from mcp_memory.store.home.spares import Spares

logger = logging.getLogger("mcp_memory")

_KINDS = {"_versions": ".manifest", "_deletions": ".arrow", "data": ".lance"}
_ENDINGS = (b"LANC", b"ARROW1")
_HIGHEST_VERSION = 2**64 - 1

State = tuple[int, int, int]
"""A file's size, time of change and inode."""


def version_of(manifest: str) -> int:
    """Names count down, so that the newest is listed first."""
    return _HIGHEST_VERSION - int(Path(manifest).stem)


def manifests_among(names: Iterable[str]) -> list[str]:
    """Newest first."""
    return sorted(each for each in names if each.startswith("_versions/"))


class TableFiles:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.spares = Spares(folder)
        self.newest_version = 0
        """As last seen."""
        self._log = folder / "checksums.log"
        self._sound: dict[str, State] = {}
        self._checking = threading.Lock()

    def present(self) -> dict[str, State]:
        found = {}
        for kind, suffix in _KINDS.items():
            with suppress(FileNotFoundError), os.scandir(self.folder / kind) as entries:
                for entry in entries:
                    if entry.name.endswith(suffix) and not entry.name.startswith("."):
                        with suppress(FileNotFoundError):  # Another process's compaction has just removed it.
                            stat = entry.stat()
                            found[f"{kind}/{entry.name}"] = (stat.st_size, stat.st_ctime_ns, stat.st_ino)
        return found

    def damaged(self) -> list[str]:
        """Reads only the files that are new or have changed since it last did."""
        with self._checking:
            if self._sound and self.present() == self._sound:
                return []
            logged, present = self.logged(), self.present()  # In this order, a logged manifest cannot be newer.
            unknown = [name for name, state in present.items() if self._sound.get(name) != state]
            bad = [name for name in unknown if not self._matches(name, logged.get(name))]
            self._sound = {name: state for name, state in present.items() if name in logged and name not in bad}
            newest = manifests_among({*logged, *present})[:1]
            self.newest_version = max(map(version_of, newest), default=0)
            bad += [name for name in newest if name not in present]
            readable = [name for name in newest if name not in bad]
            return sorted(name for name in bad if not self._is_left_over(name, name in logged, readable))

    def is_lacking(self, name: str) -> bool:
        """Whether a file that Lance has failed on is one of the table's, and is missing or cut short."""
        newest = manifests_among(self.present())[:1]
        is_broken = not (self.folder / name).exists() or not self._matches(name, None)
        return is_broken and not self._is_left_over(name, True, newest)

    def record(self) -> None:
        """Follows a commit. It never fails: a file without a checksum gets one after the next."""
        try:
            with self._checking:
                self._record()
        except OSError as error:
            logger.warning("Could not note the checksums of %s: %s", self.folder, error.strerror)

    def forget(self, names: Iterable[str]) -> None:
        """For files that were set aside."""
        gone = set(names)
        self._rewrite_log({name: checksum for name, checksum in self.logged().items() if name not in gone})

    def outdate_all_but_newest(self) -> None:
        """Lance goes by times, so with the clock set back it takes old versions and their files for new ones."""
        for manifest in manifests_among(self.present())[1:]:
            (self.folder / manifest).unlink()
        for file in self.folder.rglob("*"):
            os.utime(file, (1, 1))

    def _record(self) -> None:
        present = self.present()
        logged = self.logged()
        new = {name: self._checksum(name) for name in present if name not in logged and self._matches(name, None)}
        self._sound = {name: state for name, state in present.items() if name in new or self._sound.get(name) == state}
        if logged.keys() - present.keys():
            self._rewrite_log({name: checksum for name, checksum in logged.items() if name in present} | new)
        elif new:
            with self._log.open("ab") as log:
                log.write(b"\n" + _lines(new))  # On a line of its own, even after one that a crash cut short.
        self.newest_version = max(map(version_of, manifests_among(present)[:1]), default=0)
        worth_a_spare = {*manifests_among(present)[:1], *(each for each in present if each.startswith("_deletions/"))}
        for name in worth_a_spare & new.keys():
            self.spares.keep(name, (self.folder / name).read_bytes())
        for name in set(self.spares.names()) - worth_a_spare:
            self.spares.drop(name)

    def _rewrite_log(self, checksums: dict[str, str]) -> None:
        with replacing(self._log) as log:
            log.write(_lines(checksums))

    def logged(self) -> dict[str, str]:
        """A line that fails its own checksum is passed over."""
        try:
            lines = self._log.read_bytes().splitlines()
        except FileNotFoundError:
            return {}
        whole = (line[9:].decode().split() for line in lines if line and line[:8] == b"%08x" % zlib.crc32(line[9:]))
        return dict(whole)

    def _matches(self, name: str, checksum: str | None) -> bool:
        try:
            if checksum is not None:
                return self._checksum(name) == checksum
            with (self.folder / name).open("rb") as file:
                file.seek(max(0, file.seek(0, os.SEEK_END) - 6))
                return file.read().endswith(_ENDINGS)
        except FileNotFoundError:
            return True

    def _checksum(self, name: str) -> str:
        checksum = 0
        with (self.folder / name).open("rb", buffering=0) as file:
            while block := file.read(2**18):
                checksum = zlib.crc32(block, checksum)
        return f"{checksum:08x}"

    def _is_left_over(self, name: str, is_logged: bool, newest: list[str]) -> bool:
        """A power cut can leave half a file that no manifest names."""
        if not name.startswith("data/"):
            return name.startswith("_deletions/") and not is_logged  # Lance tells, by failing on it.
        try:
            return any(Path(name).name.encode() not in (self.folder / each).read_bytes() for each in newest)
        except FileNotFoundError:
            return False


def _lines(checksums: dict[str, str]) -> bytes:
    entries = (f"{name} {checksum}".encode() for name, checksum in checksums.items())
    return b"".join(b"%08x %s\n" % (zlib.crc32(entry), entry) for entry in entries)
