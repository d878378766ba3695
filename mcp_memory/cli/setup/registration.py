"""Our entry in a client's list of servers: what it says, and how to tell it from somebody else's."""

import os
import sys
import sysconfig
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path, PureWindowsPath
from typing import Any

from mcp_memory.cli.setup.clients import ClientApp
from mcp_memory.cli.setup.config_file import ConfigFile
from mcp_memory.errors import ConfigurationError

Entry = dict[str, Any]

DEFAULT_NAME = "memory"
DEFAULT_URL = "http://127.0.0.1:8765/mcp"
KEY_VARIABLE = "MCP_MEMORY_API_KEY"
ONE_PERSON = {"MCP_MEMORY_USER_ID": "default", "MCP_MEMORY_SCOPE_MATCH": "broad"}

# Nothing in another URL says whose server it is, so this header does, for uninstall and doctor.
_MARK = {"X-Registered-By": "mcp-memory"}
_URL_KEYS = ("url", "serverUrl")
_TRANSPORT_KEYS = {"type", "command", "args", "env", "headers", *_URL_KEYS}


@dataclass(frozen=True)
class Registration:
    """How clients reach the server: at `url` if there is one, else by running `program`."""

    program: list[str]
    env: dict[str, str] = field(default_factory=dict)
    url: str | None = None
    needs_key: bool = False

    def entry_for(self, client: ClientApp, previous: Entry) -> Entry:
        """What the user added to the `previous` entry survives: variables, flags, headers and other keys."""
        transport = {"type": "http" if self.url else "stdio"} if client.names_transport or "type" in previous else {}
        connection = self._http(client, previous) if self.url else self._stdio(previous)
        return transport | connection | {key: value for key, value in previous.items() if key not in _TRANSPORT_KEYS}

    def _stdio(self, previous: Entry) -> Entry:
        args = [*self.program[1:], "serve", *(arguments_after("serve", previous) or [])]
        return {"command": self.program[0], "args": args, "env": ONE_PERSON | strings_in(previous, "env") | self.env}

    def _http(self, client: ClientApp, previous: Entry) -> Entry:
        if client.url_key is None:
            raise ConfigurationError(f"Its file takes no URL. Run: mcp-memory install {client.name}")
        # A token that was meant for one address is not handed to another.
        headers = strings_in(previous, "headers") if url_of(previous) == self.url else {}
        if self.needs_key:
            headers.setdefault("Authorization", f"Bearer {client.variable_syntax % KEY_VARIABLE}")
        if self.url != DEFAULT_URL:
            headers |= _MARK
        return {client.url_key: self.url} | ({"headers": headers} if headers else {})


def this_program() -> list[str]:
    """An absolute command, since desktop clients start servers without the shell's PATH."""
    script = Path(sysconfig.get_path("scripts"), "mcp-memory.exe" if os.name == "nt" else "mcp-memory")
    # -P keeps the folder that the client starts in, often some project, off the import path.
    return [str(script)] if script.is_file() else [sys.executable, "-P", "-m", "mcp_memory"]


def add_server(config: ConfigFile, client: ClientApp, name: str, registration: Registration) -> None:
    servers = config.section(client.servers_key)
    previous = servers.get(name, {})
    if previous and not is_ours(previous, registration.url):
        raise ConfigurationError(
            f'Another server is called "{name}" in {config.path}. Remove it, or give ours another name: '
            f"mcp-memory install {client.name} --name {'mcp-memory' if name != 'mcp-memory' else 'NAME'}"
        )
    config.data[client.servers_key] = servers | {name: registration.entry_for(client, previous or {})}


def our_servers(config: ConfigFile, client: ClientApp) -> dict[str, Entry]:
    return {name: entry for name, entry in config.section(client.servers_key).items() if is_ours(entry)}


def is_ours(entry: object, our_url: str | None = None) -> bool:
    if not isinstance(entry, dict):
        return False
    if url := url_of(entry):
        local_urls = (DEFAULT_URL, DEFAULT_URL.replace("127.0.0.1", "localhost"))
        headers = entry.get("headers")
        return url in (our_url, *local_urls) or (isinstance(headers, dict) and _MARK.items() <= headers.items())
    return arguments_after("serve", entry) is not None


def arguments_after(subcommand: str, entry: Entry) -> list[str] | None:
    """None unless the entry runs that subcommand of ours, by any route: a path, `python -m`, `uv run`."""
    words = command_of(entry)
    for index, (program, following) in enumerate(pairwise(words)):
        # A Windows path splits at either kind of slash.
        if following == subcommand and PureWindowsPath(program).stem.lower() in ("mcp-memory", "mcp_memory"):
            return words[index + 2 :]
    return None


def settings_in(entry: Entry) -> dict[str, str]:
    """The server's variables as they take effect: `--dir` wins over a bucket, and a bucket over MCP_MEMORY_DIR."""
    env = strings_in(entry, "env")
    if folder := value_of("--dir", arguments_after("serve", entry) or []):
        env["MCP_MEMORY_DIR"] = folder
        env.pop("MCP_MEMORY_URI", None)
    elif env.get("MCP_MEMORY_URI"):
        env.pop("MCP_MEMORY_DIR", None)
    return env


def value_of(flag: str, args: list[str]) -> str | None:
    words = [part for word in args for part in (word.split("=", 1) if word.startswith(f"{flag}=") else [word])]
    return dict(pairwise(words)).get(flag)


def command_of(entry: Entry) -> list[str]:
    args = entry.get("args")
    return [str(word) for word in (entry.get("command"), *(args if isinstance(args, list) else []))]


def url_of(entry: Entry) -> str | None:
    return next((str(entry[key]) for key in _URL_KEYS if key in entry), None)


def strings_in(entry: Entry, key: str) -> dict[str, str]:
    values = entry.get(key) or {}
    if not isinstance(values, dict) or not all(isinstance(value, str) for value in values.values()):
        raise ConfigurationError(f'"{key}" in our entry should be an object of quoted values. Mend it and try again.')
    return dict(values)
