"""A user's `pip install` takes the newest version that pyproject.toml allows, whatever constraints.txt pins."""

import tomllib
from importlib.metadata import version
from pathlib import Path

from packaging.requirements import Requirement
from packaging.version import Version

PROJECT = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text(encoding="utf-8"))["project"]
NUMBERED_BY_DATE = {"stop-words", "tzdata"}


def test_no_library_is_allowed_a_major_version_above_the_tested_one():
    unbounded = [
        library.name
        for library in map(Requirement, PROJECT["dependencies"])
        if library.name not in NUMBERED_BY_DATE
        and library.specifier.contains(str(Version(version(library.name)).major + 1))
    ]
    assert unbounded == []
