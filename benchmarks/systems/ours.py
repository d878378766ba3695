"""mcp-memory, with its default settings."""

import sysconfig
from datetime import datetime
from pathlib import Path

from benchmarks.client import Launch
from benchmarks.plan import BenchmarkError
from benchmarks.systems.base import TOP_K, Memory, Run, System
from benchmarks.systems.model import model_folder


class OurMemory(Memory):
    async def add(self, user: str, text: str) -> str:
        reply = await self.session.structured("add_memory", text=text, user_id=user, infer=False)
        (result,) = reply["results"]
        if result["event"] != "ADD":
            raise BenchmarkError(f"Not stored ({result['event']}): {text!r}")
        return str(result["id"])

    async def add_run(self, user: str, run: Run) -> list[str]:
        messages = [
            {"role": message.role, "content": message.content} | ({"name": message.name} if message.name else {})
            for message in run.messages
        ]
        reply = await self.session.structured(
            "add_memory", messages=messages, user_id=user, run_id=run.id, timestamp=run.timestamp, infer=False
        )
        return [result["id"] for result in reply["results"]]

    async def search(self, user: str, query: str) -> list[str]:
        reply = await self.session.structured(
            "search_memories", query=query, user_id=user, top_k=TOP_K, scope_match="broad"
        )
        return [result["id"] for result in reply["results"]]

    async def add_fact(self, user: str, text: str, workspace: str | None, made: datetime) -> str:
        reply = await self.session.structured(
            "add_memory",
            text=text,
            user_id=user,
            workspace=workspace or "global",
            timestamp=made.isoformat(),
            infer=False,
        )
        return str(reply["results"][0]["id"])

    async def ask(self, user: str, query: str, workspace: str | None) -> tuple[list[str], str | None]:
        place = {"workspace": workspace} if workspace else {}
        reply = await self.session.structured("search_memories", query=query, user_id=user, top_k=TOP_K, **place)
        return [result["id"] for result in reply["results"]], reply["match"]


class Ours(System):
    name = "ours"
    title = "mcp-memory"
    memory = OurMemory

    def install(self) -> None:
        model_folder()

    async def verify(self, empty_folder: Path) -> None:
        """Ours is what the peers are compared with."""

    def launch(self, folder: Path) -> Launch:
        return Launch([Path(sysconfig.get_path("scripts"), "mcp-memory"), "serve"], {"MCP_MEMORY_DIR": folder})
