"""The states that a job's event goes through."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from mcp_memory.records import Event, Outcome, Scope
from mcp_memory.rules.inputs import Message
from mcp_memory.rules.scopes import scope_of_message


def pending(event: Event, now: datetime) -> Event:
    return replace(event, status="PENDING", updated_at=now, claim=None, error=None)


def running(event: Event, claim: str, now: datetime) -> Event:
    return replace(event, status="RUNNING", updated_at=now, claim=claim)


def succeeded(event: Event, now: datetime, results: Sequence[Outcome] = (), warnings: Sequence[str] = ()) -> Event:
    """Without its input, and without the memories' texts: those must go when a memory is deleted."""
    ended = replace(event, status="SUCCEEDED", updated_at=now, claim=None, input=None)
    return replace(ended, results=without_texts(results), warnings=tuple(warnings))


def failed(event: Event, cause: str, now: datetime) -> Event:
    return replace(event, status="FAILED", updated_at=now, claim=None, error=cause)


def dropped(export: Event, cause: str, now: datetime) -> Event:
    return replace(failed(export, cause, now), input=None, output=None, sources=())


def without_texts(results: Sequence[Outcome]) -> tuple[Outcome, ...]:
    return tuple(Outcome(each.id, each.event) for each in results)


def without_messages_of(event: Event, erased: Scope) -> Event | None:
    """A group chat's job without the erased scope's messages, or None if no message is left."""
    if event.kind != "ADD" or event.input is None or not event.input["group_chat"]:
        return event
    messages = event.input["messages"]
    kept = [each for each in messages if not erased.covers(scope_of_message(event.scope, Message(*each)))]
    if len(kept) == len(messages):
        return event
    # An attempt that is running has read the erased messages, so it loses its claim.
    restarted = event if event.status == "FAILED" else pending(event, event.updated_at)
    return replace(restarted, input={**event.input, "messages": kept}) if kept else None
