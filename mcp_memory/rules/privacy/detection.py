"""What must not be stored: credentials anywhere, and contact details or identity numbers in preferences.

Both checks name the kind that they found and never the value, so their answer is safe to show and to log.

Every pattern starts at a fixed word or a token's edge, and repeats either possessively or a bounded number of times,
which keeps the cost linear in the text. Patterns are strings, compiled at first use, and libraries are imported only
once a candidate turns up, because start-up waits for this module.
"""

from collections.abc import Iterator, Mapping

from mcp_memory.rules.privacy import labelled, shapes, syntaxes
from mcp_memory.rules.privacy.vocabulary import Secret, compiled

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


def find_secrets(text: str) -> Iterator[Secret]:
    """Every credential in `text`, the surest kinds first. Two may overlap."""
    yield from shapes.find_private_keys(text)
    yield from shapes.find_vendor_keys(text)
    yield from syntaxes.find_in_urls(text)
    yield from syntaxes.find_in_headers(text)
    yield from labelled.find_labelled(text)
    yield from syntaxes.find_in_commands(text)
    yield from syntaxes.find_in_tables(text)
    yield from shapes.find_cards(text)


def find_credential(text: str) -> str | None:
    """Name the kind of credential in `text`, such as "a private key", or return None."""
    return next((secret.kind for secret in find_secrets(text)), None)


def find_personal_detail(text: str) -> str | None:
    """Name the kind of contact detail or identity number in `text`, such as "a phone number", or return None."""
    if compiled(_EMAIL).search(text):
        return "an email address"
    if not compiled(r"\d").search(text):
        return None
    if any(_is_iban(match[0]) for match in compiled(_IBAN_SHAPE).finditer(text)):
        return "an IBAN"
    if any(_is_phone_number(match[0]) for match in compiled(_INTERNATIONAL_PHONE).finditer(text)):
        return "a phone number"
    return next((kind for kind, pattern in _PERSONAL_DETAILS.items() if compiled(pattern).search(text)), None)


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
