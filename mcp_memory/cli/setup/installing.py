"""Setting up one client, and undoing that."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import click

from mcp_memory.cli.setup import entries, hook_files
from mcp_memory.cli.setup.clients import ClientApp, Hooks
from mcp_memory.cli.setup.config_file import ConfigFile
from mcp_memory.cli.setup.config_text import read_config
from mcp_memory.cli.setup.editor import Editor
from mcp_memory.cli.setup.entries import Entry
from mcp_memory.cli.setup.registration import KEY_VARIABLE, Registration, add_server, remove_servers
from mcp_memory.errors import ConfigurationError


@dataclass(frozen=True)
class Installer:
    editor: Editor
    name: str
    registration: Registration
    add_hooks: bool
    capture: bool | None  # None: as it was.

    def set_up(self, client: ClientApp) -> Entry | None:
        """Gives the client's entry, unless it could not be written."""
        ours: dict[str, Entry] = {}

        def register(config: ConfigFile) -> None:
            former_url = entries.url_of(entries.our_servers(config.data, client).get(self.name, {}))
            add_server(config, client, self.name, self.registration)
            if former_url and not self.registration.url:
                click.echo(
                    f"{client.title} had a server's URL, and gets a local store instead. For a server, add --url."
                )
            ours.update(entries.our_servers(config.data, client))

        if not self.editor.edit(client.title, client.config_path(), register):
            return None
        entry = ours[self.name]
        self._ask_for_key(client, entry)
        if client.hooks and (self.add_hooks or self._has_hooks(client.title, client.hooks, len(ours))):
            _edit_hooks(self.editor, client.title, client.hooks, partial(self._set_hooks, client, client.hooks, entry))
        return entry

    def _ask_for_key(self, client: ClientApp, entry: Entry) -> None:
        has_key = "Authorization" in entries.headers_of(entry) or client.spelling.token_variable_key in entry
        if self.registration.url and self.registration.needs_key and not has_key:
            click.echo(
                f"{client.title} cannot read {KEY_VARIABLE}. "
                'Add "Authorization": "Bearer YOUR-KEY" to the entry\'s "headers" yourself.'
            )

    def _has_hooks(self, title: str, hooks: Hooks, entry_count: int) -> bool:
        """Hooks move with their entry. One that names none, beside several entries, could be another's."""
        try:
            named = {each.entry_name for each in hook_files.our_hooks(read_config(hooks.path()), hooks)}
        except ConfigurationError as error:
            click.echo(f"{title} hooks: not checked. {error}", err=True)
            return False
        return self.name in named or (named == {None} and entry_count == 1)

    def _set_hooks(self, client: ClientApp, hooks: Hooks, entry: Entry, config: ConfigFile) -> None:
        before = [each for each in hook_files.our_hooks(config.data, hooks) if each.entry_name in (None, self.name)]
        capture = any("--capture" in each.flags for each in before) if self.capture is None else self.capture
        env = entries.default_env(client) | self.registration.env | entries.settings_in(entry)
        hook_files.set_hooks(config.data, client, self.registration.program, self.name, capture, env)
        if capture and self.capture is None:
            click.echo(f"{client.title}: capture stays on. To stop it: mcp-memory install {client.name} --no-capture")


def has_our_hooks(client: ClientApp) -> bool:
    """Also if its file cannot be read, so that the attempt to edit it says why."""
    try:
        return bool(client.hooks and hook_files.our_hooks(read_config(client.hooks.path()), client.hooks))
    except ConfigurationError:
        return True


def stop_capture(editor: Editor, client: ClientApp) -> None:
    if hooks := client.hooks:
        _edit_hooks(editor, client.title, hooks, lambda config: hook_files.stop_capturing(config.data, hooks))


def _edit_hooks(editor: Editor, title: str, hooks: Hooks, change: Callable[[ConfigFile], None]) -> None:
    saved_before = hooks.path() in editor.saved
    editor.edit(f"{title} hooks", hooks.path(), change)
    if hooks.next_step and not saved_before and hooks.path() in editor.saved:
        click.echo(hooks.next_step)


def take_down(editor: Editor, client: ClientApp, only_name: str | None) -> list[Entry]:
    """Gives the entries that went."""
    removed: list[Entry] = []

    def unregister(config: ConfigFile) -> None:
        removed.extend(remove_servers(config, client, only_name))
        if (namesake := only_name or entries.DEFAULT_NAME) in entries.servers_in(config.data, client):
            click.echo(f'{client.title}: "{namesake}" is another server, so it stays.')

    def unhook(hooks: Hooks, config: ConfigFile) -> None:
        unwanted = [each for each in hook_files.our_hooks(config.data, hooks) if only_name in (None, each.entry_name)]
        hook_files.remove_hooks(config.data, hooks, unwanted)

    if client.hooks and client.hooks.path().exists():
        editor.edit(f"{client.title} hooks", client.hooks.path(), partial(unhook, client.hooks))
    done = client.config_path().exists() and editor.edit(client.title, client.config_path(), unregister)
    return removed if done else []
