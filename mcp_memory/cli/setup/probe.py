"""Run a registration or a hook as its client would, and say what went wrong."""

import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import anyio
import httpx2
from mcp import Client, MCPError, StdioServerParameters
from mcp.client import Transport
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.types import TextContent

from mcp_memory.cli.setup.registration import KEY_VARIABLE, Entry, command_of, strings_in, url_of
from mcp_memory.errors import ConfigurationError

_TIMEOUT_SECONDS = 60
_VARIABLE = re.compile(r"\$\{(?:env:)?(\w+)(?::-([^}]*))?\}")
_REINSTALL = "To register this copy of the program, run: mcp-memory install"


async def probe_server(entry: Entry) -> str:
    """Lists the tools and makes one search. Raises ConfigurationError if a client would fail."""
    if url := url_of(entry):
        return await _probe_url(_expand(url), _expanded(entry, "headers"))
    return await _probe_command([_expand(word) for word in command_of(entry)], _expanded(entry, "env"))


async def probe_hook(entry: Entry) -> str:
    command = [*command_of(entry), "--no-log"]  # No model reads this run.
    try:
        with anyio.fail_after(_TIMEOUT_SECONDS):
            result = await anyio.run_process(command, stdin=subprocess.DEVNULL, check=False)
    except OSError as error:
        raise ConfigurationError(f"{command[0]} did not run: {_cause(error)}. {_REINSTALL} --hook") from error
    if result.returncode:
        raise ConfigurationError(f"The command failed: {_last_line(result.stderr.decode(errors='replace'))}")
    return "runs"


async def _probe_command(command: list[str], env: dict[str, str]) -> str:
    # A client that was opened from the dock has the system's PATH only, and the root as its folder.
    env = {"PATH": os.defpath} | env
    if not shutil.which(command[0], path=env["PATH"]):
        raise ConfigurationError(f"A client will not find the command {command[0]}. {_REINSTALL}")
    server = StdioServerParameters(command=command[0], args=command[1:], env=env, cwd=Path.home().anchor)
    with tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace") as log:
        try:
            return await _converse(stdio_client(server, errlog=log))
        except (OSError, MCPError, ExceptionGroup) as error:
            log.seek(0)
            reason = _last_line(log.read()) or _cause(error)
            raise ConfigurationError(f"The server did not start: {reason.rstrip('.')}. Mend its entry.") from error


async def _probe_url(url: str, headers: dict[str, str]) -> str:
    statuses: list[int] = []  # the SDK reports every refusal alike, and a wrong key needs other advice

    async def record(response: httpx2.Response) -> None:
        statuses.append(response.status_code)

    try:
        async with httpx2.AsyncClient(headers=headers, timeout=None, event_hooks={"response": [record]}) as http:
            return await _converse(streamable_http_client(url, http_client=http))
    except (OSError, MCPError, ExceptionGroup, httpx2.HTTPError, httpx2.InvalidURL) as error:
        if httpx2.codes.UNAUTHORIZED in statuses:
            advice = (
                f"{url} refused the key. Set {KEY_VARIABLE} to the right one and run: mcp-memory install --url {url}"
            )
        else:
            advice = f"No MCP server answers at {url}: {_cause(error)}. Start one with: mcp-memory serve --http"
        raise ConfigurationError(advice) from error


async def _converse(transport: Transport) -> str:
    with anyio.fail_after(_TIMEOUT_SECONDS):
        async with Client(transport, mode="legacy") as client:
            tools = (await client.list_tools()).tools
            result = await client.call_tool("search_memories", {"query": "doctor", "top_k": 1})
    if result.is_error:
        reason = " ".join(block.text for block in result.content if isinstance(block, TextContent))
        raise ConfigurationError(f"The server starts, but a search fails: {reason}")
    return f"answers with {len(tools)} tools, and search works"


def _expanded(entry: Entry, key: str) -> dict[str, str]:
    return {name: _expand(value) for name, value in strings_in(entry, key).items()}


def _expand(text: str) -> str:
    """Fill in ${NAME}, ${NAME:-default}, ${env:NAME} and ${userHome}, as clients do."""
    known = {**os.environ, "userHome": str(Path.home())}

    def value(reference: re.Match[str]) -> str:
        found = known.get(reference[1], reference[2])
        if found is None:
            raise ConfigurationError(f"The entry refers to {reference[1]}, which is not set here. Export it.")
        return found

    return _VARIABLE.sub(value, text)


def _cause(error: BaseException) -> str:
    if isinstance(error, BaseExceptionGroup):
        return _cause(error.exceptions[0])
    if isinstance(error, TimeoutError):
        return f"no answer in {_TIMEOUT_SECONDS} seconds"
    return str(error) or type(error).__name__


def _last_line(log: str) -> str:
    return log.strip().rpartition("\n")[2]
