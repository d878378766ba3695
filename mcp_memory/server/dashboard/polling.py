"""What an open page asks every few seconds in order to follow the store."""

import logging

from starlette.requests import Request

from mcp_memory.server.dashboard.visits import memory_of
from mcp_memory.server.operating.request_log import logger
from mcp_memory.views import View

PATH = "/dashboard/state"

_SECONDS = 2
_SHARE_OF_A_RATE_LIMIT = 0.1


async def state(request: Request) -> View:
    """The store's mark, and when to ask again."""
    memory, bearer = memory_of(request), getattr(request.state, "bearer", None)
    limit = bearer and (bearer.key.rate_limit or memory.settings.rate_limit)
    seconds = max(_SECONDS, 60 / (limit * _SHARE_OF_A_RATE_LIMIT) if limit else 0)
    return {"mark": await memory.state_mark(), "seconds": seconds}


def keep_out_of_the_log() -> None:
    """One page would write 40,000 lines a day. The metrics still count them, and a refused one is logged."""
    logger.addFilter(_is_worth_a_line)


def _is_worth_a_line(record: logging.LogRecord) -> bool:
    fields = getattr(record, "fields", {})
    return (fields.get("operation"), fields.get("outcome")) != (f"POST {PATH}", "ok")
