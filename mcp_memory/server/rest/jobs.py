"""Exports and events."""

from datetime import timedelta
from typing import Annotated, Any

import anyio
from fastapi import APIRouter, HTTPException, Query, Request
from pydantic import Field
from typing_extensions import TypedDict

from mcp_memory import records, views
from mcp_memory.server.rest import replies
from mcp_memory.server.rest.requests import (
    DEFAULT_PAGE_SIZE,
    Ids,
    KeyedMemory,
    Object,
    PageNumber,
    PageSize,
    scoped_filters,
    written_object,
)

router = APIRouter(tags=["exports and events"])

_EXPORT_WAIT_SECONDS = 50
_UNFINISHED = ("PENDING", "RUNNING")


class CreateExport(Ids):
    shape: Object | str = Field(alias="schema", description="A JSON Schema.", examples=[{"type": "object"}])
    filters: Object | None = None
    export_instructions: str | None = None


class GetExport(Ids):
    memory_export_id: str | None = None
    filters: Object | None = None


class EventQuery(Ids):
    page: PageNumber = 1
    page_size: PageSize = DEFAULT_PAGE_SIZE


class Created(TypedDict):
    message: str
    id: str


class Event(TypedDict):
    id: str
    event_type: str
    status: str
    payload: dict[str, str]
    results: list[replies.Item]
    error: str | None
    created_at: str
    updated_at: str
    started_at: str | None
    completed_at: str | None
    latency: float | None


@router.post("/v1/exports/", status_code=201)
async def create_export(memory: KeyedMemory, body: CreateExport) -> Created:
    """Fill a JSON Schema from the matching memories."""
    schema = written_object(body.shape, "schema") if isinstance(body.shape, str) else body.shape
    filters = scoped_filters(body.ids, body.filters)
    export = await memory.create_export(schema, filters, instructions=body.export_instructions, **body.ids)
    return {"message": " ".join(["The export is created.", *export.warnings]), "id": export.id}


@router.post("/v1/exports/get/")
async def get_export(memory: KeyedMemory, body: GetExport) -> dict[str, Any]:
    """The export with this id, or the latest for the same ids. One that is being filled in is waited for."""
    filters = None if body.memory_export_id else scoped_filters(body.ids, body.filters)
    export = await memory.get_export(body.memory_export_id, filters=filters, **body.ids)
    with anyio.move_on_after(_EXPORT_WAIT_SECONDS):  # The reply has no place for a status.
        while export.status in _UNFINISHED:
            await anyio.sleep(0.25)
            export = await memory.get_export(export.id)
    if export.data is None:
        raise HTTPException(409, export.error or f"The export is not ready. Poll GET /v1/event/{export.id}/.")
    if export.structured:
        return dict(export.data)
    return {"memories": [replies.memory(each) for each in export.data["memories"]]}


@router.get("/v1/event/{event_id}/")
async def get_event(memory: KeyedMemory, event_id: str) -> Event:
    return _event(await memory.get_event(event_id))


@router.get("/v1/events/")
async def list_events(
    memory: KeyedMemory, request: Request, query: Annotated[EventQuery, Query()]
) -> replies.Page[Event]:
    """Newest first: those that carry the ids given, or all that the key may see."""
    found = await memory.list_events(everyone=True, page=query.page, page_size=query.page_size, **query.ids)
    return replies.page(map(_event, found.results), found.count, request.url, query.page, query.page_size)


def _event(item: records.Event) -> Event:
    has_ended = item.status not in _UNFINISHED
    return {
        "id": item.id,
        "event_type": item.kind,
        "status": item.status,
        "payload": item.scope.named(),
        "results": replies.items(item.results),
        "error": item.error,
        "created_at": views.moment(item.created_at),
        "updated_at": views.moment(item.updated_at),
        "started_at": None if item.status == "PENDING" else views.moment(item.created_at),
        "completed_at": views.moment(item.updated_at) if has_ended else None,
        "latency": (item.updated_at - item.created_at) / timedelta(milliseconds=1) if has_ended else None,
    }
