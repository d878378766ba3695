"""The one MCP client that drives every system."""

import os
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO

import psutil
from mcp import Client
from mcp.client.stdio import StdioServerParameters, stdio_client
from mcp.types import CallToolResult, TextContent

from benchmarks.plan import CACHE, BenchmarkError

REPLY_TIMEOUT_SECONDS = 600
# The caller's own settings and keys must not reach a server under test.
WITHHELD_VARIABLES = ("MCP_", "MEM0_", "ANTHROPIC_", "OPENAI_")


@dataclass(frozen=True)
class Launch:
    command: Sequence[str | Path]
    settings: Mapping[str, str | Path]

    @property
    def environment(self) -> dict[str, str]:
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(WITHHELD_VARIABLES)}
        return inherited | {name: str(value) for name, value in self.settings.items()}


@dataclass(frozen=True)
class Session:
    client: Client
    server: psutil.Process

    async def call(self, tool: str, **arguments: Any) -> CallToolResult:
        given = {name: value for name, value in arguments.items() if value is not None}
        result = await self.client.call_tool(tool, given)
        if result.is_error:
            raise BenchmarkError(f"{tool} failed: {_text_of(result)}")
        return result

    async def text(self, tool: str, **arguments: Any) -> str:
        return _text_of(await self.call(tool, **arguments))

    async def structured(self, tool: str, **arguments: Any) -> Any:
        return (await self.call(tool, **arguments)).structured_content

    def resident_mb(self) -> float:
        family = [self.server, *self.server.children(recursive=True)]
        return float(sum(process.memory_info().rss for process in family)) / 1e6


def server_log(name: str) -> TextIO:
    CACHE.mkdir(parents=True, exist_ok=True)
    return (CACHE / f"{name}.log").open("a")


def connect(server: Any) -> Client:
    # The handshake revision of the protocol is the one that all the systems speak.
    return Client(server, mode="legacy", read_timeout_seconds=REPLY_TIMEOUT_SECONDS)


@asynccontextmanager
async def over_stdio(name: str, launch: Launch) -> AsyncIterator[Session]:
    """Start a server and yield once it has listed its tools."""
    program, *arguments = map(str, launch.command)
    parameters = StdioServerParameters(command=program, args=arguments, env=launch.environment, cwd=CACHE)
    earlier = set(psutil.Process().children())
    with server_log(name) as log:
        async with connect(stdio_client(parameters, errlog=log)) as client:
            await client.list_tools()
            (server,) = set(psutil.Process().children()) - earlier
            yield Session(client, server)


def _text_of(result: CallToolResult) -> str:
    return "\n".join(block.text for block in result.content if isinstance(block, TextContent))
