"""What the routes' requests have in common. Only the shape is checked here; core checks the values."""

import ast
import json
import uuid
from typing import Annotated, Any, cast

from fastapi import Depends, Request
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, WithJsonSchema

from mcp_memory.core.memory import AsyncMemory
from mcp_memory.errors import InvalidInputError
from mcp_memory.records import ID_FIELDS, Json, ScopeIds
from mcp_memory.rules import inputs
from mcp_memory.rules.filter_syntax import FilterParser
from mcp_memory.rules.filters import AllOf, AnyOf, Filter, IdIn, named_ids
from mcp_memory.rules.lenient import Lenient

DEFAULT_PAGE_SIZE = 100
_CAMEL_CASE_IDS = {field.replace("_id", "Id"): field for field in ID_FIELDS}


async def _memory_of(request: Request) -> AsyncMemory:
    return cast(AsyncMemory, request.state.memory)


def _uuid(given: str) -> str:
    try:
        uuid.UUID(given)
    except ValueError:
        raise InvalidInputError(f"{given!r:.60} is no UUID. Search or list memories to find the id.") from None
    return given


KeyedMemory = Annotated[AsyncMemory, Depends(_memory_of)]
"""Restricted by the gate to what the request's key allows."""
MemoryId = Annotated[str, AfterValidator(_uuid), WithJsonSchema({"type": "string", "format": "uuid"})]
Object = dict[str, Any]
Time = Annotated[Any, WithJsonSchema({"type": ["string", "number"], "description": "ISO 8601 or Unix seconds."})]
PageNumber = Annotated[int, Field(ge=1)]
PageSize = Annotated[int, Field(ge=1, le=inputs.MAX_PAGE_SIZE)]


class Shape(BaseModel):
    """Unknown fields are ignored, as Mem0's clients send some of their own."""

    # The server defers building models, but FastAPI silences a needless warning only while it declares a route.
    model_config = ConfigDict(defer_build=False)


class Body(Lenient, Shape):
    """Null means left out."""


class Ids(Body):
    user_id: str | None = None
    agent_id: str | None = None
    app_id: str | None = None
    run_id: str | None = None

    @property
    def ids(self) -> ScopeIds:
        return cast(ScopeIds, {field: value for field in ID_FIELDS if (value := getattr(self, field))})


def require_an_id(ids: Json, filters: Json | None = None) -> None:
    """Unlike a tool, a route assumes no user."""
    if not ids and not (filters and _names_anyone(FilterParser(allow_bare_keys=True).parse(filters))):
        raise InvalidInputError("Say whose memories these are: name a user_id, agent_id, app_id or run_id.")


def _names_anyone(node: Filter) -> bool:
    """A null id does not count. It comes of an unset variable, and matched broadly it is all that lack that id."""
    match node:
        case AllOf(parts) | AnyOf(parts):
            return any(map(_names_anyone, parts))
        case IdIn(_, values):
            return values != {None}
        case _:
            return any(named_ids(node))


def scoped_filters(ids: Json, filters: Json | None, **conditions: Any) -> Json | None:
    """`filters` and the conditions that are filled in, as one filter."""
    parts = [with_snake_case_ids(filters)] if filters else []
    require_an_id(ids, *parts)
    parts += [{field: value} for field, value in conditions.items() if value]
    return {"AND": parts} if len(parts) > 1 else next(iter(parts), None)


def with_snake_case_ids(node: Any, room: int = 2 * inputs.MAX_DEPTH) -> Any:
    """The JavaScript client leaves `userId` in a filter as it is. Core refuses what nests deeper than `room`."""
    if room and isinstance(node, list):
        return [with_snake_case_ids(each, room - 1) for each in node]
    if not room or not isinstance(node, dict):
        return node
    parts = {_CAMEL_CASE_IDS.get(key, key): value for key, value in node.items()}
    if len(parts) < len(node):
        raise InvalidInputError("filters name one id in two spellings, such as userId and user_id. Keep one.")
    return parts | {key: with_snake_case_ids(parts[key], room - 1) for key in ("AND", "OR", "NOT") if key in parts}


def written_object(text: str, place: str) -> Object:
    """An object sent as text: JSON or, as Mem0's Python clients write it into a query, a Python literal."""
    problem = None
    for parse in (json.loads, ast.literal_eval):
        try:
            return inputs.json_object(parse(text), place)
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError) as error:
            problem = error
    raise InvalidInputError(f'{place} cannot be read from {text!r:.60}. Send JSON, such as {{"a": "b"}}.') from problem
