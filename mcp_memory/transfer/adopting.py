"""Memories that version 0.1.0 cut from a note, when that note is imported again."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from mcp_memory.records import Memory
from mcp_memory.rules.revisions import retired
from mcp_memory.transfer import origins
from mcp_memory.transfer.drafts import Draft


def claimed(draft: Draft, former: Sequence[Memory]) -> list[Memory]:
    """The one that this file has adopted before, or else those that no file has adopted yet."""
    own = [each for each in former if draft.file == origins.file_of(each.metadata) and draft.is_or_was(each)]
    return own[:1] or [each for each in former if origins.file_of(each.metadata) is None]


def adopted(draft: Draft, former: Sequence[Memory], now: datetime) -> list[Memory]:
    """The memories to write: the first with the draft's text and origin, and the others retired in its favour.

    There are none if somebody has edited, retired or locked one of them.
    """
    if any(each.history or each.superseded_by or each.immutable or each.origin for each in former):
        return []
    heir, *parts = former
    new = draft.memory
    heir = replace(heir, memory=new.memory, metadata={**heir.metadata, **new.metadata}, relations=new.relations)
    if draft.is_dated:
        heir = replace(heir, created_at=new.created_at, updated_at=new.updated_at)
    parts = [replace(each, metadata=origins.with_file(each.metadata, draft.file)) for each in parts]
    return [heir, *(retired(each, heir.id, now) for each in parts)]
