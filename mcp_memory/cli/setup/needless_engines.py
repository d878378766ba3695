"""After `uninstall`, ending the engines that only the removed entries used."""

import click

from mcp_memory.cli.setup import entries
from mcp_memory.cli.setup.clients import CLIENTS, ClientApp
from mcp_memory.cli.setup.config_text import read_config
from mcp_memory.errors import McpMemoryError
from mcp_memory.shared import engines
from mcp_memory.shared.identity import Identity


def stop_needless_engines(removed: list[tuple[ClientApp, entries.Entry]]) -> None:
    try:
        running = [each for env in by_store(removed).values() for each in engines.running(env)]
        if running:
            still_used = by_store(_registered())
            _stop([each for each in running if each["store"] not in still_used])
    except McpMemoryError as error:
        click.echo(f"Any background engine was left running. {error} To end it, run: mcp-memory stop", err=True)


def _stop(needless: list[dict[str, object]]) -> None:
    engines.stop(needless)
    for each in needless:
        click.echo(f"Stopped the engine for {each['store']}.")
    if any(each["clients"] for each in needless):
        click.echo("Restart your clients: one that is open starts an engine again when it is used.")


def _registered() -> list[tuple[ClientApp, entries.Entry]]:
    return [
        (client, entry)
        for client in CLIENTS.values()
        for entry in entries.our_servers(read_config(client.config_path()), client).values()
    ]


def by_store(registered: list[tuple[ClientApp, entries.Entry]]) -> dict[str, dict[str, str]]:
    """The environment of an entry, for each store that one of them opens."""
    local = [entries.store_environment(client, entry) for client, entry in registered if not entries.url_of(entry)]
    return {Identity(env).store: env for env in local}
