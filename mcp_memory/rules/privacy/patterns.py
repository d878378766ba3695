"""What must not be stored: credentials anywhere, and contact details or identity numbers in preferences.

Both checks name the kind that they found and never the value, so their answer is safe to show and to log.

Every pattern starts at a fixed word or a token's edge, and repeats either possessively or a bounded number of times,
which keeps the cost linear in the text. Patterns are strings, compiled at first use, and libraries are imported only
once a candidate turns up, because start-up waits for this module.
"""

import re
from collections.abc import Iterator, Mapping
from functools import cache
from typing import NamedTuple

# No capturing groups here: the number of the group that matched tells the kind.
_VENDOR_KEYS: Mapping[str, str] = {
    "an mcp-memory API key": r"mcpm_[\w-]{43}",
    "an Anthropic API key": r"sk-ant-[\w-]{20,200}",
    "an OpenRouter API key": r"sk-or-v1-\w{32}",
    "an OpenAI API key": r"sk-(?:proj|svcacct|admin)-[\w-]{20,200}|sk-[A-Za-z0-9]{48}",
    "an API key": r"sk[-_][A-Za-z0-9]{20,200}",
    "a Stripe key": r"(?:[sr]k_(?:live|test)|whsec)_[A-Za-z0-9]{16,200}",
    "an AWS access key": r"(?:AKIA|ASIA)[A-Z0-9]{16}\b",
    "a Google API key": r"AIza[\w-]{30,40}",
    "a Google OAuth credential": r"(?:ya29\.|GOCSPX-)[\w-]{24,200}",
    "a GitHub token": r"gh[pousr]_[A-Za-z0-9]{30,200}|github_pat_\w{30,200}",
    "a GitLab token": r"gl(?:pat|rt|dt|ptt)-[\w-]{20,200}",
    "a Slack token": r"(?:xox[abeprs]|xapp)-\d[\w-]{10,200}",
    "a Slack webhook": r"hooks\.slack\.com/services/T\w{6,12}/B\w{6,12}/\w{20,40}",
    "a Discord webhook": r"discord(?:app)?\.com/api/webhooks/\d{15,20}/[\w-]{60}",
    "a Telegram bot token": r"(?:bot)?\d{8,10}:AA[\w-]{33}",
    "a Hugging Face token": r"hf_[A-Za-z0-9]{30,40}",
    "a Groq API key": r"gsk_[A-Za-z0-9]{40,60}",
    "an xAI API key": r"xai-[A-Za-z0-9]{40,90}",
    "a Perplexity API key": r"pplx-[A-Za-z0-9]{40,60}",
    "a Replicate token": r"r8_[A-Za-z0-9]{37}",
    "an npm token": r"npm_[A-Za-z0-9]{36}",
    "a PyPI token": r"pypi-AgE[\w-]{40,200}",
    "a Docker token": r"dckr_pat_[\w-]{24,40}",
    "a SendGrid API key": r"SG\.[\w-]{20,24}\.[\w-]{39,50}",
    "a Twilio API key": r"SK[0-9a-f]{32}\b",
    "a Shopify token": r"shp(?:at|ca|pa|ss)_[0-9a-fA-F]{32}",
    "a DigitalOcean token": r"do[opr]_v1_[0-9a-f]{64}",
    "a Databricks token": r"dapi[0-9a-f]{32}",
    "a Linear API key": r"lin_api_[A-Za-z0-9]{40}",
    "a Notion token": r"ntn_[A-Za-z0-9]{40,50}",
    "an Atlassian token": r"ATATT3[\w-]{40,200}",
    "a Vault token": r"hv[sb]\.[\w-]{24,200}",
    "a private key": r"AGE-SECRET-KEY-1[A-Z0-9]{58}",
    "a JSON Web Token": r"eyJ[\w-]{8,}+\.e[wy][\w-]{8,}+\.[\w-]{8}",
}
# Lookbehinds for a token's edge. Keys pasted from JSON often follow a written-out "\n".
_EDGE = r"(?:(?<![\w-])|(?<=\\n))"
_LONG_TOKEN = r"[\w-]{16}"
_PRIVATE_KEY = (
    r"(?s)-----BEGIN [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----.*?(?:-----END [A-Z0-9 ]{0,40}-----|\Z)"
    r"|PuTTY-User-Key-File-\d.*?(?:Private-MAC: \w+|\Z)"
)
_URL_PASSWORD = r"://[^\s/:@]{0,128}+:([^\s/@]{1,256}+)@[\w\[]"
_AUTHORIZATION = r"(?i)\b(?:bearer|authorization[\"']?: {0,2}[\"']?(?:basic|token)) {1,4}([\w.~+/=-]{16,256}+)"
_ASSIGNMENT = (
    r"(?i)(?:(?P<password>pass(?:word|wd|phrase)|[_;]pwd|_pass)|token|secret"
    r"|(?:api|access|secret|private|account)[ _-]?key)"
    r"[\"'`*]{0,2}[ \t]{0,8}(?P<sign>=>|:=|[=:]|(?<= )is:?(?= ))[ \t]{0,8}"
    r"(?P<quote>[\"'`]?)(?P<value>[^\s\"'`,;]{4,256}+)(?=(?P<prose> \w)?)"
)
_PLACEHOLDER = (
    r"(?i)^(?:[$%<{\[(]|\.{0,2}/|~/|\w{1,12}://|your[_-])|\.\.\.|…|\*\*\*|xxxx|redacted|placeholder|change_?me"
    r"|^(?:pass(?:word)?|pwd|token|none|null|true|false|string|required|optional|1password|[\d-]{7}-\d\d)$"
)
_CODE_REFERENCE = (
    r"[A-Z]+(?:_[A-Z0-9]+)+$|[A-Za-z_]+(?:\.[A-Za-z_]+)+$|[A-Za-z_][\w.]*[(\[]|[a-z_]+_(?:password|pass|pwd|key|token)$"
)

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

# Not a remote ("git@host", "user@host:path") or an image ("logo@2x.png").
_EMAIL = r"(?<![\w.+-])(?!git@)[\w.+-]{1,64}+@(?!\dx\.)(?:[\w-]{1,63}+\.){1,8}[A-Za-z]{2,24}+(?![\w-]|:[\w~/]|\.\w)"
_INTERNATIONAL_PHONE = r"(?<![\w+])\+[1-9](?:[ .()-]{0,2}\d){6,14}"
# Without a country code or a label, only layouts that ranges, dates and lists of sizes do not share.
_NATIONAL_PHONE = (
    r"(?<![\w.-])(?:(?:1[ .-])?(?:\([2-9]\d\d\) ?\d{3}[ .-]|[2-9]\d\d(?P<gap>[.-])\d{3}(?P=gap))\d{4}"
    r"|(?<!\d )[2-9]\d\d \d{3} (?!1024|1\d\d0)\d{4}|(?<!\d )0[1-9]\d{1,3} \d{3,4} ?\d{3,4})(?!\w|[.-]\d)"
)
_LABELLED_PHONE = (
    r"(?i)\b(?:(?:tele|cell)?phone|tel|mobile|cell|fax|whatsapp|my number|(?:call|text|ring|reach|contact) me)\b"
    r"(?: (?:number|no|is|at|on|me)\b){0,3}[ .:#=]{1,3}(?!\d{4}-\d\d-\d\d|\d\d?\.\d\d ?-|\d\d?[.-]\d\d?[.-]\d{4})"
    r"\(?\d(?:[ .()-]{0,2}\d){6}"
)
_PERSONAL_DETAILS: Mapping[str, str] = {
    "a phone number": f"{_LABELLED_PHONE}|{_NATIONAL_PHONE}",
    "a social security number": (
        r"(?i)(?<![\w-])(?!000|666|9)\d{3}-(?!00)\d\d-(?!0000)\d{4}(?![\w-])"
        r"|\b(?:ssn|social security)\b\D{0,16}\d{3}[ -]?\d\d[ -]?\d{4}"
    ),
    "a passport number": r"(?i)\bpassport(?:[ _](?:number|no|is)){0,2}[ .:#=]{1,3}[A-Z]{0,3}\d[A-Z0-9]{5,8}\b",
    "an identity number": (
        r"(?i)\b(?:national (?:id|insurance)|tax(?:payer)? id|id card|identity card|driv(?:er'?s|ing) licen[cs]e"
        r"|nhs|nino|aadhaar|cpf|dni|bsn|pesel|itin)(?:[ _](?:number|no|is)){0,2}[ .:#=]{1,3}"
        r"(?!\d{4}-\d\d-\d\d)[A-Z]{0,5}(?:[ .-]?\d){6}"
    ),
    "a bank account number": r"(?i)\b(?:bank account|account number|routing number)\b\D{0,12}\d(?:[ -]?\d){6}",
    "a street address": (
        r"\b\d{1,5}[A-Za-z]? (?:[A-Z][a-z]{1,20} ){1,3}(?:Street|St|Avenue|Ave|Road|Rd|Boulevard|Blvd|Lane|Terrace)\b"
        r"(?! Journal)"
    ),
}
_IBAN_SHAPE = r"\b[A-Z]{2}\d\d(?: ?[A-Z0-9]{4}){2,7}(?: ?[A-Z0-9]{1,3})?\b"


class Secret(NamedTuple):
    kind: str
    start: int
    end: int


def find_secrets(text: str) -> Iterator[Secret]:
    for match in _compiled(_PRIVATE_KEY).finditer(text):
        yield Secret("a private key", *match.span())
    yield from _find_vendor_key(text)
    yield from _find_labelled_secret(text)
    yield from _find_card(text)


def find_credential(text: str) -> str | None:
    """Name the kind of credential in `text`, such as "a private key", or return None."""
    return next((secret.kind for secret in find_secrets(text)), None)


def find_personal_detail(text: str) -> str | None:
    """Name the kind of contact detail or identity number in `text`, such as "a phone number", or return None."""
    if _compiled(_EMAIL).search(text):
        return "an email address"
    if not _has_digit(text):
        return None
    if any(_is_iban(match[0]) for match in _compiled(_IBAN_SHAPE).finditer(text)):
        return "an IBAN"
    if any(_is_phone_number(match[0]) for match in _compiled(_INTERNATIONAL_PHONE).finditer(text)):
        return "a phone number"
    return next((kind for kind, pattern in _PERSONAL_DETAILS.items() if _compiled(pattern).search(text)), None)


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    # ASCII, so that a key set between Chinese or Japanese words still has edges.
    return re.compile(pattern, re.ASCII)


@cache
def _any_vendor_key() -> re.Pattern[str]:
    return _compiled(f"{_EDGE}(?:{'|'.join(f'({pattern})' for pattern in _VENDOR_KEYS.values())})[\\w-]*+")


def _find_vendor_key(text: str) -> Iterator[Secret]:
    if not _compiled(_LONG_TOKEN).search(text):
        return
    for match in _any_vendor_key().finditer(text):
        if match.lastindex and not _is_stand_in(match[0]):
            yield Secret(list(_VENDOR_KEYS)[match.lastindex - 1], *match.span())


def _is_stand_in(key: str) -> bool:
    """Whether something shaped like a key is the sort that manuals print in place of one."""
    return key.lower().endswith(("-here", "_here"))


def _find_labelled_secret(text: str) -> Iterator[Secret]:
    for match in _compiled(_URL_PASSWORD).finditer(text):
        if not _is_placeholder(match[1]):
            yield Secret("a password in a URL", *match.span(1))
    for match in _compiled(_AUTHORIZATION).finditer(text):
        if _looks_generated(match[1]):
            yield Secret("an authorization token", *match.span(1))
    for match in _compiled(_ASSIGNMENT).finditer(text):
        value = match["value"].rstrip(".)}")
        if match["password"] and _is_password(value, match):
            yield Secret("a password", *match.span("value"))
        if not match["password"] and _looks_generated(value):
            yield Secret("an API key or token", *match.span("value"))


def _is_password(value: str, assignment: re.Match[str]) -> bool:
    sign, quoted = assignment["sign"], bool(assignment["quote"])
    if _is_placeholder(value) or (not quoted and _compiled(_CODE_REFERENCE).match(value)):
        return False
    if sign.startswith("is"):
        # Prose mostly says where a password is or how it is kept: "is base64-encoded".
        return len(value) >= 7 and _mixes_letters_and_digits(value) and not _compiled(r"-[a-z]+$").search(value)
    if sign == ":" and not quoted:
        # A colon may as well open a remark: "Password: stored in the vault".
        is_remark = bool(assignment["prose"]) and not _has_digit(value)
        return len(value) >= 6 and not is_remark
    return len(value) >= 6


def _looks_generated(value: str) -> bool:
    if len(value) < 12 or not value.isascii() or _is_placeholder(value) or _compiled(_CODE_REFERENCE).match(value):
        return False
    # Names such as "prod-token-2024" are words and numbers; a generated value runs the two together.
    parts = _compiled(r"[-_./]").split(value)
    return any(len(part) >= (8 if _mixes_letters_and_digits(part) else 24) for part in parts)


def _is_placeholder(value: str) -> bool:
    return bool(_compiled(_PLACEHOLDER).search(value))


def _has_digit(text: str) -> bool:
    return bool(_compiled(r"\d").search(text))


def _mixes_letters_and_digits(value: str) -> bool:
    return _has_digit(value) and any(map(str.isalpha, value))


def _find_card(text: str) -> Iterator[Secret]:
    if not _compiled(r"\d{4}").search(text):
        return
    for match in _compiled(_CARD_SHAPE).finditer(text):
        digits = match[0].replace(" ", "").replace("-", "")
        lead_in = text[max(0, match.start() - 32) : match.start()]
        if _is_card_number(digits) and not _compiled(_REFERENCE_LABEL).search(lead_in):
            yield Secret("a card number", *match.span())


def _is_card_number(digits: str) -> bool:
    if not _compiled(_CARD_ISSUERS).fullmatch(digits):
        return False
    from stdnum import luhn

    return luhn.is_valid(digits)


def _is_iban(candidate: str) -> bool:
    from stdnum import iban

    # A short word in capitals after the number ("BIC") looks like one more group.
    return any(iban.is_valid(number, check_country=False) for number in (candidate, candidate.rpartition(" ")[0]))


def _is_phone_number(candidate: str) -> bool:
    import phonenumbers

    # A number that follows the phone number ("... 0958 9 to 5") looks like one more group.
    for number in (candidate, candidate.rpartition(" ")[0]):
        try:
            reason = phonenumbers.is_possible_number_with_reason(phonenumbers.parse(number))
        except phonenumbers.NumberParseException:
            continue
        if reason == phonenumbers.ValidationResult.IS_POSSIBLE:
            return True
    return False
