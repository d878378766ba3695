"""What Mem0 has and this server does not. A 404 would read as a missing memory."""

from fastapi import APIRouter, HTTPException

router = APIRouter(include_in_schema=False)

_ANY_METHOD = ("GET", "POST", "PUT", "PATCH", "DELETE")
_KINDS = ("user", "agent", "app", "run")


def _refuse(feature: str, advice: str, *paths: str, methods: tuple[str, ...] = _ANY_METHOD) -> None:
    async def not_offered() -> None:
        raise HTTPException(501, f"mcp-memory does not offer {feature}. {advice}")

    for path in paths:
        router.add_api_route(path, not_offered, methods=list(methods))


_EXPORT = "Create an export with a schema instead: POST /v1/exports/."
_LIST = "Use POST /v2/memories/."

_refuse("webhooks", "Poll GET /v1/events/ instead.", "/api/v1/webhooks/{rest:path}")
_refuse(
    "organizations, members, billing or further projects",
    "A server is one project. Give access to it with `mcp-memory keys create`.",
    "/api/v1/orgs/{rest:path}",
)
_refuse("summaries", _EXPORT, "/v1/summary/")
_refuse("profiles", _EXPORT, "/v2/profiles/{rest:path}")
_refuse("profiles", _EXPORT, "/v2/entities/user/{name:path}/profile/", methods=("GET",))
_refuse("the v1 list", _LIST, "/v1/memories/", methods=("GET",))
_refuse("lists by entity", _LIST, *(f"/v1/memories/{kind}/{{name}}/" for kind in _KINDS))
_refuse("the v1 search", "Use POST /v2/memories/search/.", "/v1/memories/search/")
_refuse("memory events", "Use GET /v1/events/.", "/v1/memories/events/")
_refuse("entity filters", "Use GET /v1/entities/.", "/v1/entities/filters/")
_refuse("statistics", "GET /v1/entities/ counts each entity's memories.", "/v1/stats/")
_refuse("creating entities", "An entity exists once a memory has its id.", *(f"/v1/{kind}s/" for kind in _KINDS))
