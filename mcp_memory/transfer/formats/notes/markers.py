"""The words and names that mark what a note and its parts are, from markers.toml."""

import tomllib
from importlib.resources import files

MARKERS: dict[str, list[str]] = tomllib.loads(files(__package__).joinpath("markers.toml").read_text(encoding="utf-8"))
