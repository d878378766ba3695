"""The checks behind `mcp-memory doctor`."""

import os
import tempfile
from collections.abc import AsyncIterator

import anyio.to_thread

from mcp_memory import AsyncMemory, __version__
from mcp_memory.cli import options
from mcp_memory.cli.setup.client_checks import check_clients
from mcp_memory.cli.setup.finding import Finding, check
from mcp_memory.cli.setup.registration import KEY_VARIABLE
from mcp_memory.errors import McpMemoryError, StorageError
from mcp_memory.models.embedder import Embedder
from mcp_memory.settings import Settings
from mcp_memory.shared import engines
from mcp_memory.shared.identity import with_flags


async def findings(folder: str | None) -> AsyncIterator[Finding]:
    try:
        settings = options.settings_of(folder)
    except McpMemoryError as error:
        yield Finding("FAIL", "Settings", str(error))
        return
    async for finding in _check_this_shell(settings):
        yield finding
    for finding in await anyio.to_thread.run_sync(_check_engines, folder):  # Before the probes start some.
        yield finding
    async for finding in check_clients(settings):
        yield finding


async def _check_this_shell(settings: Settings) -> AsyncIterator[Finding]:
    if not settings.uri:
        yield await check("Folder", anyio.to_thread.run_sync(_write_to_folder, settings))
    yield await check("Model", anyio.to_thread.run_sync(_load_model, settings))
    yield (store := await check("Store", _read_store(settings)))
    if store.verdict == "ok":
        yield await _check_keys(settings)


def _check_engines(folder: str | None) -> list[Finding]:
    try:
        running = engines.running(with_flags(os.environ, folder))
    except McpMemoryError as error:
        return [Finding("note", "Engine", f"Each client will load a model of its own. {error}")]
    return [_engine_finding(**each) for each in running] or [Finding("ok", "Engine", "none runs; a client starts one")]


def _engine_finding(pid: int, version: str, clients: int, state: str, log: str, **_: object) -> Finding:
    if state == "hung":
        return Finding("FAIL", "Engine", f"Process {pid} does not answer. Its log is {log}. Run: mcp-memory stop")
    if version != __version__:
        return Finding("note", "Engine", f"Process {pid} is of release {version}. It ends when its clients restart.")
    return Finding("ok", "Engine", f"process {pid} is {state}, with {clients} connected; its log is {log}")


def _write_to_folder(settings: Settings) -> str:
    try:
        settings.dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=settings.dir, buffering=0) as scratch:
            scratch.write(b"doctor")
    except OSError as error:
        raise StorageError(
            f"Cannot write to {settings.dir}: {error.strerror}. Mend that, or set MCP_MEMORY_DIR to another folder."
        ) from error
    return f"{settings.dir} is writable"


def _load_model(settings: Settings) -> str:
    Embedder(settings).load()
    return f"{settings.embedding_model} loads"


async def _read_store(settings: Settings) -> str:
    await AsyncMemory(settings).check()
    return f"{settings.uri or 'the local store'} opens and reads"


async def _check_keys(settings: Settings) -> Finding:
    try:
        memory = AsyncMemory(settings)
        required, stored = await memory.requires_key(), await memory.list_keys()
    except McpMemoryError as error:
        return Finding("FAIL", "Keys", str(error))
    accepted = [*([KEY_VARIABLE] if settings.api_key else []), *([f"{len(stored)} stored"] if stored else [])]
    if required and not accepted:
        return Finding("note", "Keys", "HTTP asks for a key, but all are revoked. Run: mcp-memory keys create NAME")
    http = f"HTTP asks for a key ({', '.join(accepted)})" if required else "HTTP asks for no key"
    extraction = "extraction is on and has a key" if settings.extraction else "extraction is off and needs no key"
    return Finding("ok", "Keys", f"{http}; {extraction}")
