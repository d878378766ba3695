"""`AsyncMemory`: the use cases put together, and their life cycle."""

import copy
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from typing import Self, Unpack

import anyio
from anyio.abc import TaskGroup

from mcp_memory.core import background
from mcp_memory.core.adding import Adding
from mcp_memory.core.backing_up import BackingUp
from mcp_memory.core.bulk import ChangingMany
from mcp_memory.core.configuring import Configuring
from mcp_memory.core.finding import Finding
from mcp_memory.core.health import Health
from mcp_memory.core.hooks.answering import AnsweringHooks
from mcp_memory.core.imports.extracting import ExtractingImports
from mcp_memory.core.imports.importing import Importing
from mcp_memory.core.imports.undoing import UndoingImports
from mcp_memory.core.insights import Insights
from mcp_memory.core.jobs.exports import Exporting
from mcp_memory.core.jobs.observing import Observing
from mcp_memory.core.jobs.worker import Worker
from mcp_memory.core.keys import KeyRing
from mcp_memory.core.overseeing import Overseeing
from mcp_memory.core.preferences import LearningPreferences
from mcp_memory.core.reembedding import Reembedding
from mcp_memory.core.reviewing import Reviewing
from mcp_memory.core.runtime import Runtime
from mcp_memory.core.searching import Searching
from mcp_memory.core.workspaces import RenamingWorkspaces
from mcp_memory.errors import ForbiddenError
from mcp_memory.records import Access, Json, ScopeIds
from mcp_memory.repository import workspace_for
from mcp_memory.rules.scopes import Caller
from mcp_memory.settings import Settings
from mcp_memory.shared.identity import CONNECTION_SETTINGS

_NOW = partial(datetime.now, UTC)


class AsyncMemory(
    AnsweringHooks,
    Adding,
    Searching,
    Finding,
    Reviewing,
    ChangingMany,
    LearningPreferences,
    Observing,
    Exporting,
    Insights,
    Overseeing,
    Configuring,
    KeyRing,
    Importing,
    UndoingImports,
    ExtractingImports,
    BackingUp,
    Reembedding,
    RenamingWorkspaces,
    Health,
):
    """A store of memories.

        async with AsyncMemory() as memory:
            await memory.add("I keep bees", user_id="ines")
            found = await memory.search("hobbies", user_id="ines")

    `async with` runs compaction and, with extraction on, the queued jobs. A short program that wants neither in the
    background can skip it, and call `aclose` at its end. `clock` gives the time, with a zone.
    """

    def __init__(self, settings: Settings | None = None, *, clock: Callable[[], datetime] = _NOW) -> None:
        settings = _with_workspace_found(settings or Settings())
        self._runtime = Runtime(settings, lambda: clock().astimezone(UTC))
        self._caller = Caller(Access(read_only=settings.read_only), settings.user_id, settings.scope_match)
        self._tasks: TaskGroup | None = None
        self._is_view = False

    @property
    def settings(self) -> Settings:
        return self._runtime.settings

    def restricted(self, access: Access) -> Self:
        """The same store, for a caller who may do only what both `access` and this object allow."""
        if not access.fence.covers(narrowed := access.fence._replace(**self.access.fence.named())):
            raise ForbiddenError("This object is already bound to another user or app.")
        view = copy.copy(self)
        read_only = access.read_only or self.access.read_only
        view._caller = replace(self._caller, access=Access(narrowed.user_id, narrowed.app_id, read_only))
        return view

    def implied_user(self, *, filters: Json | None = None, **ids: Unpack[ScopeIds]) -> str | None:
        """The user that a read with these arguments is held to although it names none."""
        return self._caller.implied_user(ids, filters)

    def for_connection(self, settings: Settings) -> Self:
        """The same store, index and models, with the settings that belong to one client: its user, scope match,
        workspace, time zone, tools, replies, read-only flag and custom instructions. Closing it closes nothing.
        """
        view = copy.copy(self)
        settings = _with_workspace_found(settings)
        own = {name: getattr(settings, name) for name in CONNECTION_SETTINGS}
        view._runtime = self._runtime.for_connection(self.settings.model_copy(update=own))
        access = replace(self.access, read_only=self.access.read_only or settings.read_only)
        view._caller = Caller(access, settings.user_id, settings.scope_match)
        view._is_view = True
        return view

    async def aclose(self) -> None:
        """Compacts what this object has written, so that deleted text does not wait for the next program."""
        if self._is_view:
            return
        if self._runtime.store.writes_since_compaction:
            await background.tidy(self._runtime)
        await self._runtime.language_model.close()

    async def __aenter__(self) -> Self:
        if self._is_view:
            return self
        self._tasks = await anyio.create_task_group().__aenter__()
        self._tasks.start_soon(self._run_background, self._tasks)
        self._runtime.background_runs.set()
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._is_view:
            return
        tasks, self._tasks = self._tasks, None
        self._runtime.background_runs.clear()
        if tasks is not None:
            tasks.cancel_scope.cancel()
            # The caller's exception is not passed on, or it would come back wrapped in a group.
            await tasks.__aexit__(None, None, None)
        with anyio.CancelScope(shield=True):
            await self.aclose()

    async def _run_background(self, tasks: TaskGroup) -> None:
        await background.warm_up(self._runtime)
        if not self.settings.read_only:
            tasks.start_soon(background.keep_tidy, self._runtime)
            if self.settings.extraction:
                tasks.start_soon(Worker(self._runtime).run)


def _with_workspace_found(settings: Settings) -> Settings:
    workspace = workspace_for(settings.workspace)
    return settings if workspace == settings.workspace else settings.model_copy(update={"workspace": workspace})
