"""Tells a table that has moved on from one that was replaced, as by an older copy of the folder.

Version numbers cannot, since a copy that is written to counts through the same ones again. A streak is one writer's
unbroken run of commits. Before it starts one, the writer logs its first version with a random name. If two tables give
a version the same name, they held the same rows at that version.
"""

import secrets

from mcp_memory.store.home.protocol import Home

_NAME = "lineage.log"
_LOG_BYTES = 16 * 1024


class Lineage:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._own: tuple[str, int] | None = None

    def streak_at(self, version: int) -> str | None:
        """None if the log no longer says. A line that a crash cut short only makes a cache load again."""
        for line in reversed((self._home.read(_NAME) or b"").decode(errors="replace").splitlines()):
            first, _, streak = line.partition(" ")
            if first.isdecimal() and int(first) <= version:
                return streak
        return None

    def begin(self, version: int) -> str:
        """Comes before a commit on top of `version`. Returns the streak that the commit is part of."""
        if self._own is not None and self._own[1] == version:
            return self._own[0]
        streak = secrets.token_hex(8)
        self._home.append(_NAME, f"{version + 1} {streak}\n".encode(), _LOG_BYTES)
        return streak

    def reached(self, streak: str, version: int) -> None:
        self._own = (streak, version)
