"""One line of `mcp-memory doctor`."""

from collections.abc import Awaitable
from dataclasses import dataclass
from typing import Literal

from mcp_memory.errors import McpMemoryError


@dataclass(frozen=True)
class Diagnosis:
    verdict: Literal["ok", "note", "FAIL"]
    subject: str
    detail: str


async def check(subject: str, attempt: Awaitable[str]) -> Diagnosis:
    try:
        return Diagnosis("ok", subject, await attempt)
    except McpMemoryError as error:
        return Diagnosis("FAIL", subject, str(error))
