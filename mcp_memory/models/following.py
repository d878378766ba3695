"""Following the store's embedding model, which another process can change at any time with `reembed`."""

import time
from collections.abc import Callable
from contextvars import ContextVar
from typing import TypeVar

from mcp_memory.errors import ModelMismatchError, StorageError
from mcp_memory.models.choice import embedder_for
from mcp_memory.models.embedder import Embedder
from mcp_memory.settings import Settings

T = TypeVar("T")

# On a bucket a look at the store costs a round trip, so calls share one. Every read and write checks the model anyway.
_BUCKET_SECONDS = 1.0


class ModelFollower:
    """Within one `run` the embedder stays the same, so that no step compares one model's vectors with another's."""

    def __init__(self, settings: Settings, recorded_model: Callable[[], str | None]) -> None:
        self._settings = settings
        self._recorded_model = recorded_model
        self._latest = embedder_for(settings, None)
        self._trusted_until = 0.0
        # Empty until the step first needs the model, since some never open the table.
        self._of_this_step: ContextVar[list[Embedder] | None] = ContextVar("embedder", default=None)

    @property
    def embedder(self) -> Embedder:
        chosen = self._of_this_step.get()
        if chosen is None:
            return self._latest
        if not chosen:
            chosen.append(self._latest if time.monotonic() < self._trusted_until else self._looked_up())
        return chosen[0]

    def run(self, step: Callable[[], T], *, repeatable: bool) -> T:
        """If the store moves to another model meanwhile, a repeatable step runs again, with that model."""
        token = self._of_this_step.set([])
        try:
            return step()
        except ModelMismatchError as error:
            if self._looked_up().name != error.recorded:
                raise
            if not repeatable:
                raise StorageError(f"The store moved to {error.recorded} during this work. Run it again.") from error
        finally:
            self._of_this_step.reset(token)
        return self.run(step, repeatable=False)

    def _looked_up(self) -> Embedder:
        self._latest = latest = embedder_for(self._settings, self._recorded_model())
        if self._settings.uri is not None:
            self._trusted_until = time.monotonic() + _BUCKET_SECONDS
        return latest
