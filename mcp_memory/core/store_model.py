"""Which embedding model a store has or should have, for the commands that set a store up and check it."""

from datetime import UTC, datetime
from functools import partial
from itertools import islice

import anyio.to_thread

from mcp_memory.core.reembedding import ModelMove
from mcp_memory.core.runtime import Runtime
from mcp_memory.core.use_cases import Progress, unwatched
from mcp_memory.errors import ForbiddenError
from mcp_memory.models import multilingual, profiles
from mcp_memory.models.embedder import Embedder
from mcp_memory.records import Scope
from mcp_memory.settings import Settings

_PIECES_SAMPLED = 8


async def make_multilingual(settings: Settings, on_progress: Progress = unwatched) -> int:
    """Sets a new store up with the multilingual model, or moves an existing one. Returns how many memories moved."""
    if settings.read_only:
        raise ForbiddenError("MCP_MEMORY_READ_ONLY is on, so the store keeps its model. Turn it off and try again.")
    runtime, embedder = _runtime_for(settings), await anyio.to_thread.run_sync(multilingual.loaded_embedder, settings)
    if await runtime.read(runtime.store.memories.recorded_model) == embedder.name:
        return 0
    with ModelMove(runtime, embedder) as move:
        return await move.run(on_progress)


async def store_embedder(settings: Settings) -> Embedder:
    """The one that the store's clients use. It is not loaded yet."""
    runtime = _runtime_for(settings)
    return await runtime.read(lambda: runtime.embedder)


async def recorded_model(settings: Settings) -> str | None:
    """The model that made the store's vectors, which need not be at hand. None for a new store."""
    runtime = _runtime_for(settings)
    recorded = await runtime.read(runtime.store.memories.recorded_model)
    return recorded and profiles.split_name(recorded)[0]


async def language_advice(settings: Settings) -> str | None:
    """A sentence that suggests the multilingual model, if the store's texts or the user's locale call for it."""
    runtime = _runtime_for(settings)

    def advice() -> str | None:
        pieces = islice(runtime.store.memories.scan(Scope()), _PIECES_SAMPLED)
        texts = [row.memory.memory for piece in pieces for row in piece.rows]
        return multilingual.suggestion(runtime.embedder, texts, multilingual.user_locale())

    return await runtime.read(advice)


def _runtime_for(settings: Settings) -> Runtime:
    return Runtime(settings, partial(datetime.now, UTC))
