"""The lists in markers.toml."""

import tomllib
from importlib.resources import files

MARKERS = tomllib.loads(files(__package__).joinpath("markers.toml").read_text(encoding="utf-8"))
