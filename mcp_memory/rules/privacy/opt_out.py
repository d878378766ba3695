"""Whether a user has asked, in their own words, not to be remembered."""

import re

# Only the plain request, as a sentence of its own. The language model recognises other wordings.
_REQUEST = re.compile(
    r"(?:^|[.!?] )(?:(?:ok|okay|actually|also|and|just|please),? )*"
    r"(?:stop (?:remembering|storing|saving)|(?:do not|don['’]?t) (?:remember|store|save)) "
    r"(?:things|anything|everything|stuff|information|data) about me(?: any ?more)?(?:,? please)? ?(?:[.!]|$)",
    re.IGNORECASE,
)
# "Forget me" is a request. "No" or "null" is not, though the user may well have written it.
_SHORTEST_QUOTE_BYTES = 8


def is_asked_in(users_words: str) -> bool:
    return any(_REQUEST.search(" ".join(line.split())) for line in users_words.splitlines())


def is_quoted_from(quote: str | None, users_words: str) -> bool:
    """A model's word that the user asked counts only if it can point to where they did."""
    quoted = _words(quote or "")
    return len(quoted.encode()) >= _SHORTEST_QUOTE_BYTES and quoted in _words(users_words)


def _words(text: str) -> str:
    return " ".join(re.findall(r"\w+", text.casefold()))
