"""From a hook's event to the inbox, and from the inbox to the table."""

import logging
from dataclasses import replace
from datetime import timedelta
from itertools import count, islice

from mcp_memory.core.runtime import Runtime
from mcp_memory.errors import EmbeddingError
from mcp_memory.records import Memory, Scope
from mcp_memory.rules.recall import keeping, wording
from mcp_memory.rules.recall.events import HookEvent
from mcp_memory.store.inbox import CapturedTurn
from mcp_memory.store.lance.rows import Row
from mcp_memory.store.lance.table import digest
from mcp_memory.store.small_files import PROJECT, Project
from mcp_memory.store.transaction import Transaction

logger = logging.getLogger("mcp_memory")

_TURNS_IN_A_COMMIT = 64
_REPEATS_LOOKED_UP = 16


def accept(runtime: Runtime, scope: Scope, event: HookEvent, text: str) -> bool:
    """Puts the turn into the inbox, unless it is not to be kept. `text` is the event's, cleaned."""
    settings, store, conversation = runtime.settings, runtime.store, event.place
    is_paused = store.files.user(scope.user_id).retention != "default"
    if conversation is None or is_paused or keeping.is_excluded(settings.workspace, settings.capture_exclude):
        return False
    if store.files.load(PROJECT, Project) is None:
        with store.transaction():  # The first one makes the store.
            pass
    at = event.time(runtime.now())
    if not (text := (_of_a_prompt if event.kind == "prompt" else _of_an_answer)(runtime, scope, event, text)):
        return False
    metadata = {
        **conversation.metadata("captured", settings.workspace),
        **({"turn": digest(event.turn_id)[:8]} if event.turn_id else {}),
        # The opt-in is that of the client whose turn it is, whichever process gets to the work.
        **({"extracted": False} if settings.extraction else {}),
    }
    last_day = at.astimezone(settings.zone).date() + timedelta(settings.capture_days)
    role = "user" if event.kind == "prompt" else "assistant"
    store.inbox.put(CapturedTurn(scope, conversation, role, keeping.bounded(text), at, last_day, metadata))
    return True


def _of_a_prompt(runtime: Runtime, scope: Scope, event: HookEvent, text: str) -> str:
    private = keeping.private_words(event.text)
    runtime.hooks.talk(scope).private.extend(private)
    is_recorded = not wording.asks_to_forget(text) and bool(text or not private)
    runtime.store.inbox.note_prompt(scope, event.time(runtime.now()), is_recorded=is_recorded)
    return text if is_recorded else ""


def _of_an_answer(runtime: Runtime, scope: Scope, event: HookEvent, text: str) -> str:
    now = runtime.now()
    if not runtime.store.inbox.is_recording(scope, event.time(now)) or wording.reports_forgetting(text):
        return ""
    private = tuple(runtime.hooks.talk(scope).private)
    return keeping.without_repeats(text, private, runtime.hooks.lately_forgotten(scope.user_id, now))


def store_waiting(runtime: Runtime) -> None:
    """Empties the inbox into the table. Any number of processes may do so at once."""
    inbox = runtime.store.inbox
    while waiting := dict(islice(inbox.waiting(), _TURNS_IN_A_COMMIT)):
        drafts = {name: runtime.rows(_memories_of(runtime, turn)) for name, turn in waiting.items() if turn}
        with runtime.store.transaction() as transaction:
            # One that is gone was stored or erased meanwhile.
            for name in (names := [each for each in inbox.names() if each in waiting]):
                if (turn := waiting[name]) is None:
                    logger.warning("A captured turn was cut short, as by a power cut, and is dropped.")
                elif runtime.store.files.user(turn.scope.user_id).retention == "default":
                    for draft in drafts[name]:
                        _put_once(transaction, turn, draft)
            transaction.commit()
            for name in names:
                transaction.files.remove(name)


def store_waiting_if_possible(runtime: Runtime) -> None:
    """For a delete by id, which should name every turn that says the same, and yet must work without a model."""
    try:
        store_waiting(runtime)
    except EmbeddingError as error:
        logger.warning("Captured turns wait in the store's inbox folder: %s", error)


def _memories_of(runtime: Runtime, turn: CapturedTurn) -> list[Memory]:
    blank = Memory("", "", turn.scope, turn.at, runtime.now(), None, turn.role, turn.metadata, (), turn.last_day)
    return [replace(blank, memory=text) for text in turn.texts]


def _put_once(transaction: Transaction, turn: CapturedTurn, draft: Row) -> None:
    """The same words are another turn only if the client gave both an id, and these differ."""
    memory, own = draft.memory, turn.metadata.get("turn")
    for first in count(0, _REPEATS_LOOKED_UP):
        repeats = range(first, first + _REPEATS_LOOKED_UP)
        ids = [turn.conversation.turn_id(memory.user_id, turn.role, memory.memory, each) for each in repeats]
        stored = transaction.get(ids)
        if any(own is None or row.memory.metadata.get("turn") in (None, own) for row in stored.values()):
            return
        if free := [each for each in ids if each not in stored]:
            transaction.put([replace(draft, memory=replace(memory, id=free[0]))])
            return
