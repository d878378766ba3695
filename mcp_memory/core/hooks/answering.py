"""The use cases behind `mcp-memory hook`, `context` and `recall`."""

from functools import partial
from typing import Unpack

import anyio

from mcp_memory.core.hooks import capturing, tending
from mcp_memory.core.hooks.context import GivingContext
from mcp_memory.core.hooks.state import Talk
from mcp_memory.core.use_cases import reads
from mcp_memory.records import Scope, ScopeIds
from mcp_memory.rules import inputs, transcripts
from mcp_memory.rules.recall.blocks import Recall
from mcp_memory.rules.recall.events import MAX_TEXT, HookEvent

# Long enough for a commit, so that the next conversation finds the turn, and well within a hook's deadline.
_STORING_SECONDS = 0.7


class AnsweringHooks(GivingContext):
    async def on_hook(self, event: HookEvent) -> str:
        """The block of memories that the conversation should be given, or "". It is for this object's user, in the
        workspace of its settings.

        With `capture`, the turn is on the disk when this returns. A prompt does not wait for its commit.
        """
        runtime, lane = self._runtime, self._lane("on_hook", {})
        scope = self._caller.scope({})._replace(run_id=event.place.run_id if event.place else None)
        if event.kind == "start":
            waiting = await runtime.read(runtime.store.inbox.names, lane)
            if waiting and not self.access.read_only:
                await self._have_turns_stored(_STORING_SECONDS)
            return await runtime.read(partial(self._at_the_start, scope, event), lane, repeatable=True)
        # In a lane of its own, since a turn must be safe even while recalls wait for the model or the index.
        text, is_captured = await runtime.read(partial(self._take_in, scope, event), ("capture", lane))
        is_awaited = event.kind == "prompt" and event.recall and bool(text)
        try:
            if not is_awaited:
                return ""
            return await runtime.read(partial(self._on_a_prompt, scope, text), lane, repeatable=True)
        finally:
            if is_captured:
                await self._have_turns_stored(0 if is_awaited else _STORING_SECONDS)

    @reads
    def preview_recall(
        self, prompt: str | None = None, *, workspace: str | None = None, **ids: Unpack[ScopeIds]
    ) -> Recall:
        """What a prompt would be given and why or, without one, the start of a conversation. Nothing is logged.

        With the `run_id` of a conversation, it leaves out what that one knows.
        """
        scope = self._caller.scope({**ids, "run_id": None})._replace(run_id=self._caller.scope(ids).run_id)
        place = self._place_named(workspace, scope)
        if prompt is None:
            return self._opening(scope, place, Talk())
        text = transcripts.cleaned(inputs.text(prompt, "prompt", MAX_TEXT))
        return self._bearing(scope, place, self._talk(scope), text) if text else Recall()

    def _take_in(self, scope: Scope, event: HookEvent) -> tuple[str, bool]:
        text = transcripts.cleaned(event.text)
        may_capture = event.capture and not self.access.read_only
        return text, may_capture and capturing.accept(self._runtime, scope, event, text)

    async def _have_turns_stored(self, patience: float) -> None:
        hooks, inbox = self._runtime.hooks, self._runtime.store.inbox
        if not hooks.is_tended:
            return await tending.store_waiting(self._runtime)
        stored = hooks.turns_stored.next
        hooks.turn_arrived.pulse()
        with anyio.move_on_after(patience):
            while patience:
                await stored.wait()
                stored = hooks.turns_stored.next
                if not await self._runtime.read(inbox.names):
                    break
        return None
