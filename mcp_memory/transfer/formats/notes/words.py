"""The lists in words.toml."""

import tomllib
from importlib.resources import files

WORDS: dict[str, list[str]] = tomllib.loads(files(__package__).joinpath("words.toml").read_text(encoding="utf-8"))
