"""The bullets of basic-memory: `[category] a fact #tag` and `relation [[Target]]`."""

import re

from mcp_memory.transfer.formats.markers import MARKERS

CATEGORY = re.compile(r"\[([^\[\]()\n]{1,64})\][ \t]+")
RELATION = re.compile(r"([\w -]{1,64}? )?\[\[([^\[\]\n]+)\]\]( \(.*\))?")
TAG = re.compile(r"[ \t]#([^\W\d][\w/-]*)")
LAST_TAGS = re.compile(rf"(?:{TAG.pattern}){{1,32}}(?=(?: \([^()\n]*\))?(?:\n|$))")
_LINK = re.compile(r"\[\[([^\[\]\n|#]{1,256})[^\[\]\n]{0,256}\]\]")


def is_fact(bullet: str) -> bool:
    return bool(CATEGORY.match(bullet) or RELATION.fullmatch(bullet))


def is_section(heading: str) -> bool:
    return heading.casefold() in MARKERS["plain_headings"]


def linked(text: str) -> list[str]:
    """The notes that it links to. In code, double brackets mean something else."""
    return [] if "`" in text else [each.strip() for each in _LINK.findall(text) if each.strip()]
