"""Whether a user has asked, in their own words, not to be remembered."""

import re

# Only the plain request, as a sentence of its own. The language model recognises other wordings.
_REQUEST = re.compile(
    r"(?:^|[.!?] )(?:please,? )?(?:stop (?:remembering|storing|saving)|(?:do not|don['’]?t) (?:remember|store|save)) "
    r"(?:things|anything|everything|stuff|information|data) about me(?: any ?more)?(?:,? please)? ?(?:[.!]|$)",
    re.IGNORECASE | re.MULTILINE,
)


def is_asked_in(users_words: str) -> bool:
    return _REQUEST.search(users_words) is not None


def is_quoted_from(quote: str | None, users_words: str) -> bool:
    """A model's word that the user asked counts only if it can point to where they did."""
    quoted = _words(quote or "")
    return bool(quoted) and quoted in _words(users_words)


def _words(text: str) -> str:
    return " ".join(re.findall(r"\w+", text.casefold()))
