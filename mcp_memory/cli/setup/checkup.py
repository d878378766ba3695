"""The checks behind `mcp-memory doctor`."""

import tempfile
from collections.abc import AsyncIterator, Awaitable
from dataclasses import dataclass
from typing import Literal

import anyio.to_thread

from mcp_memory import AsyncMemory
from mcp_memory.cli import options
from mcp_memory.cli.setup import hook
from mcp_memory.cli.setup.clients import CLIENTS, ClientApp
from mcp_memory.cli.setup.config_file import ConfigFile
from mcp_memory.cli.setup.probe import probe_hook, probe_server
from mcp_memory.cli.setup.registration import KEY_VARIABLE, Entry, our_servers, settings_in, url_of
from mcp_memory.errors import McpMemoryError, StorageError
from mcp_memory.models.embedder import Embedder
from mcp_memory.settings import Settings

Verdict = Literal["ok", "note", "FAIL"]


@dataclass(frozen=True)
class Finding:
    verdict: Verdict
    subject: str
    detail: str


async def findings(folder: str | None) -> AsyncIterator[Finding]:
    try:
        settings = options.settings_of(folder)
    except McpMemoryError as error:
        yield Finding("FAIL", "Settings", str(error))
        return
    async for finding in _check_this_shell(settings):
        yield finding
    async for finding in _check_registrations(settings):
        yield finding


async def _check_this_shell(settings: Settings) -> AsyncIterator[Finding]:
    if not settings.uri:
        yield await _check("Folder", anyio.to_thread.run_sync(_write_to_folder, settings))
    yield await _check("Model", anyio.to_thread.run_sync(_load_model, settings))
    yield (store := await _check("Store", _read_store(settings)))
    if store.verdict == "ok":
        yield await _check_keys(settings)


async def _check_registrations(settings: Settings) -> AsyncIterator[Finding]:
    for client in CLIENTS.values():
        try:
            for finding in await _check_client(client, settings):
                yield finding
        except McpMemoryError as error:
            yield Finding("FAIL", client.title, str(error))
    if not any(client.is_present() for client in CLIENTS.values()):
        yield Finding("note", "Clients", "None found. Name yours: mcp-memory install CLIENT")
    try:
        for entry in hook.our_hooks(ConfigFile(hook.settings_path())):
            yield await _check("Hook", probe_hook(entry))
    except McpMemoryError as error:
        yield Finding("FAIL", "Hook", str(error))


async def _check(subject: str, attempt: Awaitable[str]) -> Finding:
    try:
        return Finding("ok", subject, await attempt)
    except McpMemoryError as error:
        return Finding("FAIL", subject, str(error))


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


async def _check_client(client: ClientApp, settings: Settings) -> list[Finding]:
    if not client.is_present():
        return []
    servers = our_servers(ConfigFile(client.config_path()), client)
    if not servers:
        return [Finding("note", client.title, f"Not registered. Run: mcp-memory install {client.name}")]
    found = []
    for name, entry in servers.items():
        subject = f'{client.title} "{name}"'
        found.append(await _check(subject, probe_server(entry)))
        found += [Finding("note", subject, remark) for remark in _remarks(entry, settings)]
    return found


def _remarks(entry: Entry, settings: Settings) -> list[str]:
    """Why a server that works may still seem to have forgotten everything."""
    remarks = ["It is switched off in the client."] if entry.get("disabled") else []
    env = settings_in(entry)
    theirs = env.get("MCP_MEMORY_URI") or env.get("MCP_MEMORY_DIR")
    if url_of(entry):
        differs = False
    elif settings.uri or env.get("MCP_MEMORY_URI"):
        differs = theirs != settings.uri
    else:
        differs = Settings(dir=theirs).dir != settings.dir if theirs else "dir" in settings.model_fields_set
    if differs:
        ours = settings.uri or settings.dir
        remarks.append(f"It keeps its memories in {theirs or 'the default folder'}, and this shell in {ours}.")
    return remarks
