"""Secrets that need no label: private keys, vendors' keys and card numbers."""

import re
from collections.abc import Iterator
from functools import cache

from mcp_memory.rules.privacy.vocabulary import Secret, compiled, vendor_keys

# Lookbehinds for a token's edge. Keys pasted from JSON often follow a written-out "\n".
_EDGE = r"(?:(?<![\w-])|(?<=\\n)|(?<=[\s*]_)|(?<=^_))"
_LONG_TOKEN = r"[\w./:+-]{16,}+"
# What manuals print in place of a key.
_STAND_IN = r"(?i)x{8}|0{16}|[-_](?:your|example|placeholder|replace|dummy)[-_]|[-_]here$|example"
_PRIVATE_KEY = (
    r"-----BEGIN [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----"
    r"(?:(?P<body>(?:[^-]|-(?!----))*+)-----END [A-Z0-9 ]{0,40}-----"
    r"|(?:(?:\s|\\[rn])*+(?:[\w+/=]{12,}+|(?:Proc-Type|DEK-Info|Version|Comment): [^\n\\]*+))*+)"
    r"|PuTTY-User-Key-File-\d(?s:.*?)(?:Private-MAC: \w++|\Z)"
)
_ELISION = r"\.\.\.|…|[<\[{$\"']|(?i:your|xxxx|omitted)"

# The neighbours rule out digits within a UUID, a decimal, a phone number, an IBAN or a longer run of groups.
_CARD_SHAPE = (
    r"(?<![\w+])(?<!\d\.)(?<![0-9a-fA-F]{4}-)(?:\d{14,19}"
    r"|(?<!\b\d{4} )(?<!\b[A-Z]{2}\d\d )\d{4}([ -])(?:\d{4}\1\d{4}\1\d{4}(?!\1\d{4})|\d{6}\1\d{4,5}))(?!\w|\.\d)"
)
_CARD_ISSUERS = (
    r"4\d{15}"  # Visa; its retired 13-digit form would catch barcodes
    r"|(?:5[1-5]\d\d|222[1-9]|22[3-9]\d|2[3-6]\d\d|27[01]\d|2720)\d{12}"  # Mastercard
    r"|3[47]\d{13}"  # American Express
    r"|(?:6011|64[4-9]\d|65\d\d|62\d\d|352[89]|35[3-8]\d)\d{12}"  # Discover, UnionPay, JCB
    r"|3(?:0[0-5]|[68]\d)\d{11}"  # Diners Club
)
# One number in ten passes the Luhn check by chance, so a label that says what it is wins.
_REFERENCE_LABEL = (
    r"(?i)\b(?:order|invoice|tracking|ticket|serial|booking|reference|confirmation|parcel|shipment|transaction|imei)"
    r"[ _]?(?:number|no\.?|id|code)?(?: is| was)?[ :#=-]{0,3}$"
)


def find_private_keys(text: str) -> Iterator[Secret]:
    for match in compiled(_PRIVATE_KEY).finditer(text):
        body = match["body"] or ""
        if not compiled(_ELISION).search(body) or compiled(r"[A-Za-z0-9+/]{24}").search(body):
            yield Secret("a private key", *match.span())


def find_vendor_keys(text: str) -> Iterator[Secret]:
    for token in compiled(_LONG_TOKEN).finditer(text):
        for match in _any_vendor_key().finditer(text, *token.span()):
            if match.lastindex and not compiled(_STAND_IN).search(match[0]):
                yield Secret(list(vendor_keys())[match.lastindex - 1], *match.span())


@cache
def _any_vendor_key() -> re.Pattern[str]:
    # The number of the group that matched tells the kind.
    shapes = "|".join(f"({pattern})" for pattern in vendor_keys().values())
    return compiled(rf"{_EDGE}(?:{shapes})[\w-]*+")


def find_cards(text: str) -> Iterator[Secret]:
    if not compiled(r"\d{4}").search(text):
        return
    for match in compiled(_CARD_SHAPE).finditer(text):
        digits = match[0].replace(" ", "").replace("-", "")
        lead_in = text[max(0, match.start() - 32) : match.start()]
        if _is_card_number(digits) and not compiled(_REFERENCE_LABEL).search(lead_in):
            yield Secret("a card number", *match.span())


def _is_card_number(digits: str) -> bool:
    if not compiled(_CARD_ISSUERS).fullmatch(digits):
        return False
    from stdnum import luhn

    return luhn.is_valid(digits)
