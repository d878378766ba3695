"""What is particular to a request that a person makes from the page."""

from functools import cache
from zoneinfo import available_timezones

from starlette.requests import Request

from mcp_memory.core.memory import AsyncMemory
from mcp_memory.errors import McpMemoryError, PrivacyError, RetentionError

HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff", "Referrer-Policy": "same-origin"}

_known_zones = cache(available_timezones)


def memory_of(request: Request) -> AsyncMemory:
    """With the browser's days, whole replies, and no workspace that the page does not show.

    For a zone that is not known here the server's holds, and the page names the one in force.
    """
    memory: AsyncMemory = request.state.memory
    zone = request.headers.get("x-time-zone")
    own = {"timezone": zone} if zone and zone in _known_zones() else {}
    return memory.for_connection(memory.settings.model_copy(update={**own, "replies": "full", "workspace": None}))


def for_people(error: McpMemoryError) -> str:
    return error.for_people if isinstance(error, PrivacyError | RetentionError) else str(error)
