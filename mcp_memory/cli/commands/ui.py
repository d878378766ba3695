"""`mcp-memory ui`."""

import threading

import click

from mcp_memory.cli import options, terminal

_HEALTH_SECONDS = 3


@click.command()
@click.option("--port", type=click.IntRange(0, 65535), help="The server's port; 0 picks a free one.  [default: 8765]")
@click.option("--browser/--no-browser", default=True, help="Open it in your browser (the default), or print its URL.")
@options.folder_option
def ui(port: int | None, browser: bool, folder: str | None) -> None:
    """Open the dashboard.

    It uses the server that runs on the port, or else runs one until Ctrl+C.
    """
    import anyio

    from mcp_memory import AsyncMemory
    from mcp_memory.server.http import serve_http, url_of

    def announce(url: str, remark: str = "Press Ctrl+C to stop.") -> None:
        terminal.say(f"The dashboard is at {url}/")
        terminal.note(remark)
        if browser:
            # A browser can keep its caller waiting until it closes, and the server must answer meanwhile.
            threading.Thread(target=_open, args=[f"{url}/"]).start()

    settings = options.settings_of(folder, port=port)
    url = url_of(settings.host, settings.port)
    if settings.port and _is_ours(url):
        announce(url, "That server was already running, on its own store. To start one on this shell's, add --port 0.")
    else:
        anyio.run(serve_http, AsyncMemory(settings), announce)


def _is_ours(url: str) -> bool:
    import httpx2

    try:
        health = httpx2.get(f"{url}/health", timeout=_HEALTH_SECONDS, trust_env=False).json()
    except (httpx2.HTTPError, httpx2.InvalidURL, ValueError):
        return False  # If another program has the port, starting our server says so.
    return isinstance(health, dict) and health.get("name") == "mcp-memory"


def _open(url: str) -> None:
    import webbrowser

    if not webbrowser.open(url):
        terminal.note("No browser could be started. Open that address yourself.")
