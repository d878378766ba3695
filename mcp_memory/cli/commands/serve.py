"""`mcp-memory serve`."""

from typing import Any

import click

from mcp_memory.cli import options


@click.command()
@click.option("--shared", is_flag=True, help="Relay to one background engine that all your clients share.")
@click.option("--http", "over_http", is_flag=True, help="Serve MCP, the REST API and the dashboard over HTTP.")
@click.option("--host", help="With --http, the address to listen on.  [default: 127.0.0.1]")
@click.option("--port", type=click.IntRange(0, 65535), help="With --http; 0 picks a free one.  [default: 8765]")
@options.folder_option
@click.option("--tools", type=click.Choice(["all", "core"]), help="core offers only the nine memory tools.")
@click.option("--read-only", is_flag=True, default=None, help="Offer only what changes nothing.")
def serve(over_http: bool, shared: bool, host: str | None, port: int | None, **flags: Any) -> None:
    """Run the server, over stdio or HTTP."""
    from mcp_memory.cli.serving import serve_alone, serve_shared
    from mcp_memory.shared.framing import claim_stdio

    if not over_http and (host, port) != (None, None):
        raise click.UsageError("--host and --port need --http.")
    if over_http and shared:
        raise click.UsageError("--shared is for stdio. One HTTP server already serves all its clients.")
    if over_http:
        _serve_http(host=host, port=port, **flags)
    elif shared:
        serve_shared(**flags)
    else:
        serve_alone(*claim_stdio(), **flags)


def _serve_http(**flags: Any) -> None:
    from mcp_memory.cli.startup import prepare_a_server

    prepare_a_server()
    import anyio

    from mcp_memory.core.memory import AsyncMemory
    from mcp_memory.server.http import serve_http
    from mcp_memory.server.operating.log_format import configure_log

    settings = options.settings_of(**flags)
    configure_log(settings)
    anyio.run(lambda: serve_http(AsyncMemory(settings), lambda url: _announce(url, settings.public_url)))


def _announce(url: str, public_url: str | None) -> None:
    for_connectors = f"  Connector URL  {public_url}/mcp\n" if public_url else ""
    click.echo(
        f"mcp-memory is listening on {url}\n"
        f"  MCP endpoint   {url}/mcp\n"
        f"  Dashboard      {url}/\n"
        f"  Connect with   npx mcp-add --name memory --type http --url {url}/mcp\n"
        f"{for_connectors}"
        "Press Ctrl+C to stop."
    )
