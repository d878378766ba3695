"""Short ids: the first digits of a memory's id, which stand for it wherever they are unambiguous."""

import re

_SHORT = re.compile(r"[0-9a-f]{8}")


def short(memory_id: str) -> str:
    """An imported id of another shape stays whole."""
    return memory_id[:8] if len(memory_id) == 36 and _SHORT.match(memory_id) else memory_id


def may_be_short(memory_id: str) -> bool:
    return bool(_SHORT.fullmatch(memory_id))
