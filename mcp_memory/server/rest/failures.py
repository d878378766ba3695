"""Every failure as Mem0's clients read it."""

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from mcp_memory.errors import McpMemoryError, unexpected
from mcp_memory.server.refusals import error_response, refusal

_MOST_PROBLEMS = 5
_ADVICE = {
    "Not Found": "There is no such route. Every path ends in a slash, and /openapi.json lists them.",
    "Method Not Allowed": "This route does not take that method. /openapi.json lists the methods.",
}


class Failure(BaseModel):
    """The same sentence twice: Mem0's clients read `detail`, and programs written for Mem0 often `error`."""

    detail: str
    error: str


def add_handlers(app: FastAPI) -> None:
    @app.exception_handler(McpMemoryError)
    async def refused(_: Request, error: McpMemoryError) -> Response:
        return error_response(error)

    @app.exception_handler(HTTPException)
    async def unrouted(_: Request, error: HTTPException) -> Response:
        return refusal(error.status_code, _ADVICE.get(error.detail, error.detail), dict(error.headers or {}))

    @app.exception_handler(RequestValidationError)
    async def malformed(_: Request, error: RequestValidationError) -> Response:
        problems = [_problem(each["loc"], each["type"], each["msg"]) for each in error.errors()[:_MOST_PROBLEMS]]
        return refusal(400, " ".join(problems))

    app.add_middleware(_UnexpectedErrors)


class _UnexpectedErrors:
    """A handler for `Exception` would not do: Starlette raises it again, and uvicorn then logs its text."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await self._app(scope, receive, send)
        except Exception as error:  # noqa: BLE001
            await refusal(500, unexpected(error))(scope, receive, send)


def _problem(location: tuple[str | int, ...], kind: str, message: str) -> str:
    if kind == "json_invalid" or location == ("body",):
        return "The body must be a JSON object, sent with `Content-Type: application/json`."
    place = "".join(f"[{each}]" if isinstance(each, int) else f".{each:.60}" for each in location[1:])
    return f"{place.removeprefix('.')}: {message}."
