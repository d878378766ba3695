"""How texts are put to a model, and how a store remembers that."""

import json
import re
import tomllib
from dataclasses import asdict, dataclass, replace
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any, Literal

Pooling = Literal["mean", "cls", "lasttoken", "max"]

_POOLING_FLAGS: dict[str, Pooling] = {
    "pooling_mode_cls_token": "cls",
    "pooling_mode_lasttoken": "lasttoken",
    "pooling_mode_max_tokens": "max",
}


@dataclass(frozen=True, slots=True)
class Profile:
    query_prefix: str = ""
    passage_prefix: str = ""
    pooling: Pooling = "mean"
    """Used only for a folder, since fastembed knows how its own models pool."""

    @property
    def is_plain(self) -> bool:
        """Whether it gives the same stored vectors as a store that records no profile has."""
        return not self.passage_prefix and self.pooling in ("mean", "cls")

    def plain(self) -> "Profile":
        """The profile for a store that records none. Its passages had no prefix, so a pair of prefixes is dropped."""
        return self if self.is_plain else Profile(pooling="cls" if self.pooling == "cls" else "mean")


def of_name(name: str) -> Profile:
    return next((profile for pattern, profile in _known() if pattern.search(name)), Profile())


def of_folder(folder: Path) -> Profile:
    """From the files that sentence-transformers writes, and else from what the model or its folder is called."""
    origin = read_config(folder / "config.json").get("_name_or_path", "")
    # The hub's cache keeps a model in models--owner--name/snapshots/revision.
    named = of_name(f"{origin} {folder.parent.parent.name if folder.parent.name == 'snapshots' else folder.name}")
    prompts = read_config(folder / "config_sentence_transformers.json").get("prompts") or {}
    query, passage = prompts.get("query"), prompts.get("document") or prompts.get("passage")
    profile = Profile(query or "", passage or "") if query or passage else named
    return replace(profile, pooling=_pooling(read_config(folder / "1_Pooling" / "config.json")))


def recorded_name(model: str, profile: Profile) -> str:
    """The profile is part of the name where it shapes stored vectors, so a store keeps the one it was made with."""
    return model if profile.is_plain else f"{model} {json.dumps(asdict(profile))}"


def split_name(recorded: str) -> tuple[str, Profile | None]:
    model, brace, rest = recorded.partition(" {")
    return model, Profile(**json.loads("{" + rest)) if brace else None


def read_config(path: Path) -> dict[str, Any]:
    return dict(json.loads(path.read_bytes())) if path.is_file() else {}


def _pooling(config: dict[str, Any]) -> Pooling:
    chosen = (mode for flag, mode in _POOLING_FLAGS.items() if config.get(flag) or config.get("pooling_mode") == mode)
    return next(chosen, "mean")


@cache
def _known() -> list[tuple[re.Pattern[str], Profile]]:
    entries = tomllib.loads(files(__package__).joinpath("profiles.toml").read_text("utf-8"))["model"]
    return [(re.compile(entry.pop("pattern"), re.IGNORECASE), Profile(**entry)) for entry in entries]
