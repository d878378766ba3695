"""`POST /hook`, for the hooks of a client whose entry has a URL. It is ours, and so not among Mem0's routes."""

from zoneinfo import ZoneInfo

from fastapi import APIRouter

from mcp_memory.errors import InvalidInputError
from mcp_memory.rules import inputs
from mcp_memory.rules.recall.events import HookEvent
from mcp_memory.server.rest.requests import KeyedMemory, Object

router = APIRouter(include_in_schema=False)


@router.post("/hook")
async def answer_hook(memory: KeyedMemory, body: Object) -> dict[str, str]:
    event = HookEvent.from_json(body)
    workspace = inputs.optional_name(body.get("workspace"), "workspace")
    place = {
        "workspace": None if str(workspace).lower() == "auto" else workspace,  # That would be the server's repository.
        "timezone": _zone_name(body.get("timezone")) or memory.settings.timezone,
    }
    return {"context": await memory.for_connection(memory.settings.model_copy(update=place)).on_hook(event)}


def _zone_name(given: object) -> str | None:
    name = inputs.optional_name(given, "timezone")
    try:
        return name and ZoneInfo(name).key
    except (ValueError, LookupError, OSError) as error:
        raise InvalidInputError(f"timezone {name!r:.60} is unknown. Give a name such as Europe/Tallinn.") from error
