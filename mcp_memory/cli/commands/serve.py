"""`mcp-memory serve`."""

from typing import Any

import click

from mcp_memory.cli import options
from mcp_memory.cli.startup import keep_heaps_small, speed_up_the_server


@click.command()
@click.option("--http", "over_http", is_flag=True, help="Serve MCP, the REST API and the dashboard over HTTP.")
@click.option("--host", help="With --http, the address to listen on.  [default: 127.0.0.1]")
@click.option("--port", type=click.IntRange(0, 65535), help="With --http; 0 picks a free one.  [default: 8765]")
@options.folder_option
@click.option("--tools", type=click.Choice(["all", "core"]), help="core offers only the nine memory tools.")
@click.option("--read-only", is_flag=True, default=None, help="Offer only what changes nothing.")
def serve(over_http: bool, **flags: Any) -> None:
    """Run the server, over stdio or HTTP."""
    keep_heaps_small()
    speed_up_the_server()
    import logging

    import anyio

    from mcp_memory import AsyncMemory

    if not over_http and (flags["host"], flags["port"]) != (None, None):
        raise click.UsageError("--host and --port need --http.")
    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    settings = options.settings_of(**flags)

    async def run() -> None:
        if over_http:
            from mcp_memory.server.http import serve_http

            await serve_http(AsyncMemory(settings), _announce)
        else:
            from mcp_memory.server.mcp.stdio import serve_stdio

            await serve_stdio(AsyncMemory(settings))

    anyio.run(run)


def _announce(url: str) -> None:
    click.echo(
        f"mcp-memory is listening on {url}\n"
        f"  MCP endpoint   {url}/mcp\n"
        f"  Dashboard      {url}/\n"
        f"  Connect with   npx mcp-add --name memory --type http --url {url}/mcp\n"
        "Press Ctrl+C to stop."
    )
