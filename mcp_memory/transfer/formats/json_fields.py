"""The fields of other programs' JSON. None of their formats is specified, so no type is taken on trust."""

from typing import Any

from mcp_memory.records import Json


def has_text(fields: Json) -> bool:
    """Whether the object is a memory itself, and so neither a list of them nor a part of a conversation."""
    return bool(fields.keys() & {"memory", "text", "content"})


def text_in(fields: Json, *names: str) -> str:
    """The first of the fields that holds text."""
    return next((value for value in map(fields.get, names) if value and isinstance(value, str)), "")


def object_in(fields: Json, name: str) -> Json:
    return value if isinstance(value := fields.get(name), dict) else {}


def objects_in(value: object) -> list[dict[str, Any]]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []
