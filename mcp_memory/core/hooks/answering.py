"""The use cases behind `mcp-memory hook`."""

from mcp_memory.core.finding import Finding
from mcp_memory.core.searching import Searching
from mcp_memory.core.use_cases import writes
from mcp_memory.records import Memory
from mcp_memory.rules.preferences.briefing import inert
from mcp_memory.rules.recall.events import HookEvent
from mcp_memory.rules.transcripts import turn_texts


class AnsweringHooks(Searching, Finding):
    async def on_hook(self, event: HookEvent) -> str:
        """The block that the conversation should be given, or "". With `capture`, it also keeps the turn."""
        texts, run_id = turn_texts(event.text, 1), event.place and event.place.run_id
        found: list[Memory] = []
        if event.recall and event.kind == "start":
            found = list((await self.get_all(scope_match="broad", page_size=20)).results)
        elif event.recall and event.kind == "prompt" and texts:
            hits = (await self.search(texts[0], scope_match="broad", top_k=4)).results
            found = [hit.memory for hit in hits if hit.score >= 0.5]
        if event.capture and texts and not self.access.read_only and event.kind != "start":
            await self._capture(event, texts[0])
        here = (None, self._runtime.settings.workspace)
        lines = [
            f"- [{each.created_at.date()} {each.id[:8]}] {inert(each.memory)}"
            for each in found
            if each.workspace in here and (each.run_id is None or each.run_id != run_id)
        ]
        return "\n".join(["<mcp-memory>", *lines, "</mcp-memory>"]) if lines else ""

    @writes
    def _capture(self, event: HookEvent, text: str) -> None:
        runtime, place = self._runtime, event.place
        if place is None:
            return
        scope, role = (
            self._caller.scope({})._replace(run_id=place.run_id),
            "user" if event.kind == "prompt" else "assistant",
        )
        metadata, now = place.metadata("captured", runtime.settings.workspace), runtime.now()
        row = runtime.row(
            Memory(
                place.turn_id(scope.user_id, role, text),
                text,
                scope,
                event.time(now),
                now,
                role=role,
                metadata=metadata,
            )
        )
        if runtime.store.files.user(scope.user_id).retention == "default":
            runtime.store.together(lambda batch: batch.get([row.memory.id]) or batch.put([row]))
