"""The HTTP server: its routes behind the guard, and the socket that it listens on."""

import socket
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

import uvicorn
from mcp.server.streamable_http_manager import StreamableHTTPASGIApp, StreamableHTTPSessionManager
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import BaseRoute, Mount, Route

from mcp_memory import __version__
from mcp_memory.core.memory import AsyncMemory
from mcp_memory.errors import ConfigurationError
from mcp_memory.server.auth.gate import KeyCheck, OriginCheck, SizeCheck, is_loopback
from mcp_memory.server.dashboard import dashboard_routes
from mcp_memory.server.mcp.protocol import mcp_server
from mcp_memory.server.mcp.stdio import end_on_ctrl_c
from mcp_memory.server.rest import rest_app


def http_app(memory: AsyncMemory) -> Starlette:
    """The caller opens and closes `memory`."""
    settings = memory.settings
    # Stateless, so that any replica can take any request. Only extraction reports progress, which needs a stream.
    sessions = StreamableHTTPSessionManager(mcp_server(memory), json_response=not settings.extraction, stateless=True)

    @asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        async with sessions.run():
            yield

    routes: list[BaseRoute] = [
        Route("/health", _health),
        Route("/mcp", StreamableHTTPASGIApp(sessions), methods=["POST"]),
        Route("/mcp", Response(status_code=405, headers={"Allow": "POST"})),  # There is no stream to listen to.
        *dashboard_routes(),
        Mount("", rest_app()),
    ]
    origins = [each.rstrip("/").lower() for each in settings.allowed_origins]
    guards = [
        Middleware(OriginCheck, settings),
        Middleware(CORSMiddleware, allow_origins=origins, allow_methods=["*"], allow_headers=["*"]),
        Middleware(KeyCheck, memory),
        Middleware(SizeCheck),
    ]
    return Starlette(routes=routes, middleware=guards, lifespan=lifespan)


async def serve_http(memory: AsyncMemory, on_listening: Callable[[str], None]) -> None:
    """Serves until it is interrupted. `on_listening` gets the server's URL."""
    host = memory.settings.host
    if not is_loopback(host) and not await memory.requires_key():
        raise ConfigurationError(
            f"Listening on {host} would open your memories to the network without a key. "
            "Set MCP_MEMORY_API_KEY or run `mcp-memory keys create`, or leave out --host."
        )
    with _listen(host, memory.settings.port) as listener:
        # No access log: a URL can hold ids and filters.
        server = uvicorn.Server(
            uvicorn.Config(http_app(memory), log_config=None, access_log=False, ws="none", timeout_graceful_shutdown=5)
        )
        end_on_ctrl_c()
        # uvicorn passes a signal on when it has stopped. Hold it until the store has closed, and so compacted.
        with server.capture_signals():
            async with memory:
                await memory.check()
                on_listening(url_of(host, listener.getsockname()[1]))
                await server.serve([listener])


def url_of(host: str, port: int) -> str:
    """Where a client on this machine reaches a server that listens there."""
    name = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{name}]:{port}" if ":" in name else f"http://{name}:{port}"


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise ConfigurationError(
            f"Cannot listen on {host}, port {port}: {error.strerror}. Stop what uses it, or pass another --port."
        ) from error
    # Connections inherit this. Without it, a reply's body waits 40 ms for its headers to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


async def _health(_: Request) -> JSONResponse:
    return JSONResponse({"status": "ok", "name": "mcp-memory", "version": __version__})
