"""`mcp-memory restore`."""

from typing import TYPE_CHECKING

import click

from mcp_memory.cli import options, terminal

if TYPE_CHECKING:
    from mcp_memory.core.memory import AsyncMemory


@click.command()
@click.argument("memory_id", metavar="ID")
@options.json_option
@options.with_memory
async def restore(memory: "AsyncMemory", memory_id: str, as_json: bool) -> None:
    """Bring a retired memory back.

    It is unlinked from the memory that replaced it, which can then be deleted alone.
    """
    from mcp_memory import views

    successor = (await memory.get(memory_id)).superseded_by
    restored = await memory.update(memory_id, restore=True)
    if as_json:
        return terminal.print_json(views.memory(restored))
    if successor is None:
        return terminal.say(f"It was not retired: {terminal.excerpt(restored.memory)}")
    terminal.say(f"Restored: {terminal.excerpt(restored.memory)}")
    return terminal.note(f"What replaced it stays. `mcp-memory delete {successor}` removes that.")
