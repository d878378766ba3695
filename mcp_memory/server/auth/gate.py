"""What every HTTP request passes first: its Host and Origin, its key, the key's rate limit, and its size."""

import ipaddress
import math
import time
from urllib.parse import urlsplit

from mcp.server.transport_security import RequestBodyLimitMiddleware
from starlette.datastructures import Headers
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from mcp_memory import errors
from mcp_memory.core.memory import AsyncMemory
from mcp_memory.records import ApiKey
from mcp_memory.rules.inputs import MAX_REQUEST_BYTES, REQUEST_TOO_LARGE
from mcp_memory.settings import Settings

_STATUSES = {
    errors.InvalidInputError: 400,
    errors.AuthenticationError: 401,
    errors.ForbiddenError: 403,
    errors.NotFoundError: 404,
    errors.ExtractionError: 502,
}


def refusal(status: int, detail: str, headers: dict[str, str] | None = None) -> Response:
    text = detail.encode(errors="replace").decode()
    return JSONResponse({"detail": text, "error": text}, status, headers)  # Mem0's clients read one or the other.


def error_response(error: errors.McpMemoryError) -> Response:
    status = next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 503)
    return refusal(status, str(error), {"WWW-Authenticate": "Bearer"} if status == 401 else None)


def is_loopback(host: str) -> bool:
    address = _address(host)
    return host.lower() == "localhost" if address is None else address.is_loopback


class OriginCheck:
    """Keeps out web pages, which can reach a loopback port directly or by rebinding a name of their own."""

    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app = app
        self._hosts = {_host_name(f"//{each}") for each in (settings.host, *settings.allowed_hosts)} - {""}
        self._origins = {each.rstrip("/").lower() for each in settings.allowed_origins}
        self._is_public = not is_loopback(settings.host)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refused = self._refusal(Headers(scope=scope)) if scope["type"] == "http" else None
        await (refused or self._app)(scope, receive, send)

    def _refusal(self, headers: Headers) -> Response | None:
        host, origin = headers.get("host", "").lower(), headers.get("origin", "").lower()
        name = _host_name(f"//{host}")
        # Rebinding needs a name, so a server that listens on the network answers to any of its addresses.
        if not (is_loopback(name) or name in self._hosts or (self._is_public and _address(name))):
            return refusal(421, "This server does not answer to that Host. Add it to MCP_MEMORY_ALLOWED_HOSTS.")
        is_own = origin in (f"http://{host}", f"https://{host}")
        if origin and not (is_own or origin in self._origins or is_loopback(_host_name(origin))):
            return refusal(403, "Requests from that Origin are refused. Add it to MCP_MEMORY_ALLOWED_ORIGINS.")
        return None


class KeyCheck:
    """Hands the routes `request.state.memory`, which can do only what the request's key allows."""

    def __init__(self, app: ASGIApp, memory: AsyncMemory) -> None:
        self._app = app
        self._memory = memory
        self._allowances: dict[str, tuple[float, float]] = {}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_open = scope["type"] != "http" or scope["path"] == "/health"
        await (self._app if is_open else await self._admit(scope))(scope, receive, send)

    async def _admit(self, scope: Scope) -> ASGIApp:
        scheme, _, given = Headers(scope=scope).get("authorization", "").partition(" ")
        secret = given.strip() if scheme.lower() in ("bearer", "token") else None  # Mem0's clients say Token.
        try:
            key = await self._memory.authenticate(secret)
        except errors.AuthenticationError as error:
            # The dashboard's page is what asks for the key. Given no memory, its route answers 401 too.
            wants_the_page = not secret and (scope["method"], scope["path"]) == ("GET", "/")
            return self._app if wants_the_page else error_response(error)
        except errors.McpMemoryError as error:
            return error_response(error)
        if key is None and not is_loopback(self._memory.settings.host):  # It had keys, or it would not have started.
            return refusal(503, "This server is on a network, and its keys are gone. Run `mcp-memory keys create`.")
        if key is not None and (seconds := self._seconds_to_wait(key)):
            message = f"This key is over its rate limit. Try again in {seconds} seconds."
            return refusal(429, message, {"Retry-After": str(seconds)})
        memory = self._memory if key is None else self._memory.restricted(key.access)
        scope["state"] = {**scope.get("state", {}), "memory": memory}
        return self._app

    def _seconds_to_wait(self, key: ApiKey) -> int:
        """A key may spend a minute's requests at once, and earns them back evenly."""
        limit = key.rate_limit or self._memory.settings.rate_limit
        if limit is None:
            return 0
        now = time.monotonic()
        left, then = self._allowances.get(key.id, (limit, now))
        left = min(limit, left + (now - then) * limit / 60)
        self._allowances[key.id] = (left - 1 if left >= 1 else left, now)
        return max(0, math.ceil((1 - left) * 60 / limit))


class SizeCheck:
    """The SDK's limit, which also counts a body of no stated length, with a refusal that names it."""

    def __init__(self, app: ASGIApp) -> None:
        self._limited = RequestBodyLimitMiddleware(app, MAX_REQUEST_BYTES)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_refused = False

        async def reworded(message: Message) -> None:
            nonlocal is_refused
            if message["type"] == "http.response.start" and message["status"] == 413:
                is_refused = True
                await refusal(413, REQUEST_TOO_LARGE)(scope, receive, send)
            elif not is_refused:
                await send(message)

        await self._limited(scope, receive, reworded)


def _host_name(url: str) -> str:
    try:
        parts = urlsplit(url)
    except ValueError:
        return ""
    return "" if "@" in parts.netloc else parts.hostname or ""


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None
