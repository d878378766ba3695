"""Labelled secrets with a form of their own: PINs, recovery codes and rows of words."""

from mcp_memory.rules.privacy.labels import CODES, PIN, SEED, Label
from mcp_memory.rules.privacy.values import Value
from mcp_memory.rules.privacy.vocabulary import compiled, listed, name_parts

_PIN_DIGITS = (
    r"(?P<gap>(?: [^\s\d.,;]{1,16}+){0,6}?)[\"'*]{0,2}(?P<sign> ?[:=：是为は]\*{0,2} ?| )[\"'`*]{0,2}"
    r"(?P<digits>\d{3,8}+)(?![\w%-]|[.,:/]\d)"
)
_INTRODUCTION = r"[^\n:=.]{0,40}?(?:[:=]| is| are)[\s\"'`*]{1,8}+"
_SEED_WORDS = _INTRODUCTION + r"(?P<words>[a-z]{3,8}+(?:,? [a-z]{3,8}+){11,23}+)"
_PASSPHRASE_WORDS = _INTRODUCTION + r"(?P<words>[a-z]{3,12}+(?: [a-z]{3,12}+){3,9}+)(?:[.\r\n]|$)"
_CODE = r"(?=[\w-]{0,16}\d)(?!\d{4}-\d\d-)[A-Za-z\d]{4,}+(?:-[A-Za-z\d]{3,}+){0,7}+(?<=[\w-]{8})"
_CODES = rf"{_INTRODUCTION}(?:- )?(?P<codes>{_CODE}(?:[\s,*-]{{1,8}}+{_CODE}){{0,20}}+)"


def find_code(label: Label, text: str) -> Value | None:
    if label.demand is PIN:
        return _pin(label, text)
    if label.demand is SEED:
        return _words(_SEED_WORDS, label, text)
    if label.demand is CODES:
        match = compiled(_CODES).match(text, label.end)
        return Value(match["codes"], match.start("codes"), quoted=False) if match else None
    return _passphrase(label, text)


def _pin(label: Label, text: str) -> Value | None:
    match = compiled(_PIN_DIGITS).match(text, label.end)
    if not match:
        return None
    name, gap, digits = label.name, match["gap"].split(), match["digits"]
    # In India, a "PIN code" of six digits is a postcode.
    is_postcode = name.lower().endswith("code") and len(digits) == 6
    if is_postcode or (len(digits) == 3 and not name.lower().startswith("cv")) or listed("topics") & set(gap[:1]):
        return None
    is_linked = match["sign"] != " " or not listed("links").isdisjoint(gap[-1:])
    # Unless in capitals it may be the verb: "pin the image to 2204".
    is_noun = name not in ("pin", "Pin") or gap[:1] in ([], ["is"], ["for"])
    is_stated = (is_linked and is_noun) or (name.isupper() and gap in ([], ["to"]))
    return Value(digits, match.start("digits"), quoted=False) if is_stated else None


def _passphrase(label: Label, text: str) -> Value | None:
    value = _words(_PASSPHRASE_WORDS, label, text) if label.name.lower().endswith("phrase") else None
    return value if value and listed("remarks").isdisjoint(value.text.split()) and value.look() else None


def _words(pattern: str, label: Label, text: str) -> Value | None:
    """A row of words that is no sentence."""
    match = compiled(pattern).match(text, label.end)
    if match and sum(word in listed("remarks") for word in name_parts(match["words"])[:12]) <= 1:
        return Value(match["words"], match.start("words"), quoted=False)
    return None
