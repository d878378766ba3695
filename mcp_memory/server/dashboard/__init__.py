"""The dashboard's routes: its page, the calls that the page makes, and the export."""

import json
from collections.abc import Awaitable, Callable
from typing import Any

from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, Response, StreamingResponse
from starlette.routing import BaseRoute, Route

from mcp_memory.errors import InvalidInputError, McpMemoryError, NotFoundError, unexpected
from mcp_memory.records import EventStatus
from mcp_memory.server.dashboard.calls import CALLS, IDS
from mcp_memory.server.dashboard.page import assembled
from mcp_memory.server.mcp import arguments
from mcp_memory.server.mcp.tools import Call
from mcp_memory.server.refusals import error_response, refusal

_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff", "Referrer-Policy": "same-origin"}
_EXPORT = {"format": arguments.Argument("string"), **IDS}


def dashboard_routes() -> list[BaseRoute]:
    html, policy = assembled()
    headers = {**_HEADERS, "Content-Security-Policy": policy}

    async def page(request: Request) -> Response:
        # The guard lets this one request in without a key, and so without a memory. The page holds no data.
        if hasattr(request.state, "memory"):
            return HTMLResponse(html, headers=headers)
        return HTMLResponse(html, 401, {**headers, "WWW-Authenticate": "Bearer"})

    return [Route("/", page), _json_route("/dashboard/calls/{name}", _call), _json_route("/dashboard/export", _export)]


async def _call(request: Request, given: dict[str, Any]) -> Response:
    name = request.path_params["name"]
    if name not in CALLS:
        raise NotFoundError(f"The dashboard has no call {name!r:.60}. Reload the page.")
    tool = CALLS[name]
    reply = await tool.run(Call(request.state.memory, _unwatched), **arguments.parsed(given, tool.arguments))
    return JSONResponse(reply, headers=_HEADERS)


async def _export(request: Request, given: dict[str, Any]) -> Response:
    lines = request.state.memory.export(**arguments.parsed(given, _EXPORT))
    return StreamingResponse(lines, media_type="text/plain", headers=_HEADERS)


def _json_route(path: str, answer: Callable[[Request, dict[str, Any]], Awaitable[Response]]) -> Route:
    async def endpoint(request: Request) -> Response:
        # Another site's form or script cannot send this type without the browser asking first.
        if request.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
            return refusal(415, "Send the arguments with Content-Type: application/json.")
        body = await request.body()
        try:
            return await answer(request, _object_in(body))
        except McpMemoryError as error:
            return error_response(error)
        except Exception as error:  # noqa: BLE001  uvicorn would log its text, which may quote a memory.
            return refusal(500, unexpected(error))

    return Route(path, endpoint, methods=["POST"])


def _object_in(body: bytes) -> dict[str, Any]:
    try:
        given = json.loads(body)
    except (ValueError, RecursionError) as error:
        raise InvalidInputError(f"The body is not valid JSON: {error}.") from None
    if not isinstance(given, dict):
        raise InvalidInputError("The body must be a JSON object of arguments.")
    return given


async def _unwatched(_: EventStatus) -> None:
    pass
