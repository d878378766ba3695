"""Markdown notes, such as CLAUDE.md and basic-memory's: each bullet or paragraph, under its headings."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from textwrap import dedent
from typing import Any, Literal

import yaml
from markdown_it import MarkdownIt

from mcp_memory.records import ID_FIELDS, Json
from mcp_memory.transfer.formats.entries import Entry, Problem, Record, Skipped
from mcp_memory.transfer.formats.fields import split_tags
from mcp_memory.transfer.formats.peers import spaced

# Only the blocks matter: what is inside them is kept as it was typed.
_PARSER = MarkdownIt("commonmark").enable("table").disable(["inline", "reference"])
_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n((?:.*\n)*?)(?:---|\.\.\.)[ \t]*(?:\n|$)")
_BULLET = re.compile(r"\s*(?:[-*+]|\d+[.)])(?:[ \t]+|$)")
# Text copied from a web page has no-break spaces, which Markdown does not take for the space after a mark.
_PASTED_MARK = re.compile(r"^\s*(?:[-*+]|#+|\d+[.)])\s")
_TASK = re.compile(r"\[[ xX-]\](\s|$)")
_OBSERVATION = re.compile(r"\[([^\[\]()\n]{1,64})\][ \t]+")
_RELATION = re.compile(r"([\w -]{1,64}? )?\[\[([^\[\]\n]+)\]\]( \(.*\))?")
_LINK = re.compile(r"\[\[([^\[\]\n|#]{1,256})[^\[\]\n]*\]\]")
_TAG = re.compile(r"[ \t]#([^\W\d][\w/-]*)")
_LAST_TAGS = re.compile(rf"(?:{_TAG.pattern})+(?=(?: \([^()\n]*\))?(?:\n|$))")
# basic-memory's section names say nothing about what stands under them.
_PLAIN_HEADINGS = ("observations", "relations")
_CONTAINERS = ("bullet_list_open", "ordered_list_open", "hr")


@dataclass(frozen=True, slots=True)
class _Block:
    kind: Literal["bullet", "paragraph", "other", "bare heading"]
    line: int
    headings: tuple[str, ...]
    text: str


def read(text: str, name: str, prefix: str = "") -> Iterator[Entry]:
    """`name` is the note's title if it states facts and has no other. `prefix` goes before each place."""
    front: Any = {}
    if (match := _FRONT_MATTER.match(text)) and re.search(r"^[\w-]+:", match[1], re.MULTILINE):
        text = "\n" * match[0].count("\n") + text[match.end() :]
        try:
            # This loader leaves every value as text, so that a tag "no" does not become false.
            front = yaml.load(match[1], yaml.BaseLoader)
        except yaml.YAMLError:
            front = None
        if not isinstance(front, dict):
            yield Problem(
                f"{prefix}line 1", "The front matter is not YAML, so the note was left out. Quote its values."
            )
            return
    blocks, first_heading = _blocks(text)
    front = {key.casefold(): value for key, value in front.items() if value not in ("", "null", "~")}
    states_facts = any(each.kind == "bullet" and _is_fact(each.text) for each in blocks)
    title = front["title"] if isinstance(front.get("title"), str) else (first_heading or name) if states_facts else None
    for block in _joined(blocks):
        if block.kind == "bullet" and _TASK.match(block.text):
            yield Skipped("task")
        elif block.kind == "bare heading":
            yield Skipped("heading with nothing under it")
        else:
            fields = _fields(block, title, front)
            # By its text alone, so that a new tag on a note does not bring all its facts in again.
            yield Record(f"{prefix}line {block.line}", fields, identity=fields["memory"])


def _is_fact(bullet: str) -> bool:
    return not _TASK.match(bullet) and bool(_OBSERVATION.match(bullet) or _RELATION.fullmatch(bullet))


def _blocks(text: str) -> tuple[list[_Block], str | None]:
    """The outermost blocks, and the first heading of the highest level."""
    lines = [_PASTED_MARK.sub(lambda mark: " ".join(mark[0].split("\xa0")), each.rstrip()) for each in text.split("\n")]
    tokens = _PARSER.parse("\n".join(lines))
    blocks, title = [], None
    headings: dict[str, str] = {}
    for at, token in enumerate(tokens):
        is_bullet = token.type == "list_item_open"
        if token.map is None or token.level != int(is_bullet) or token.type in _CONTAINERS:
            continue
        if token.type == "heading_open":
            headings = {tag: each for tag, each in headings.items() if tag < token.tag}
            headings[token.tag] = tokens[at + 1].content
            title = title or headings.get("h1")
            following = tokens[at + 3 : at + 4]  # past the heading's text and its end
            if all(each.type == "heading_open" and each.tag <= token.tag for each in following):
                blocks.append(_Block("bare heading", token.map[0] + 1, tuple(headings.values()), ""))
            continue
        source = lines[token.map[0] : token.map[1]]
        if is_bullet:
            source[0] = _BULLET.sub("", source[0], count=1)
        body = dedent("\n".join(source)).strip()
        if token.type == "html_block":
            body = re.sub(r"<!--.*?-->", "", body, flags=re.DOTALL).strip()
        if body:
            kind: Any = "bullet" if is_bullet else "paragraph" if token.type == "paragraph_open" else "other"
            blocks.append(_Block(kind, token.map[0] + 1, tuple(headings.values()), body))
    return blocks, title


def _joined(blocks: list[_Block]) -> list[_Block]:
    """Keeps code with the words before it, and makes a line such as "Never:" part of each bullet below it."""
    joined: list[_Block] = []
    lead: _Block | None = None
    for block in blocks:
        last = joined[-1] if joined and joined[-1].text and joined[-1].headings == block.headings else None
        introduced = last is not None and last.kind == "paragraph" and last.text.rstrip("*_").endswith(":")
        if last and (block.text.startswith(("```", "~~~")) or (introduced and block.kind == "other")):
            joined[-1] = replace(
                last, kind=last.kind if last.kind == "bullet" else "other", text=f"{last.text}\n{block.text}"
            )
            continue
        if block.kind != "bullet" or (lead and lead.headings != block.headings):
            lead = None
        elif introduced:
            lead = joined.pop()
        joined.append(replace(block, headings=(*block.headings, _without_colon(lead.text))) if lead else block)
    return joined


def _without_colon(lead: str) -> str:
    return re.sub(r":([*_]*)$", r"\1", lead)


def _fields(block: _Block, title: str | None, front: Json) -> Json:
    text, categories = block.text, []
    if block.kind == "bullet" and (observation := _OBSERVATION.match(text)):
        text = text[observation.end() :]
        categories = [observation[1].strip(), *_TAG.findall(text.partition("\n")[0])]
        text = _LAST_TAGS.sub("", text, count=1)
    links = [("links_to", each.strip()) for each in _LINK.findall(text) if title and "`" not in text and each.strip()]
    if links and block.kind == "bullet" and (relation := _RELATION.fullmatch(text)):
        links = [((relation[1] or "").strip() or "relates_to", links[0][1])]
        text = f"{spaced(links[0][0])} {links[0][1]}{relation[3] or ''}"
    context = [each for each in (title, *block.headings) if each and each.casefold() not in _PLAIN_HEADINGS]
    tags = front.get("tags", [])
    tags = split_tags(tags) if isinstance(tags, str) else tags
    metadata = {"note": title, "note_type": front.get("type"), "permalink": front.get("permalink")}
    return {
        **{name: front.get(name) for name in ID_FIELDS},
        "memory": f"{' > '.join(dict.fromkeys(context))}: {text}" if context else text,
        "categories": [*categories, *(each.lstrip("#") for each in tags if isinstance(each, str) and each.strip("#"))],
        "relations": [{"source": title, "relationship": kind, "target": target} for kind, target in links],
        "metadata": {key: value for key, value in metadata.items() if value and isinstance(value, str)},
        "created_at": front.get("created") or front.get("date"),
        "updated_at": front.get("modified") or front.get("updated"),
    }
