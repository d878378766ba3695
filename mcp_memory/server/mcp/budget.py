"""Keeps a list of memories within what a model's context can spare."""

import json
import re
from collections.abc import Sequence

from mcp_memory.views import View

_BYTES_A_RESULT = 1_200
_LEAST_RESULTS = 20
_EXTRAS = ("metadata", "categories", "feedback_reason")
_NOTE = "Long texts or metadata were cut where `truncated` is true. get_memory returns a memory whole."


def fitted(reply: View, *keys: str, query: str = "") -> View:
    """Cuts only the longest memories under `keys`, and only if together they are over the budget."""
    memories = [each for key in keys for each in reply[key]]
    budget = _BYTES_A_RESULT * max(_LEAST_RESULTS, len(memories))
    if _size(json.dumps(memories, ensure_ascii=False)) <= budget:  # As nearly always, and far quicker to find out.
        return reply
    sizes = [_size(each["memory"]) + _size_of_extras(each) for each in memories]
    share = _fair_share(sizes, budget)
    if share is None:
        return reply
    return reply | {key: [_cut(each, share, query) for each in reply[key]] for key in keys} | {"note": _NOTE}


def _fair_share(sizes: Sequence[int], budget: int) -> int | None:
    """The size to cut at, when the short ones leave what they do not need to the long ones."""
    for left, size in zip(range(len(sizes), 0, -1), sorted(sizes), strict=True):
        if size * left > budget:
            return budget // left
        budget -= size
    return None


def _cut(memory: View, share: int, query: str) -> View:
    text, kept = memory["memory"], dict(memory)
    if _size(text) + _size_of_extras(memory) <= share:
        return memory
    while _size_of_extras(kept) > share // 2:
        del kept[max(_EXTRAS, key=lambda key: _size_of_field(kept, key))]
    room = share - _size_of_extras(kept)
    if _size(text) > room:
        kept["memory"] = _excerpt(text, len(text) * room // _size(text), query)
    return kept | {"truncated": True}


def _excerpt(text: str, length: int, query: str) -> str:
    """The stretch that holds most of the query's words; the start, if none has more."""
    words = set(re.findall(r"\w+", query.casefold())[:32])
    starts = [*range(0, len(text) - length, max(1, length // 2)), len(text) - length]

    def overlap(start: int) -> int:
        stretch = text[start : start + length].casefold()
        return sum(len(word) for word in words if word in stretch)

    start = max(starts, key=overlap) if words else 0
    return ("…" if start else "") + text[start : start + length] + ("…" if start + length < len(text) else "")


def _size_of_extras(memory: View) -> int:
    return sum(_size_of_field(memory, key) for key in _EXTRAS)


def _size_of_field(memory: View, key: str) -> int:
    return _size(json.dumps(memory[key], ensure_ascii=False)) if key in memory else 0


def _size(text: str) -> int:
    """Bytes follow tokens more closely than characters do, across scripts."""
    return len(text.encode())
