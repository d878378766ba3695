"""What the page can call: every MCP tool, and a few reads that span all users or must leave no trace."""

from dataclasses import asdict
from typing import Any

from mcp_memory import __version__, views
from mcp_memory.core.insights import of_everyone
from mcp_memory.core.use_cases import paged
from mcp_memory.records import ID_FIELDS, Json
from mcp_memory.rules.filter_syntax import WILDCARD
from mcp_memory.server.mcp.arguments import Argument
from mcp_memory.server.mcp.budget import fitted
from mcp_memory.server.mcp.tools import TOOLS, Call, Handler, Tool
from mcp_memory.views import View

_TEXT = Argument("string")
_PAGING = dict.fromkeys(("page", "page_size"), Argument("integer"))
_MOST_MATCHES = 100
IDS = dict.fromkeys(ID_FIELDS, _TEXT)


async def overview(call: Call) -> View:
    memory, settings = call.memory, call.memory.settings
    return {
        "version": __version__,
        "access": asdict(memory.access),
        "extraction": settings.extraction,
        "default_user": memory.implied_user(),
        "implied_user": settings.user_id,
        "entities": await TOOLS["list_entities"].run(call, page_size=200),
        "failed_events": (await memory.list_events(status="FAILED", everyone=True, page_size=1)).count,
    }


async def browse(
    call: Call, query: str = "", filters: Json | None = None, page: int = 1, page_size: int = 20, **given: Any
) -> View:
    given |= {"filters": of_everyone(filters), "enable_graph": False}
    if not query:
        return fitted(views.listed(await call.memory.get_all(page=page, page_size=page_size, **given)), "results")
    # A person who looks for a memory wants the closest, not what the project's criteria favour.
    found = await call.memory.search(query, top_k=_MOST_MATCHES, use_criteria=False, **given)
    hits = paged(found.results, page, page_size)
    return fitted(views.page(hits, map(views.hit, hits.results)), "results", query=query)


async def stats(call: Call, **ids: Any) -> View:
    return views.stats(await call.memory.stats(everyone=True, **ids))


async def relations(call: Call, **given: Any) -> View:
    page = await call.memory.list_relations(everyone=True, **given)
    return views.page(page, map(views.link, page.results))


async def events(call: Call, **given: Any) -> View:
    page = await call.memory.list_events(everyone=True, **given)
    return views.page(page, map(views.event, page.results))


async def preferences(call: Call, user_id: str = WILDCARD, page: int = 1, page_size: int = 20, **ids: Any) -> View:
    found = paged(await call.memory.list_preferences(user_id=user_id, scope_match="broad", **ids), page, page_size)
    return views.page(found, map(views.memory, found.results))


async def preview(call: Call, **given: Any) -> View:
    return views.preferences(await call.memory.get_preferences(log=False, **given))


async def retention(call: Call, user_id: str | None = None) -> View:
    return {"data_retention": await call.memory.get_retention(user_id)}


def _reading(run: Handler, **arguments: Argument) -> Tool:
    return Tool("", "reads", arguments, run)


CALLS = TOOLS | {
    "overview": _reading(overview),
    "browse": _reading(
        browse, query=_TEXT, filters=Argument("object"), include_expired=Argument("boolean"), **IDS, **_PAGING
    ),
    "stats": _reading(stats, **IDS),
    "relations": _reading(relations, name=_TEXT, **IDS, **_PAGING),
    "events": _reading(events, status=_TEXT, **IDS, **_PAGING),
    "preferences": _reading(preferences, **IDS, **_PAGING),
    "preview": _reading(preview, query=_TEXT, scope_match=_TEXT, **IDS),
    "retention": _reading(retention, user_id=_TEXT),
}
