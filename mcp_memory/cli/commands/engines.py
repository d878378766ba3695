"""`mcp-memory status` and `stop`."""

import os

import click

from mcp_memory.cli import options, terminal
from mcp_memory.shared import engines
from mcp_memory.shared.identity import Identity, with_flags

_all_option = click.option("--all", "of_every_store", is_flag=True, help="Cover your engines for every store.")


@click.command()
@options.folder_option
@_all_option
@options.json_option
def status(folder: str | None, of_every_store: bool, as_json: bool) -> None:
    """Show the shared engines that are running."""
    env = with_flags(os.environ, folder)
    found = engines.running(None if of_every_store else env)
    if as_json:
        return terminal.print_json({"engines": found})
    columns = {"Process": "pid", "Version": "version", "Clients": "clients", "State": "state", "Store": "store"}
    terminal.print_table([{heading: each[name] for heading, name in columns.items()} for each in found])
    if not found:
        terminal.note(f"{_none_running(env, of_every_store)} A client starts one when it needs it.")
    logs = {engines.log_of(env), *(each["log"] for each in found)}
    return terminal.note(*(f"Warnings are in {log}" for log in sorted(logs) if os.path.exists(log)))  # noqa: PTH110


@click.command()
@options.folder_option
@_all_option
def stop(folder: str | None, of_every_store: bool) -> None:
    """End the shared engines.

    Calls that are under way finish first. A client that is still open starts a new engine at its next call.
    """
    env = with_flags(os.environ, folder)
    found = engines.running(None if of_every_store else env)
    engines.stop(found)
    for each in found:
        terminal.say(f"Stopped the engine for {each['store']}, process {each['pid']}.")
    if not found:
        terminal.note(_none_running(env, of_every_store))


def _none_running(env: dict[str, str], of_every_store: bool) -> str:
    return "No engine is running." if of_every_store else f"No engine is running for {Identity(env).store}."
