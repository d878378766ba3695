"""The handshake and the project's settings. A server is one project, so the ids in these paths can be any."""

from typing import Annotated, Any

from fastapi import APIRouter, Query
from pydantic import ConfigDict
from typing_extensions import TypedDict

from mcp_memory import views
from mcp_memory.server.rest.replies import Done
from mcp_memory.server.rest.requests import Body, KeyedMemory, Object

router = APIRouter(tags=["project"])

OWNER = "mcp-memory"
_PATH = "/api/v1/orgs/organizations/{org_id}/projects/{project_id}/"


class Pong(TypedDict):
    status: str
    org_id: str
    project_id: str
    user_email: str


class Settings(Body):
    """Mem0's other settings are kept and shown, and change nothing."""

    model_config = ConfigDict(extra="allow")

    custom_instructions: str | None = None
    custom_categories: list[Any] | Object | None = None
    custom_contexts: list[Any] | Object | None = None
    retrieval_criteria: list[Object] | None = None
    enable_graph: bool | None = None
    graph_threshold: float | None = None


@router.get("/v1/ping/")
async def ping() -> Pong:
    """Check the key. Every client calls this as it starts."""
    return {"status": "ok", "org_id": "default", "project_id": "default", "user_email": OWNER}


@router.get(_PATH)
async def get_project(
    memory: KeyedMemory, org_id: str, project_id: str, fields: Annotated[list[str] | None, Query()] = None
) -> Object:
    """The settings named in `fields`, or all."""
    settings = views.project_settings(await memory.get_project_settings())
    known = {"org_id": org_id, "project_id": project_id, "name": OWNER, **settings}
    return {name: known.get(name) for name in fields or known}


@router.patch(_PATH)
async def update_project(memory: KeyedMemory, org_id: str, project_id: str, body: Settings) -> Done:
    """Replace the settings given."""
    extras = {name: value for name, value in (body.model_extra or {}).items() if name not in ("org_id", "project_id")}
    await memory.update_project_settings(**{name: getattr(body, name) for name in Settings.model_fields}, extras=extras)
    return {"message": "Updated project settings"}
