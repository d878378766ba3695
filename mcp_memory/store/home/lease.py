"""The right to write to a bucket: one object, changed by conditional puts, that names the holder.

It holds no time of day. A holder has lapsed when a waiter has seen no new beat for the lease's length, by the
waiter's own clock. Each waiter has an object of its own, named after the beat at which it came. So joining the line
cannot lose a race, and puts seldom collide, which costs two seconds on SeaweedFS.
"""

import logging
import math
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from pydantic import BaseModel, ValidationError

from mcp_memory.errors import McpMemoryError, StorageError
from mcp_memory.store.home.objects import Objects

logger = logging.getLogger("mcp_memory")

_NAME = "lease.json"
_LINE = "waiting"
# How long a free lease is kept for the first in line.
_GRACE_SECONDS = 1
_POLL_SECONDS = (0.01, 0.1)
_ATTEMPTS = 8
_NEVER = (-math.inf, -math.inf)


class _State(BaseModel, frozen=True):
    holder: str | None = None
    seconds: float = 0
    beat: int = 0
    promised: str | None = None
    """The place in line whose turn is next."""
    interrupted: bool = False
    """A turn ended without answers to all its requests, so one of them may yet arrive."""
    document: str | None = None
    """The last document that this turn, or the interrupted one, set out to write."""


class Lease:
    def __init__(self, objects: Objects, seconds: float) -> None:
        self._objects = objects
        self._seconds = seconds
        self._renewing = threading.Lock()
        self._state = _State()
        self._tag: str | None = None
        self._ticket = ""
        self._renewed = _NEVER

    @contextmanager
    def held(self, fence: Callable[[str | None], None], timeout: float) -> Iterator[None]:
        """After an interrupted turn, first calls `fence` with the document that it may still write."""
        place = self._acquire(timeout)
        ended = threading.Event()
        threading.Thread(target=self._keep, args=[place, ended], name="lease", daemon=True).start()
        interrupted = self._state.interrupted
        try:
            if interrupted:
                fence(self._state.document)
                interrupted = False
            yield
        except StorageError:
            interrupted = True
            raise
        finally:
            ended.set()
            self._release(place, interrupted)

    def confirm(self) -> None:
        """Raises unless the lease is still ours. Asks the store only if half its length has passed unrenewed."""
        # The monotonic clock stands still while a machine sleeps; the other one can be set back.
        age = max(time.monotonic() - self._renewed[0], time.time() - self._renewed[1])
        if age > self._seconds / 2 or self._state.holder != self._ticket:
            self.renew()

    def renew(self, **changes: Any) -> None:
        with self._renewing:
            if not self._change_own(**changes):
                raise StorageError(
                    f"This replica stalled for over {self._seconds:g} seconds, and another took over writing to "
                    f"{self._objects.uri}. The change may or may not have been stored. Repeat the call."
                )

    def _acquire(self, timeout: float) -> str | None:
        """Returns our place in line, if we had to take one."""
        self._ticket = uuid.uuid4().hex
        started = since = time.monotonic()
        place, placed, beat = None, -math.inf, self._state.beat
        # The first try goes by the state that we left, which saves a request if nobody has come since.
        while (state := self._state).holder != self._ticket:
            now = time.monotonic()
            if state.beat != beat:
                beat, since = state.beat, now
            if now - started > timeout:
                self._leave(place)
                raise TimeoutError
            if state.holder is None and state.promised in (None, place):
                self._take(state.interrupted)
            elif state.holder is None and now - since > _GRACE_SECONDS:
                self._leave(state.promised)
                self._take(state.interrupted)
            elif state.holder is not None and now - since > state.seconds:
                self._take(interrupted=True)
            else:
                if now - placed > _GRACE_SECONDS:  # Repeatedly, since others remove a slow waiter's place.
                    place, placed = place or f"{_LINE}/{beat:015d}-{self._ticket}", now
                    self._objects.put(place, b"", None)
                time.sleep(min(max(_POLL_SECONDS[0], (now - since) / 10), _POLL_SECONDS[1]))
                self._load()
        return place

    def _take(self, interrupted: bool) -> None:
        self._swap(holder=self._ticket, seconds=self._seconds, promised=None, interrupted=interrupted)

    def _leave(self, place: str | None) -> None:
        if place is not None:
            self._objects.delete(place)

    def _keep(self, place: str | None, ended: threading.Event) -> None:
        with _logged("leave the line for the lease"):
            self._leave(place)
        while not ended.wait(self._seconds / 4):
            with self._renewing, _logged("renew the lease"):
                if ended.is_set() or not self._change_own():
                    return

    def _release(self, place: str | None, interrupted: bool) -> None:
        with self._renewing, _logged("hand the lease on"):
            self._renewed = _NEVER
            first = min(set(self._objects.names(_LINE)) - {place}, default=None)
            document = self._state.document if interrupted else None
            self._change_own(holder=None, promised=first, interrupted=interrupted, document=document)

    def _change_own(self, **changes: Any) -> bool:
        """False if the lease is not ours. A put whose reply was lost fails when it is retried, hence the loop."""
        for _ in range(_ATTEMPTS):
            if self._state.holder != self._ticket:
                return False
            if self._swap(**changes):
                return True
        raise StorageError(
            f"{self._objects.uri} keeps refusing a put of {_NAME} whose condition holds. The change may or may not "
            "have been stored. Check the store, and any proxy or cache in front of it, then repeat the call."
        )

    def _swap(self, **changes: Any) -> bool:
        state = self._state.model_copy(update={"beat": self._state.beat + 1, **changes})
        sent = time.monotonic(), time.time()
        if (tag := self._objects.swap(_NAME, state.model_dump_json().encode(), self._tag)) is None:
            self._load()
        else:
            self._state, self._tag, self._renewed = state, tag, sent if state.holder else _NEVER
        return tag is not None

    def _load(self) -> None:
        content, tag = self._objects.get(_NAME)
        try:
            self._state, self._tag = _State.model_validate_json(content or b"{}"), tag
        except ValidationError as error:
            raise StorageError(
                f"{_NAME} in {self._objects.uri} is damaged. Stop every replica, delete it, and start them again."
            ) from error


@contextmanager
def _logged(action: str) -> Iterator[None]:
    """Logs a failure in place of raising it: the lease lapses by itself, and the caller's change may be stored."""
    try:
        yield
    except McpMemoryError as error:
        logger.warning("Could not %s: %s", action, error)
