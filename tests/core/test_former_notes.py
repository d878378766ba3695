"""former_notes.jsonl is the backup that b7030fc wrote after it had imported NOTES."""

import json
from pathlib import Path

import pytest

pytestmark = pytest.mark.anyio

NOTES = {
    "CLAUDE.md": "# Database\n\n**Don't**\n\n- Run migrations on Fridays\n\n# Tools\n\nAlways:\n\n1. Use pnpm\n",
    "Ines Varga.md": "- Lives in Tartu\n- [hobby] Keeps bees #garden\n- works_at [[Larkmill]]\n",
    "Pets.md": "<b>Never</b>\n- give milk\n- give [[Tuna|fish]]\n",
    "Garden.md": "<p>Never</p>\n- mow in May\n- burn leaves\n",
    "Mari.md": "- Lives in Narva\n",
    "Tomo.md": "- Lives in Narva\n",
    "make.md": "Use tabs.\n\n**Why:** make needs them.\n\n**How to apply:** set editorconfig.\n",
}
TEXTS = {
    "Database > Don't: Run migrations on Fridays",
    "Tools > Always: 1. Use pnpm",
    "Ines Varga: Lives in Tartu",
    "Ines Varga: [hobby] Keeps bees",
    "Ines Varga: works at Larkmill",
    "Pets > Never: give milk",
    "Pets > Never: give fish (Tuna)",
    "Garden > Never: mow in May",
    "Garden > Never: burn leaves",
    "Mari: Lives in Narva",
    "Tomo: Lives in Narva",
    "make: Use tabs.\n**Why:** make needs them.\n**How to apply:** set editorconfig.",
}


@pytest.fixture
async def notes(memory, tmp_path):
    await memory.import_file(Path(__file__).with_name("former_notes.jsonl"))
    (folder := tmp_path / "notes").mkdir()
    for name, text in NOTES.items():
        (folder / name).write_text(text)
    return folder


async def live(memory):
    lines = [json.loads(each) async for each in memory.export()]
    found = [each for each in lines if "memory" in each and not each.get("superseded_by")]
    assert len({each["memory"] for each in found}) == len(found)
    return {each["memory"]: each["id"] for each in found}


async def test_notes_that_the_release_imported_keep_their_ids_and_gain_their_context(memory, notes):
    before = await live(memory)
    assert (await memory.import_file(notes, dry_run=True)).added == {"default": 2}
    assert await live(memory) == before
    assert (await memory.import_file(notes)).added == {
        "default": 2
    }  # Tomo's line, and a rule of the garden, whose two had been one memory.
    after = await live(memory)
    assert set(after) == TEXTS
    assert after["Database > Don't: Run migrations on Fridays"] == before["Database: Run migrations on Fridays"]
    again = await memory.import_file(notes, sync=True)
    assert (again.added, again.retired, again.restored, await live(memory)) == ({}, 0, 0, after)


async def test_they_then_follow_their_file_and_go_with_its_origin(memory, notes):
    await memory.import_file(notes)
    (notes / "Mari.md").write_text("Never:\n\n- Lives in Narva\n")
    (notes / "make.md").unlink()
    assert (await memory.import_file(notes, sync=True)).retired == 2
    assert "Mari > Never: Lives in Narva" in await live(memory)
    await memory.delete_origin(notes)
    assert [each async for each in memory.export() if '"memory":' in each] == []


async def test_one_that_its_owner_edited_stays_edited_and_does_not_come_back(memory, notes):
    await memory.update((await live(memory))["Use tabs."], text="Use spaces.")
    await memory.import_file(notes, sync=True)
    assert [each for each in await live(memory) if "Use tabs" in each or "Use spaces" in each] == ["Use spaces."]


async def test_an_import_of_a_folder_that_was_moved_is_undone_by_its_new_path(memory, notes):
    await memory.import_file(notes)
    moved = notes.rename(notes.with_name("moved"))
    assert (await memory.import_file(moved)).added == {}
    await memory.delete_origin(moved)
    assert await live(memory) == {}
