"""The JSON records of other memory servers, each told by its own keys and given our names."""

from collections.abc import Iterator

from mcp_memory.records import ID_FIELDS, Json
from mcp_memory.transfer.formats.entries import NO_SUCCESSOR, Entry, Problem, Record, Remark, Skipped
from mcp_memory.transfer.formats.fields import UUID, by_field, spaced, spelling

_COMMON = (*ID_FIELDS, "metadata", "categories", "created_at", "updated_at", "expiration_date")
_OPTIONAL = ("speaker", "role", "immutable", "feedback", "feedback_reason")
# What Mem0 works out from a record, so nothing is lost with it.
_DERIVED = ("hash", "score", "structuredattributes")
_SUCCESSORS = ("replacedby", "supersededby")
_PUT_AWAY = ("paused", "archived", "deleted")


def format_of(fields: Json) -> str:
    if fields.get("type") in ("entity", "relation") or "entityType" in fields or "relationType" in fields:
        return "server-memory"
    if "content" in fields and "memory" not in fields:
        if "state" in fields:
            return "OpenMemory"
        # People's own files say content too, and their other keys must not be dropped unseen.
        if fields.keys() & {"content_hash", "memory_type"} or fields.keys() <= {"content", "tags", *_COMMON}:
            return "mcp-memory-service"
    return "Mem0"


def read(place: str, fields: Json) -> Iterator[Entry]:
    match format_of(fields):
        case "server-memory" if fields.get("type") == "relation" or "relationType" in fields:
            yield _relation(place, fields)
        case "server-memory":
            yield from _entity(place, fields)
        case "OpenMemory":
            yield openmemory(place, fields)
        case "mcp-memory-service":
            yield _memory_service(place, fields)
        case _:
            yield from _mem0(place, fields)


def openmemory(place: str, fields: Json) -> Entry:
    state = str(fields.get("state") or "active").strip().casefold()
    if state in _PUT_AWAY:
        return Skipped(state)
    if state != "active":
        return Problem(place, f"state must be one of: active, {', '.join(_PUT_AWAY)}.")
    # Its apps all share one user's memories. As an app_id, the name would hide them from one another.
    return Record(place, {**_common(fields, app=fields.get("app")), "memory": fields.get("content")})


def _mem0(place: str, fields: Json) -> Iterator[Entry]:
    """Mem0's JavaScript client writes userId, and people's own files have names of their own."""
    given = {key: value for key, value in fields.items() if value not in (None, "", [], {})}
    keys = ({"memory": "content"} if "content" in given else {}) | by_field(given)
    named = {field: given[key] for field, key in keys.items()}
    ours = {name: named.get(name) for name in ("memory", *_OPTIONAL)}
    successors = [key for key in given if spelling(key) in _SUCCESSORS]
    ours["superseded_by"] = _successor(given[successors[0]]) if successors else None
    yield Record(place, {**_common(named), **ours, "relations": given.get("relations")})
    for key in given:
        if key not in (*keys.values(), *successors, "relations") and spelling(key) not in _DERIVED:
            yield Remark(f"The field {key!r:.40} was left out. To keep such a field, move it into metadata.")


def _successor(given: object) -> str:
    """An id that is no UUID is not kept, so the record is retired without a link."""
    return given if isinstance(given, str) and UUID.fullmatch(given) else NO_SUCCESSOR


def _memory_service(place: str, fields: Json) -> Record:
    store = fields.get("store") if fields.get("store") != "default" else None
    common = _common(fields, memory_type=fields.get("memory_type"), store=store)
    ours = {**common, "memory": fields["content"], "categories": fields.get("tags") or common["categories"]}
    # That server knows a memory by its text, so one that was tagged between two exports is still the same.
    return Record(place, ours, identity=str(fields["content"]))


def _common(fields: Json, **more_metadata: object) -> Json:
    ours = {name: fields.get(name) for name in _COMMON}
    if isinstance(metadata := ours["metadata"] or {}, dict):
        ours["metadata"] = {name: value for name, value in more_metadata.items() if value} | metadata
    # Programs that hold these ids go on working after the move.
    if isinstance(given := fields.get("id"), str) and UUID.fullmatch(given):
        ours["id"] = given
    return ours


def _entity(place: str, fields: Json) -> Iterator[Entry]:
    name, kind, observations = fields.get("name"), fields.get("entityType"), fields.get("observations") or []
    if not isinstance(name, str) or not name.strip() or not isinstance(observations, list):
        yield Problem(place, "An entity needs a name and a list of observations.")
        return
    metadata = {"entity": name, **({"entity_type": kind} if kind else {})}
    if not observations:
        yield Record(place, {"memory": spaced(f"{name}: {kind}" if kind else name), "metadata": metadata})
    for number, observation in enumerate(observations, 1):
        within = f"{place}, observation {number}"
        if isinstance(observation, str) and observation.strip():
            yield Record(within, {"memory": f"{spaced(name)}: {observation}", "metadata": metadata})
        else:
            yield Problem(within, "An observation must be text, and not empty.")


def _relation(place: str, fields: Json) -> Entry:
    parts = [fields.get(name) for name in ("from", "relationType", "to")]
    if not all(isinstance(each, str) and each.strip() for each in parts):
        return Problem(place, "A relation needs from, relationType and to, each as text.")
    # A relation lives on a memory, so one that stands alone gets a sentence of its own.
    relation = dict(zip(("source", "relationship", "target"), parts, strict=True))
    return Record(place, {"memory": spaced(" ".join(map(str, parts))), "relations": [relation]})
