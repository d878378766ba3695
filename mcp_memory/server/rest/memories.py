"""Adding, fetching, changing and deleting memories."""

from dataclasses import replace
from typing import Annotated, Any, Literal, NotRequired, cast, get_args

from fastapi import APIRouter, Query, Request
from pydantic import Field, WithJsonSchema
from typing_extensions import TypedDict

from mcp_memory import views
from mcp_memory.errors import InvalidInputError
from mcp_memory.records import ID_FIELDS, AddResult, Edit, Feedback, Json, ScopeIds
from mcp_memory.rules import inputs, times
from mcp_memory.server.rest import replies
from mcp_memory.server.rest.replies import Done, Item
from mcp_memory.server.rest.requests import (
    Body,
    Ids,
    KeyedMemory,
    MemoryId,
    Object,
    Shape,
    Time,
    require_an_id,
    scoped_filters,
    with_snake_case_ids,
    written_object,
)

router = APIRouter(tags=["memories"])

_SKIPPED = {"role": "system"}
_TRANSLATED = {"messages", "filters", "observation_date", *ID_FIELDS}
_DELETE_PARAMETERS = (*ID_FIELDS, "metadata", "filters", "org_id", "project_id", "source")


class Message(Body):
    role: Annotated[str, WithJsonSchema({"enum": ["user", "assistant", "system", "tool"]})] = "user"
    content: Annotated[Any, WithJsonSchema({"type": ["string", "array", "object"]})] = ""
    name: str | None = None

    @property
    def turn(self) -> Json:
        """What holds no speaker's text goes as a system message, which core skips but counts in its errors."""
        text = self.content
        if isinstance(text, list | dict):
            parts = text if isinstance(text, list) else [text]
            texts = (each.get("text") if isinstance(each, dict) else each for each in parts)
            text = "\n".join(each for each in texts if isinstance(each, str))
        if self.role.lower() in ("tool", "function") or (isinstance(text, str) and not text.strip()):
            return _SKIPPED
        return {"role": self.role, "content": text, "name": self.name}


class Add(Ids):
    messages: list[Message] = Field(min_length=1, max_length=inputs.MAX_MESSAGES)
    filters: Object = Field({}, description="Another place for the ids.")
    metadata: Object | None = None
    infer: bool = True
    timestamp: Time = None
    observation_date: Time = Field(None, description="When it was said. `timestamp` wins over it.")
    expiration_date: Time = None
    immutable: bool = False
    includes: str | None = None
    excludes: str | None = None
    custom_instructions: str | None = None
    custom_categories: list[Any] | Object | None = None

    @property
    def scope(self) -> ScopeIds:
        """Mem0's typed options put the ids in `filters`."""
        scope = dict(self.ids)
        for field, value in inputs.fields(with_snake_case_ids(self.filters), "filters", ID_FIELDS).items():
            if (name := inputs.optional_name(value, f"filters.{field}")) and scope.setdefault(field, name) != name:
                raise InvalidInputError(f"{field} and filters.{field} differ. Give one of them.")
        require_an_id(scope)
        return cast(ScopeIds, scope)

    async def run(
        self, memory: KeyedMemory, *, wait: bool, group_chat: bool, enable_graph: bool | None = None
    ) -> AddResult:
        options = {name: getattr(self, name) for name in Add.model_fields.keys() - _TRANSLATED}
        if self.timestamp in (None, ""):
            options["timestamp"] = times.optional_moment(self.observation_date, "observation_date")
        turns = [each.turn for each in self.messages]
        options |= {"async_mode": not wait, "group_chat": group_chat, "enable_graph": enable_graph}
        added = await memory.add(messages=turns, **options, **self.scope)
        skipped = [f"messages[{at}]" for at, turn in enumerate(turns) if turn is _SKIPPED]
        notes = [f"Left out, as no text of a user or an assistant: {', '.join(skipped)}."] if skipped else []
        return replace(added, warnings=(*notes, *added.warnings))


class AddV1(Add):
    async_mode: bool = True
    output_format: Literal["v1.0", "v1.1"] = "v1.0"
    enable_graph: bool | None = None


class Receipt(replies.Warnings):
    message: str
    status: str
    event_id: str
    results: NotRequired[list[Item]]


class Update(Shape):
    text: str | None = None
    metadata: Object | None = Field(None, description="Merged; null drops a key.")
    timestamp: Time = None
    expiration_date: str | None = Field(None, description="YYYY-MM-DD; null clears it.")

    def edit(self, memory_id: MemoryId) -> Edit:
        expiry = (self.expiration_date or "") if "expiration_date" in self.model_fields_set else None
        return Edit(memory_id, self.text, self.metadata, timestamp=self.timestamp, expiration_date=expiry)


class Named(Shape):
    memory_id: MemoryId


class NamedUpdate(Named, Update):
    pass


class BatchUpdate(Body):
    memories: list[NamedUpdate] = Field(max_length=inputs.MAX_ITEMS)


class BatchDelete(Body):
    memories: list[Named] = Field(max_length=inputs.MAX_ITEMS)


class DeleteAll(Ids):
    metadata: str | None = Field(None, description="An object, as JSON.")
    filters: str | None = Field(None, description="An object, as JSON.")


class Rate(Named):
    feedback: Annotated[Any, WithJsonSchema({"enum": [*get_args(Feedback), None]})] = None
    feedback_reason: str | None = None


class Rating(TypedDict):
    id: str
    feedback: str | None
    feedback_reason: str | None


@router.post("/v1/memories/")
async def add_v1(memory: KeyedMemory, body: AddV1) -> replies.Results[Item | Receipt] | list[Item | Receipt]:
    """Store messages. Answers with an event to poll or, if `async_mode` is false, with the changes."""
    added = await body.run(memory, wait=not body.async_mode, group_chat=True, enable_graph=body.enable_graph)
    results: list[Item | Receipt] = (
        [await _receipt(memory, body, added)] if body.async_mode else [*replies.items(added.results)]
    )
    reply: replies.Results[Item | Receipt] = {"results": results}
    if added.warnings:
        reply["warnings"] = list(added.warnings)
    return results if body.output_format == "v1.0" else reply


@router.post("/v3/memories/add/")
async def add_v3(memory: KeyedMemory, body: Add) -> Receipt:
    """Store messages. Answers with an event to poll and, if `infer` is false, with the changes."""
    added = await body.run(memory, wait=False, group_chat=False)
    receipt = await _receipt(memory, body, added)
    if not body.infer:
        receipt |= {"status": "SUCCEEDED", "results": replies.items(added.results)}
    if added.warnings:
        receipt["warnings"] = list(added.warnings)
    return receipt


@router.get("/v1/memories/{memory_id}/")
async def get_memory(memory: KeyedMemory, memory_id: MemoryId) -> replies.Memory:
    return replies.memory(views.memory(await memory.get(memory_id)))


@router.get("/v1/memories/{memory_id}/history/")
async def get_history(memory: KeyedMemory, memory_id: MemoryId) -> list[replies.Change]:
    """Every change, oldest first."""
    return replies.history(await memory.get(memory_id))


@router.put("/v1/memories/{memory_id}/")
async def update_memory(memory: KeyedMemory, memory_id: MemoryId, body: Update) -> replies.Memory:
    (updated,) = await memory.update_many([body.edit(memory_id)])
    return replies.memory(views.memory(updated))


@router.put("/v1/batch/")
async def batch_update(memory: KeyedMemory, body: BatchUpdate) -> Done:
    """Make all the changes, or none."""
    updated = await memory.update_many([each.edit(each.memory_id) for each in body.memories])
    return {"message": f"Successfully updated {len(updated)} memories"}


@router.post("/v1/feedback/")
async def give_feedback(memory: KeyedMemory, body: Rate) -> Rating:
    rated = await memory.give_feedback(body.memory_id, body.feedback, body.feedback_reason)
    return {"id": rated.id, "feedback": rated.feedback, "feedback_reason": rated.feedback_reason}


@router.delete("/v1/memories/{memory_id}/")
async def delete_memory(memory: KeyedMemory, memory_id: MemoryId) -> Done:
    """Delete a memory and, whatever `delete_linked` says, those that it superseded."""
    await memory.delete(memory_id)
    return {"message": "Memory deleted successfully!"}


@router.delete("/v1/batch/")
async def batch_delete(memory: KeyedMemory, body: BatchDelete) -> Done:
    """Delete all of them, or none."""
    deleted = await memory.delete_many([each.memory_id for each in body.memories])
    return {"message": f"Successfully deleted {deleted} memories"}


@router.delete("/v1/memories/")
async def delete_all(memory: KeyedMemory, request: Request, query: Annotated[DeleteAll, Query()]) -> Done:
    """Delete what carries the ids named, whatever its other ids. `*` stands for any."""
    # A condition that went unread would widen the delete.
    for name in inputs.fields(request.query_params, "The query", _DELETE_PARAMETERS):
        if len(values := request.query_params.getlist(name)) > 1 or not values[0]:
            raise InvalidInputError(f"{name} is empty or given twice, so nothing was deleted. Give it one value.")
    filters = scoped_filters(
        query.ids,
        written_object(query.filters, "filters") if query.filters else None,
        metadata=query.metadata and written_object(query.metadata, "metadata"),
    )
    deleted = await memory.delete_all(filters=filters, scope_match="broad", **query.ids)
    event = await memory.record_event("DELETE")  # Without the ids, which may be of a user who has opted out.
    return {"message": f"Successfully deleted {deleted} memories", "event_id": event.id}


async def _receipt(memory: KeyedMemory, body: Add, added: AddResult) -> Receipt:
    """Mem0's programs expect PENDING and an event to poll, even where the work is done."""
    if added.event_id is not None:
        return {"message": "The messages are queued for extraction.", "status": "PENDING", "event_id": added.event_id}
    event = await memory.record_event("ADD", added.results, **body.scope)
    return {"message": "The messages are stored as they are.", "status": "PENDING", "event_id": event.id}
