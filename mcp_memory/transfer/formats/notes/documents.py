"""Plain text, PDF and Word files, in passages that keep their file, page and headings."""

import logging
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from mcp_memory.errors import InvalidInputError
from mcp_memory.rules.transcripts import pieces
from mcp_memory.transfer.formats import limits
from mcp_memory.transfer.formats.entries import Entry, Problem, Record, Remark
from mcp_memory.transfer.formats.notes.markdown import day_in, labelled
from mcp_memory.transfer.formats.notes.roles import is_label
from mcp_memory.transfer.formats.notes.statements import Block, Statement, statements

PASSAGE_CHARACTERS = 1_000
_PDF_GROWTH = 30
_BULLET = re.compile(r"\s*(?:[•◦▪●・\uf0b7\uf0a7\x7f]\s*|[-*–]\s+|(?=\d{1,2}[.)]\s))")
_LIGATURE = re.compile("[\ufb00-\ufb06]")
_NOT_TEXT = re.compile("[\x00-\x08\x0e-\x1f\ud800-\udfff]")
_PAGE_NUMBER = re.compile(r"(?:page |- )?\d{1,4}(?: of \d+| ?/ ?\d+| -)?", re.IGNORECASE)
_NUMBERED_HEADING = re.compile(r"(\d{1,2}(?:\.\d{1,2}){1,4})\.? +[A-Z][^\n]{0,60}[^\n.:,;\d]")
_FULL_LINE = 0.7


def read_text(text: str, name: str, prefix: str) -> Iterator[Entry]:
    """A form feed ends a page."""
    pages = text.split("\f")
    found = [each for number, page in enumerate(pages, 1) for each in _blocks(page, number)]
    return passages(found, name, prefix, has_pages=len(pages) > 1)


def read_pdf(path: Path, prefix: str) -> Iterator[Entry]:
    import pypdf

    # It warns of every flaw that it works around, with the bytes in question.
    logging.getLogger("pypdf").setLevel(logging.CRITICAL)
    pages: dict[int, str] = {}
    scanned = []
    room = limits.UNPACKED_DOCUMENT_BYTES // 4 + _PDF_GROWTH * path.stat().st_size
    with path.open("rb") as file, damage_named("PDF"):
        reader = pypdf.PdfReader(file)
        if reader.is_encrypted and not reader.decrypt(""):
            raise InvalidInputError("The PDF is encrypted. Save a copy without its password, and import that.")
        if len(reader.pages) > limits.PDF_PAGES:
            raise limits.over("The PDF", limits.PDF_PAGES, "pages")
        for number, page in enumerate(reader.pages, 1):
            size = _drawing_bytes(page)
            if (room := room - size) < 0:
                raise limits.over("What the PDF unpacks to", _PDF_GROWTH, "times its size")
            if size > limits.PDF_PAGE_BYTES:
                cause = limits.over("The page", limits.PDF_PAGE_BYTES, "bytes of drawing")
                yield Problem(f"{prefix}page {number}", str(cause))
            elif (text := page.extract_text()).strip():
                pages[number] = _LIGATURE.sub(lambda each: unicodedata.normalize("NFKC", each[0]), text)
            elif size:
                scanned.append(str(number))
    advice = "Run it through text recognition (OCR), and import the result."
    if not pages:
        raise InvalidInputError(f"The PDF has no text: it is a scan, or empty. {advice}")
    if scanned:
        yield Remark(f"{prefix}page {', '.join(scanned[:20])}: No text, so it may be a scan. {advice}")
    found = [each for number, text in _without_margins(pages) for each in _blocks(text, number)]
    yield from passages(found, path.stem, prefix, has_pages=True)


def passages(found: Sequence[Block], name: str, prefix: str, *, has_pages: bool) -> Iterator[Entry]:
    """Neighbours under the same headings and on the same page share a passage."""
    if sum(len(each.text) for each in found) > limits.TEXT_CHARACTERS:
        raise limits.over("The text", limits.TEXT_CHARACTERS, "characters")
    for number, passage in enumerate(_packed(statements(list(_with_chapters(found)))), 1):
        fields = {
            "memory": labelled([name.replace("_", " "), *passage.context], passage.text),
            "metadata": {"page": passage.at} if has_pages else {},
            "created_at": day_in(name),
        }
        yield Record(f"{prefix}{f'page {passage.at}' if has_pages else f'passage {number}'}", fields, is_excerpt=True)


@contextmanager
def damage_named(kind: str) -> Iterator[None]:
    try:
        yield
    except (InvalidInputError, OSError):
        raise
    except Exception as error:  # On a damaged file, both libraries raise nearly any class.
        raise InvalidInputError(
            f"The {kind} is damaged ({type(error).__name__}). Open it, save a new copy, and import that."
        ) from error


def _drawing_bytes(page: Any) -> int:
    """Of the page and the forms on it. Parsing them takes about a second a megabyte."""
    content = page.get_contents()
    resources = page["/Resources"] if "/Resources" in page else {}  # noqa: SIM401  Only [] follows a reference.
    drawn = [each.get_object() for each in resources["/XObject"].values()] if "/XObject" in resources else []
    forms = [each for each in drawn if each.get("/Subtype") == "/Form"]
    return sum(len(each.get_data()) for each in (*forms, *([] if content is None else [content])))


def _without_margins(pages: Mapping[int, str]) -> Iterator[tuple[int, str]]:
    """A page's number and a running title would come between a list and its lead-in. The title stays once."""
    by_page = {number: text.strip().split("\n") for number, text in pages.items()}
    edges = Counter(each for lines in by_page.values() for each in {lines[0].strip(), lines[-1].strip()})
    running = {each for each, count in edges.items() if count >= max(3, len(pages) / 2) and not each.endswith(":")}
    seen = set()
    for number, lines in by_page.items():
        for at in (-1, 0) if len(lines) > 2 else ():
            edge = lines[at].strip()
            if edge in seen or (_PAGE_NUMBER.fullmatch(edge) and str(number) in re.findall(r"\d+", edge)):
                del lines[at]
            seen |= running & {edge}
        yield number, "\n".join(lines)


def _blocks(text: str, page: int) -> Iterator[Block]:
    """A paragraph ends at an empty line, before a bullet, or with a line that stops well short of the others."""
    lines = [each.rstrip() for each in _NOT_TEXT.sub("", text).split("\n")]
    full = _FULL_LINE * min(max(map(len, lines)), 100)
    current: list[str] = []
    for line in [*lines, ""]:
        starts = not line[:1].islower() and (is_label(line.strip()) or _NUMBERED_HEADING.fullmatch(line))
        has_ended = current and not line.lstrip()[:1].islower() and (len(current[-1]) < full or starts)
        if current and (not line or _BULLET.match(line) or has_ended):
            bullet = _BULLET.match(current[0])
            whole = "\n".join(each.strip() for each in (current[0][bullet.end() if bullet else 0 :], *current[1:]))
            if heading := _NUMBERED_HEADING.fullmatch(whole):
                yield Block("heading", whole, page, heading[1].count(".") + 1)
            elif whole.strip():
                yield Block("bullet" if bullet else "paragraph", whole.strip(), page)
            current = []
        if line:
            current.append(line)


def _with_chapters(found: Sequence[Block]) -> Iterator[Block]:
    """In a text that has a section 2.1, a short "2. Title" that is in no list is a heading too."""
    chapters = {each.text.partition(".")[0] for each in found if each.kind == "heading" and each.text[0].isdigit()}
    for at, block in enumerate(found):
        is_alone = [each.kind for each in found[max(0, at - 1) : at + 2]].count("bullet") == 1
        is_numbered = block.kind == "bullet" and block.text.partition(". ")[0] in chapters
        yield replace(block, kind="heading", level=1) if is_alone and is_numbered and len(block.text) < 60 else block


def _packed(found: Iterable[Statement]) -> Iterator[Statement]:
    passage = None
    for each in found:
        whole = each if each.text else replace(each, context=each.context[:-1], text=each.context[-1])
        is_long = len(whole.text) > 2 * PASSAGE_CHARACTERS and "\n|" not in whole.text
        for piece in pieces(whole.text, PASSAGE_CHARACTERS) if is_long else [whole.text]:
            text = f"- {piece}" if whole.is_bullet and not piece[0].isdigit() else piece
            is_near = passage and (passage.context, passage.at) == (whole.context, whole.at)
            if passage and is_near and len(passage.text) + len(text) < PASSAGE_CHARACTERS:
                passage = replace(passage, text=f"{passage.text}\n{text}")
                continue
            if passage:
                yield passage
            passage = replace(whole, text=text)
    if passage:
        yield passage
