"""The base of `AsyncMemory`'s parts, and the decorators that run a use case in a worker thread."""

import sys
from collections.abc import Callable, Coroutine, Iterable, Sequence
from functools import partial, wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

from mcp_memory.core.workspace import Workspace
from mcp_memory.errors import ForbiddenError, NotFoundError
from mcp_memory.records import Access, Page
from mcp_memory.rules import inputs
from mcp_memory.rules.scopes import Caller
from mcp_memory.store.lance.rows import Row

P = ParamSpec("P")
R = TypeVar("R")
S = TypeVar("S", bound="Part")


class Part:
    _space: Workspace
    _caller: Caller

    @property
    def access(self) -> Access:
        """What calls through this object may do."""
        return self._caller.access

    def _check_writable(self) -> None:
        if self.access.read_only:
            raise ForbiddenError("This key or server is read-only, so nothing was changed. Use one that may write.")

    def _check_unbound(self, action: str) -> None:
        if self.access.bound:
            raise ForbiddenError(f"A key that is bound to a user or an app cannot {action}. Use an unbound key.")

    def _rows(self, memory_ids: Iterable[str]) -> dict[str, Row]:
        """A memory outside the key's binding is not found, just like one that does not exist."""
        ids = [inputs.name(each, "memory_id") for each in memory_ids]
        rows = self._space.store.get(ids)
        for each in ids:
            if each not in rows or not self.access.fence.covers(rows[each].memory.scope):
                raise NotFoundError(f"No memory has the id {each!r}. Search or list memories to find its id.")
        return rows

    def _row(self, memory_id: str) -> Row:
        (row,) = self._rows([memory_id]).values()
        return row


def reads(method: Callable[Concatenate[S, P], R]) -> Callable[Concatenate[S, P], Coroutine[Any, Any, R]]:
    @wraps(method)
    async def call(self: S, /, *args: P.args, **kwargs: P.kwargs) -> R:
        return await self._space.read(partial(method, self, *args, **kwargs))

    return call


def writes(method: Callable[Concatenate[S, P], R]) -> Callable[Concatenate[S, P], Coroutine[Any, Any, R]]:
    @wraps(method)
    async def call(self: S, /, *args: P.args, **kwargs: P.kwargs) -> R:
        self._check_writable()
        return await self._space.write(partial(method, self, *args, **kwargs))

    return call


def page_bounds(page: int, page_size: int | None) -> tuple[int, int]:
    """Without a size, there is one page that holds everything."""
    if page_size is None:
        return 0, sys.maxsize
    end = inputs.count(page, "page") * inputs.count(page_size, "page_size", inputs.MAX_PAGE_SIZE)
    return end - page_size, end


def paged(items: Sequence[R], page: int, page_size: int | None) -> Page[R]:
    start, end = page_bounds(page, page_size)
    return Page(tuple(items[start:end]), len(items), page + 1 if end < len(items) else None)
