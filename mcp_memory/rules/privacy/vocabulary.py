"""What the finders of secrets share: their answer, and their word lists and patterns, loaded at first use."""

import re
from collections.abc import Mapping
from functools import cache
from typing import Any, NamedTuple

_NAME_PART = r"[A-Z]?[a-z]++|[A-Z]+(?![a-z])|[0-9]++|[^\W\d_]++"


class Secret(NamedTuple):
    """`text[start:end]` is the value of `kind`, such as "a password"."""

    kind: str
    start: int
    end: int


@cache
def compiled(pattern: str) -> re.Pattern[str]:
    # ASCII, so that a key set between Chinese or Japanese words still has edges.
    return re.compile(pattern, re.ASCII)


def name_parts(name: str) -> list[str]:
    """The words and numbers of a name in lower case: "dbPassword_2" has "db", "password" and "2"."""
    return [part.lower() for part in re.findall(_NAME_PART if name.isascii() else r"[^\W\d_]++|\d++", name)]


@cache
def listed(*names: str) -> frozenset[str]:
    """The words of these lists in vocabulary.toml."""
    return frozenset(word for name in names for word in _read("vocabulary.toml")[name].split())


def vendor_keys() -> Mapping[str, str]:
    return _read("vendor_keys.toml")


@cache
def _read(name: str) -> dict[str, Any]:
    import tomllib
    from importlib.resources import files

    return tomllib.loads(files(__package__).joinpath(name).read_text(encoding="utf-8"))
