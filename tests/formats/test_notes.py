from datetime import UTC, datetime

import pytest

from mcp_memory.errors import InvalidInputError
from mcp_memory.records import Relation
from tests.formats.reading import read

INSTRUCTIONS = """\
<!-- generated -->
## Billing service
- Never run migrations on Fridays
  - unless Tomo agrees
- Test with
  ```sh
  # not a heading
  make test
  ```
* Colours are #fff on [dark](https://example.com)

### Releases
Never:
1. push to main
2. skip review

Deploy so:

```sh
- not a bullet
```

## Search
We watch text, memory, and disk.
"""
NOTE = """\
---
title: Ines Varga
type: note
tags: family, no
permalink: ines-varga
created: 2025-01-22
modified: 2025-02-03T10:00:00+01:00
---
# Ines Varga
## Observations
- [hobby] Keeps bees #garden #outdoors (since spring)
- [ ] Call her
- [x] Send honey
## Relations
- works_at [[Larkmill]]
"""


@pytest.mark.parametrize(
    "saved", [INSTRUCTIONS, "\ufeff" + INSTRUCTIONS.replace("\n", " \r\n")], ids=["plain", "Windows"]
)
def test_a_bullet_keeps_its_headings_its_nested_lines_and_its_code(parse, saved):
    result = parse(saved)
    assert result.format == "Markdown"
    assert result.texts == [
        "Billing service: Never run migrations on Fridays\n  - unless Tomo agrees",
        "Billing service: Test with\n  ```sh\n  # not a heading\n  make test\n  ```",
        "Billing service: Colours are #fff on [dark](https://example.com)",
        "Billing service > Releases > Never: push to main",
        "Billing service > Releases > Never: skip review",
        "Billing service > Releases: Deploy so:\n```sh\n- not a bullet\n```",
        "Search: We watch text, memory, and disk.",
    ]


def test_a_basic_memory_note_gives_facts_with_its_title_tags_dates_and_relations(parse):
    result = parse(NOTE)
    bees, work = result.memories
    assert result.texts == ["Ines Varga: Keeps bees (since spring)", "Ines Varga: works at Larkmill"]
    assert bees.categories == ("hobby", "garden", "outdoors", "family", "no")
    assert (bees.created_at, bees.updated_at) == (
        datetime(2025, 1, 22, tzinfo=UTC),
        datetime(2025, 2, 3, 9, tzinfo=UTC),
    )
    assert work.relations == (Relation("Ines Varga", "works_at", "Larkmill"),)
    assert result.skipped == ["task", "task"]


@pytest.mark.parametrize(
    ("content", "texts"),
    [
        ("[![build](a.svg)](b)\n\n- Use tabs\n", ["[![build](a.svg)](b)", "Use tabs"]),
        ("[1] See the wiki\n\n- Use tabs\n", ["[1] See the wiki", "Use tabs"]),
        ("| text | use |\n|---|---|\n| a | b |\n", ["| text | use |\n|---|---|\n| a | b |"]),
        ("Memory\n======\n\n- Use tabs\n", ["Memory: Use tabs"]),
        ("We watch cpu, memory, disk\n\n- Use tabs\n", ["We watch cpu, memory, disk", "Use tabs"]),
        ('# Config\n```\n{"a": 1}\n{"b": 2}\n{"c": 3}\n```\n', ['Config: ```\n{"a": 1}\n{"b": 2}\n{"c": 3}\n```']),
        ("# Links\n[wiki]: https://example.com\n", ["Links: [wiki]: https://example.com"]),
        ("#\xa0Style\n-\xa0Use tabs\n", ["Style: Use tabs"]),
    ],
)
def test_notes_that_resemble_other_formats_are_still_notes(parse, content, texts):
    assert parse(content, name="CLAUDE.md").texts == texts


def test_a_heading_with_nothing_under_it_is_counted_as_left_out(parse):
    result = parse("# Rules\n## Use pnpm\n## Tests\n- Run them\n## Never push\n")
    assert (result.texts, result.skipped) == (["Rules > Tests: Run them"], ["heading with nothing under it"] * 2)


def test_a_folder_gives_every_note_and_names_the_file_of_a_bad_one(tmp_path):
    notes = {
        "people/Tomo Aoki.md": "- [food] Likes ramen\n",
        "broken.MD": "---\ntitle: a: b\n---\n- [x1] Lost\n",
        ".trash/old.md": "- Thrown away\n",
        "picture.png": "- Not a note\n",
    }
    for name, content in notes.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(content)
    (tmp_path / "windows.md").write_text("- Likes café\n", encoding="cp1252")
    result = read(tmp_path)
    assert (result.texts, result.places) == (["Tomo Aoki: Likes ramen"], ["broken.MD, line 1", "windows.md"])


def test_a_folder_without_notes_and_a_missing_file_are_refused(tmp_path):
    with pytest.raises(InvalidInputError, match="no Markdown notes"):
        read(tmp_path)
    with pytest.raises(InvalidInputError, match="Cannot read"):
        read(tmp_path / "missing.json")
