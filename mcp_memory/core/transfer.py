"""Moving memories in, out, and to another embedding model.

The file formats are imported on use, since a server that starts should not wait for their parsers.
"""

from collections.abc import AsyncIterator, Callable, Iterator
from functools import partial
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypeAlias, Unpack, get_args

from mcp_memory.core import workspaces
from mcp_memory.core.imported import Imported
from mcp_memory.core.reembedding import Reembedding
from mcp_memory.errors import InvalidInputError
from mcp_memory.records import Memory, Scope, ScopeIds, Time
from mcp_memory.rules import inputs, times
from mcp_memory.rules.workspaces import GLOBAL
from mcp_memory.store.lance.table import digest
from mcp_memory.store.small_files import UserState

if TYPE_CHECKING:
    from mcp_memory.transfer.formats.date_spellings import DateOrder
    from mcp_memory.transfer.formats.entries import ImportReport

ExportFormat: TypeAlias = Literal["jsonl", "markdown"]
Progress: TypeAlias = Callable[[int, int], object]
"""Is told how many records are done, and of how many. It may be called from a worker thread."""

_LINES_A_TURN = 256


def _unwatched(done: int, total: int) -> None:
    pass


class Transfer(Imported):
    async def import_file(
        self,
        path: str | PathLike[str],
        *,
        user_id: str | None = None,
        reassign: bool = False,
        dry_run: bool = False,
        encoding: str = "utf-8",
        date_order: "DateOrder | None" = None,
        workspace: str | None = None,
        since: Time | None = None,
        sync: bool = False,
        origin: str | None = None,
        on_progress: Progress = _unwatched,
    ) -> "ImportReport":
        """Adds the memories of an export, a history of conversations, a table, a note, a document or a folder.

        Records that name no user become `user_id`'s, and with `reassign` all do. Bad records are reported and the
        rest are stored. Nothing is added twice, so to finish an interrupted import, run it again. `since` leaves out
        what is older. `sync` also retires what the files no longer hold. `origin` is recorded in place of the file's
        path, as for an upload.
        """
        from mcp_memory.core.importing import Importer
        from mcp_memory.transfer.drafts import Choices
        from mcp_memory.transfer.formats.source import Source

        self._check_unbound("import files")
        if not dry_run:
            self._check_writable()
        if user_id is not None:
            user_id = self._caller.scope({"user_id": inputs.name(user_id, "user_id")}).user_id
        elif reassign:
            raise InvalidInputError("Name the user to reassign the memories to, with --user-id.")
        if sync and since is not None:
            raise InvalidInputError("--sync compares whole files, so it cannot go with --since. Leave one out.")
        start = times.optional_moment(since, "since")
        if workspace is not None:
            workspace = await self._runtime.read(partial(self._workspace_named, workspace, user_id))
        choices = Choices(user_id, reassign, dry_run, workspace, start, sync)
        file, origin = Path(path).expanduser(), inputs.optional_name(origin, "origin")
        with Source(file, encoding, date_order, since=start, may_be_empty=sync, origin=origin) as source:
            while await self._runtime.read(source.read_more):
                pass
            with Importer(self._runtime, source, choices) as importer:
                while done := await self._runtime.write(importer.take_batch):
                    on_progress(done, source.size)
                return await self._runtime.write(importer.finish)

    def export(
        self, format: ExportFormat = "jsonl", *, on_progress: Progress = _unwatched, **ids: Unpack[ScopeIds]
    ) -> AsyncIterator[str]:
        """A stream of lines: a backup that `import_file` restores, or Markdown to read.

        It holds every memory that carries the ids and that this object may see, retired and expired ones too.
        Wrong arguments raise at the call, so a server can still answer with an error.
        """
        chosen = inputs.choice(format, "format", get_args(ExportFormat))
        return self._streamed(self._lines(chosen, self._caller.carrying(ids, everyone=True), on_progress))

    async def reembed(self, *, on_progress: Progress = _unwatched) -> int | None:
        """Moves the store to this object's embedding model, in one commit at the end.

        Returns the number of memories, or None if the store has no vectors of another model.
        """
        self._check_writable()
        self._check_unbound("change the embedding model")
        with Reembedding(self._runtime) as move:
            return await move.run(on_progress) if await self._runtime.read(move.is_needed) else None

    def _workspace_named(self, name: str, user_id: str | None) -> str:
        self._runtime.guard.check(workspace=name)
        owner = self._caller.scope({"user_id": user_id}).user_id
        return workspaces.named(self._runtime, name, owner, self.access) or GLOBAL

    async def _streamed(self, lines: Iterator[str]) -> AsyncIterator[str]:
        while some := await self._runtime.read(lambda: list(islice(lines, _LINES_A_TURN))):
            for line in some:
                yield line

    def _lines(self, format: ExportFormat, within: Scope, on_progress: Progress) -> Iterator[str]:
        from mcp_memory.transfer.formats import backup, readable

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
