"""`mcp-memory install` and `mcp-memory uninstall`."""

import gc
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

import click

from mcp_memory.cli import options
from mcp_memory.cli.setup import hook
from mcp_memory.cli.setup.clients import CLIENTS, ClientApp
from mcp_memory.cli.setup.config_file import ConfigFile
from mcp_memory.cli.setup.registration import (
    DEFAULT_NAME,
    KEY_VARIABLE,
    ONE_PERSON,
    Registration,
    add_server,
    our_servers,
    settings_in,
    strings_in,
    this_program,
)
from mcp_memory.errors import ConfigurationError

# Extraction needs a key, which we never write down. The others mean nothing over stdio.
_NOT_CARRIED = {"extraction", "context_detection", "host", "port", "allowed_hosts", "allowed_origins", "rate_limit"}
_MOVE_DEFAULT_FOLDERS = ("XDG_DATA_HOME", "XDG_CACHE_HOME")

_clients_argument = click.argument(
    "client_names", metavar="[CLIENT]...", nargs=-1, type=click.Choice(list(CLIENTS), case_sensitive=False)
)
_dry_run_option = click.option("--dry-run", is_flag=True, help="Show the changes without making them.")
_EPILOG = f"CLIENT is one of {', '.join(CLIENTS)}."


@dataclass(frozen=True)
class _Edit:
    title: str
    path: Path
    apply: Callable[[ConfigFile], None]


@click.command(epilog=_EPILOG)
@_clients_argument
@click.option(
    "--name",
    default=DEFAULT_NAME,
    show_default=True,
    callback=options.not_blank,
    help="The server's name in the client.",
)
@click.option("--url", help="Register a running HTTP server, such as http://127.0.0.1:8765/mcp, instead of a command.")
@click.option("--hook", "with_hook", is_flag=True, help="Start every Claude Code conversation with your memories.")
@click.option("--no-download", is_flag=True, help="Leave the embedding model's download to its first use.")
@_dry_run_option
def install(
    client_names: tuple[str, ...], name: str, url: str | None, with_hook: bool, no_download: bool, dry_run: bool
) -> None:
    """Register the server in your MCP clients.

    Without a CLIENT, in all that are found on this machine.
    """
    clients = [CLIENTS[client] for client in client_names] or _clients_present()
    if with_hook and CLIENTS["claude-code"] not in clients:
        raise click.UsageError("The hook is for Claude Code. Run: mcp-memory install claude-code --hook")
    if url is not None:
        _check_url(url)
    registration = Registration(this_program(), _carried_settings(), url, bool(os.environ.get(KEY_VARIABLE)))
    edits = [
        _Edit(
            client.title, client.config_path(), partial(add_server, client=client, name=name, registration=registration)
        )
        for client in clients
    ]
    if with_hook or (CLIENTS["claude-code"] in clients and _has_hook_for(name)):
        edits.append(_Edit("Claude Code hook", hook.settings_path(), partial(_add_hook, name, registration)))
    made = [_make(edit, dry_run, done="registered in", idle="already registered in") for edit in edits]
    if any(made) and not dry_run:
        if not (no_download or url):
            _fetch_model()
        click.echo("Restart your clients to connect them. To check the set-up, run: mcp-memory doctor")
    _exit_unless_all(made)


@click.command(epilog=_EPILOG)
@_clients_argument
@click.option("--name", help="Remove only the registration of this name, and keep the hook.")
@_dry_run_option
def uninstall(client_names: tuple[str, ...], name: str | None, dry_run: bool) -> None:
    """Remove the server from your MCP clients. Your memories stay.

    Without a CLIENT, from all of them. The Claude Code hook goes too.
    """
    clients = [CLIENTS[client] for client in client_names or CLIENTS]
    edits = [_Edit(client.title, client.config_path(), partial(_remove_servers, client, name)) for client in clients]
    if CLIENTS["claude-code"] in clients and name is None:
        edits.append(_Edit("Claude Code hook", hook.settings_path(), hook.remove_hook))
    made = [_make(edit, dry_run, done="removed from", idle="not in") for edit in edits if edit.path.exists()]
    if not made:
        click.echo("Nothing to remove: no client has a settings file.")
    _exit_unless_all(made)


def _clients_present() -> list[ClientApp]:
    clients = [client for client in CLIENTS.values() if client.is_present()]
    if not clients:
        raise ConfigurationError(
            f"Found no MCP client. Start yours once, or name it: mcp-memory install {'|'.join(CLIENTS)}"
        )
    return clients


def _check_url(url: str) -> None:
    try:
        parts = urlsplit(url)
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--url") from error
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise click.BadParameter("give a whole address, such as http://127.0.0.1:8765/mcp", param_hint="--url")
    if not parts.path.strip("/"):
        click.echo(f"{url} has no path. Unless a proxy adds it, the address must end in /mcp.", err=True)


def _carried_settings() -> dict[str, str]:
    """The settings of this shell, which a client would not pass on to the server."""
    from pydantic import SecretStr

    from mcp_memory.settings import ENV_PREFIX, Settings

    settings = Settings()
    if settings.extraction:
        click.echo('Extraction is not copied. To use it, add MCP_MEMORY_EXTRACTION and its key to the entry\'s "env".')
    if settings.uri:
        click.echo("The bucket's credentials are not copied. Add your AWS_* variables to the entry's \"env\".")
    carried = {name: os.environ[name] for name in _MOVE_DEFAULT_FOLDERS if os.environ.get(name)}
    for field, value in settings:
        name = ENV_PREFIX + field.upper()
        if os.environ.get(name) and field not in _NOT_CARRIED and not isinstance(value, SecretStr):
            is_folder = isinstance(value, Path) or (field.endswith("_model") and Path(value).expanduser().is_dir())
            carried[name] = str(Path(value).expanduser().absolute()) if is_folder else os.environ[name]
    return carried


def _has_hook_for(name: str) -> bool:
    """A hook must move with its server. Beside a server of another name, it could be that one's."""
    client = CLIENTS["claude-code"]
    try:
        names = our_servers(ConfigFile(client.config_path()), client).keys()
        return names == {name} and bool(hook.our_hooks(ConfigFile(hook.settings_path())))
    except ConfigurationError as error:
        click.echo(f"Claude Code hook: not checked. {error}", err=True)
        return False


def _add_hook(name: str, registration: Registration, config: ConfigFile) -> None:
    """The hook reads the memories that Claude Code's server uses, so it follows edits to that entry."""
    client = CLIENTS["claude-code"]
    server = our_servers(ConfigFile(client.config_path()), client).get(name, {})
    env = ONE_PERSON | settings_in({**server, "env": strings_in(server, "env") | registration.env})
    hook.add_hook(config, registration.program, env)
    needless = {*hook.FLAGS, "MCP_MEMORY_EXTRACTION", "ANTHROPIC_API_KEY"}
    if inherited := sorted(env.keys() - needless):
        click.echo(f"A hook cannot set variables. Export these wherever you start Claude Code: {', '.join(inherited)}")


def _remove_servers(client: ClientApp, only_name: str | None, config: ConfigFile) -> None:
    servers = config.section(client.servers_key)
    for name in our_servers(config, client):
        if only_name in (None, name):
            del servers[name]
    if (namesake := only_name or DEFAULT_NAME) in servers:
        click.echo(f'{client.title}: "{namesake}" is another server, so it stays.')


def _make(edit: _Edit, dry_run: bool, *, done: str, idle: str) -> bool:
    """Reports the outcome. One client's broken file does not keep the others from being set up."""
    try:
        config = ConfigFile(edit.path)
        edit.apply(config)
        if not config.changed:
            click.echo(f"{edit.title}: {idle} {edit.path}")
        elif dry_run:
            click.echo(f"{edit.title}: would be {done} {edit.path}\n{config.diff()}")
        else:
            backup = f" (backup: {config.backup.name})" if edit.path.exists() else ""
            config.save()
            click.echo(f"{edit.title}: {done} {edit.path}{backup}")
    except ConfigurationError as error:
        click.secho(f"{edit.title}: left alone. {error}", fg="red", err=True)
        return False
    return True


def _exit_unless_all(made: Iterable[bool]) -> None:
    if not all(made):
        raise click.exceptions.Exit(1)


def _fetch_model() -> None:
    from mcp_memory.models.embedder import Embedder
    from mcp_memory.settings import Settings

    click.echo("Fetching the embedding model, unless it is here already...")
    Embedder(Settings()).load()
    gc.collect()  # The hub leaves its progress bars open. Closed at exit, they would overwrite our last line.
