"""Guesses which older memory a newer one changes."""

import re

from mcp_memory.rules.search import english

CUE = "|".join([english.any_of(english.listed("change_words")), *english.listed("change_marks")])
"""Finds a word of change in lower-case text."""
_CUE = re.compile(CUE, re.ASCII)


def announces(text: str) -> bool:
    return _CUE.search(text.lower()) is not None
