"""Which embedder a store gets: the one that made its vectors, unless the settings insist on another."""

import os
from pathlib import Path

from mcp_memory.errors import ConfigurationError
from mcp_memory.models import profiles
from mcp_memory.models.embedder import LOCAL_MODEL, Embedder, folder_note
from mcp_memory.models.encoders import folder_named
from mcp_memory.models.profiles import Profile
from mcp_memory.settings import Settings

# A model takes tens of megabytes, so the stores of one process share it.
_embedders: dict[tuple[str, Path, Profile | None], Embedder] = {}


def embedder_for(settings: Settings, recorded: str | None) -> Embedder:
    """`recorded` is the name that the store holds, or None for a new store.

    The result has another name only if the settings name another model, which the store then refuses.
    """
    if recorded is None:
        return _shared(settings, settings.embedding_model)
    model, profile = profiles.split_name(recorded)
    is_set = "embedding_model" in settings.model_fields_set
    usual = _shared(settings, settings.embedding_model if is_set else _choice_of(recorded, settings.model_cache))
    if usual.name == recorded or usual.model != model:
        return usual
    return _shared(settings, usual.choice, profile or usual.profile.plain())


def _shared(settings: Settings, choice: str, profile: Profile | None = None) -> Embedder:
    key = (str(folder_named(choice) or choice), settings.model_cache, profile)
    if key not in _embedders:
        _embedders.setdefault(key, Embedder(settings.model_copy(update={"embedding_model": choice}), profile))
    return _embedders[key]


def _choice_of(recorded: str, cache: Path) -> str:
    model, _ = profiles.split_name(recorded)
    if not model.startswith(LOCAL_MODEL):
        return model
    note = folder_note(recorded, cache)
    if not note.is_file() or not Path(folder := os.fsdecode(note.read_bytes())).is_dir():
        raise ConfigurationError(
            f"This store was embedded with {model}, whose folder is not known on this machine or has moved. "
            "Set MCP_MEMORY_EMBEDDING_MODEL to that folder, or run `mcp-memory reembed` to move the store."
        )
    return folder
