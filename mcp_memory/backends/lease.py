"""The right to write to a bucket: one object, changed by conditional puts, that names the holder and who waits.

It holds no time of day. A holder has lapsed when a waiter has seen no new beat for the lease's length, by the
waiter's own clock.
"""

import logging
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from pydantic import BaseModel, ValidationError

from mcp_memory.backends.objects import Objects
from mcp_memory.errors import McpMemoryError, StorageError

logger = logging.getLogger("mcp_memory")

_NAME = "lease.json"
# How long a free lease is kept for the first in line. One that was only slow joins the line again.
_GRACE_SECONDS = 1
_POLL_SECONDS = (0.005, 0.1)


class _State(BaseModel, frozen=True):
    holder: str | None = None
    seconds: float = 0
    beat: int = 0
    waiting: tuple[str, ...] = ()
    interrupted: bool = False
    """A turn ended without answers to all its requests, so one of them may yet arrive."""
    document: str | None = None
    """The last document that this turn, or the interrupted one, set out to write."""


class Lease:
    def __init__(self, objects: Objects, seconds: float, timeout: float) -> None:
        self._objects = objects
        self._seconds = seconds
        self._timeout = timeout
        self._among_threads = threading.Lock()
        self._renewing = threading.Lock()
        self._state = _State()
        self._tag: str | None = None
        self._ticket = ""
        self._renewed = (0.0, 0.0)

    @contextmanager
    def held(self, fence: Callable[[str | None], None]) -> Iterator[None]:
        """After an interrupted turn, first calls `fence` with the document that it may still write."""
        with self._among_threads:
            self._acquire()
            ended = threading.Event()
            threading.Thread(target=self._keep, args=[ended], name="lease", daemon=True).start()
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
                self._release(interrupted)

    def confirm(self) -> None:
        """Raises unless the lease is still ours. Asks the store only if half its length has passed unrenewed."""
        # The monotonic clock stands still while a machine sleeps; the other one can be set back.
        if max(time.monotonic() - self._renewed[0], time.time() - self._renewed[1]) > self._seconds / 2:
            self.renew()

    def renew(self, **changes: Any) -> None:
        with self._renewing:
            if not self._change_own(**changes):
                raise StorageError(
                    f"This replica stalled for over {self._seconds:g} seconds, and another took over writing to "
                    f"{self._objects.uri}. The change may or may not have been stored. Repeat the call."
                )

    def _acquire(self) -> None:
        self._ticket = ticket = uuid.uuid4().hex
        started = since = time.monotonic()
        watched = None
        # The first try goes by the state that we left, which saves a request if nobody has come since.
        while (state := self._state).holder != ticket:
            now, first = time.monotonic(), (*state.waiting, ticket)[0]
            if (state.holder or first, state.beat) != watched:
                watched, since = (state.holder or first, state.beat), now
            if now - started > self._timeout:
                raise StorageError(
                    f"Other replicas have been writing to {self._objects.uri} for over {self._timeout:g} seconds. "
                    "Nothing was changed. Try again when they have finished."
                )
            if state.holder is None and first == ticket:
                self._beat(holder=ticket, seconds=self._seconds, waiting=state.waiting[1:])
            elif state.holder is None and now - since > _GRACE_SECONDS:
                self._swap(waiting=state.waiting[1:])
            elif state.holder is not None and now - since > state.seconds:
                self._swap(holder=None, interrupted=True)
            elif ticket not in state.waiting:
                self._swap(waiting=(*state.waiting, ticket))
            else:
                time.sleep(min(max(_POLL_SECONDS[0], (now - since) / 10), _POLL_SECONDS[1]))
                self._load()

    def _keep(self, ended: threading.Event) -> None:
        while not ended.wait(self._seconds / 4):
            with self._renewing:
                try:
                    if ended.is_set() or not self._change_own():
                        return
                except McpMemoryError as error:
                    logger.warning("Could not renew the lease, and will try again: %s", error)

    def _release(self, interrupted: bool) -> None:
        with self._renewing:
            document = self._state.document if interrupted else None
            try:
                self._change_own(holder=None, interrupted=interrupted, document=document)
            except McpMemoryError as error:  # What the turn wrote is stored, so its caller must not hear of a failure.
                logger.warning("Could not hand the lease on, so it will lapse: %s", error)
            self._ticket, self._renewed = "", (0.0, 0.0)

    def _change_own(self, **changes: Any) -> bool:
        """False if the lease is not ours. A put also fails when somebody has joined the line, hence the loop."""
        while self._state.holder == self._ticket:
            if self._beat(**changes):
                return True
        return False

    def _beat(self, **changes: Any) -> bool:
        sent = time.monotonic(), time.time()
        if done := self._swap(beat=self._state.beat + 1, **changes):
            self._renewed = sent
        return done

    def _swap(self, **changes: Any) -> bool:
        state = self._state.model_copy(update=changes)
        if (tag := self._objects.swap(_NAME, state.model_dump_json().encode(), self._tag)) is None:
            self._load()
        else:
            self._state, self._tag = state, tag
        return tag is not None

    def _load(self) -> None:
        content, tag = self._objects.get(_NAME)
        try:
            self._state, self._tag = _State.model_validate_json(content or b"{}"), tag
        except ValidationError as error:
            raise StorageError(
                f"{_NAME} in {self._objects.uri} is damaged. Stop every replica, delete it, and start them again."
            ) from error
