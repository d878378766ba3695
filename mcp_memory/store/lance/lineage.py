"""Tells a table that has moved on from one that was replaced, as by an older copy of the folder.

Version numbers cannot: a copy that is written to counts through the same ones again. So whoever commits after somebody
else first notes the version at which its spell begins, under a random name. Two tables that give a version to the
same spell held the same rows at that version.
"""

import secrets

from mcp_memory.store.home.folder import Home

_NAME = "lineage.log"
_LOG_BYTES = 16 * 1024


class Lineage:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._own: tuple[str, int] | None = None

    def spell_at(self, version: int) -> str | None:
        """None if the log no longer says. A line that a crash cut short only makes a cache load again."""
        for line in reversed((self._home.read(_NAME) or b"").decode(errors="replace").splitlines()):
            first, _, spell = line.partition(" ")
            if first.isdecimal() and int(first) <= version:
                return spell
        return None

    def begin(self, version: int) -> str:
        """Comes before a commit on top of `version`. Returns the spell that the commit is part of."""
        if self._own is not None and self._own[1] == version:
            return self._own[0]
        spell = secrets.token_hex(8)
        self._home.append(_NAME, f"{version + 1} {spell}\n".encode(), _LOG_BYTES)
        return spell

    def reached(self, spell: str, version: int) -> None:
        self._own = (spell, version)
