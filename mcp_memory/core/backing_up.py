"""Writing memories out: a backup to restore, or Markdown to read."""

from collections.abc import AsyncIterator, Iterator
from itertools import islice
from typing import Literal, TypeAlias, Unpack, get_args

from mcp_memory.core.use_cases import Progress, UseCases, unwatched
from mcp_memory.records import Memory, Scope, ScopeIds
from mcp_memory.rules import inputs
from mcp_memory.store.digests import digest
from mcp_memory.store.small_files import UserState

ExportFormat: TypeAlias = Literal["jsonl", "markdown"]

_LINES_A_TURN = 256


class BackingUp(UseCases):
    def export(
        self, format: ExportFormat = "jsonl", *, on_progress: Progress = unwatched, **ids: Unpack[ScopeIds]
    ) -> AsyncIterator[str]:
        """A stream of lines: a backup that `import_file` restores, or Markdown to read.

        It holds every memory that carries the ids and that this object may see, retired and expired ones too.
        Wrong arguments raise at the call, so a server can still answer with an error.
        """
        chosen = inputs.choice(format, "format", get_args(ExportFormat))
        return self._streamed(self._lines(chosen, self._caller.carrying(ids, everyone=True), on_progress))

    async def _streamed(self, lines: Iterator[str]) -> AsyncIterator[str]:
        while some := await self._runtime.read(lambda: list(islice(lines, _LINES_A_TURN))):
            for line in some:
                yield line

    def _lines(self, format: ExportFormat, within: Scope, on_progress: Progress) -> Iterator[str]:
        from mcp_memory.transfer.formats import backup, readable  # On use, to keep a server's start quick.

        def memories() -> Iterator[Memory]:
            for piece in self._runtime.store.memories.scan(within, by_scope=format == "markdown"):
                yield from (row.memory for row in piece.rows)
                on_progress(piece.done, piece.total)

        if format == "markdown":
            yield from readable.lines(memories(), self._runtime.now())
        else:
            settings = None if any(within) else self._runtime.store.files.project().settings
            yield from backup.lines(settings, self._users(within), memories())

    def _users(self, within: Scope) -> dict[str, UserState]:
        """A user's state spans their agents, apps and runs, so an export of one of those has none."""
        files = self._runtime.store.files
        if not any(within):
            return files.users()
        state = files.user(within.user_id)
        return {digest(within.user_id): state} if within == Scope(within.user_id) and state != UserState() else {}
