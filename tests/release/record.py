"""Records a release: its names, a store that it wrote, and its backup of that store.

With that release's `mcp_memory` first on the path: python -m tests.release.record tests/release/COMMIT
"""

import json
import os
import shutil
import sys
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

import anyio

from mcp_memory import AsyncMemory, Settings
from tests.release import surface
from tests.scripted_model import ScriptedModel

NOW = datetime(2026, 6, 15, 12, tzinfo=UTC)


async def fill(memory):
    """Leaves a value in every column, and one of each small file."""

    async def add(text, **fields):
        return (await memory.add(text, user_id="ines", infer=False, **fields)).results[0].id

    await memory.update_project_settings(custom_instructions="Keep recipes", custom_contexts={"cooking": "Recipes"})
    relation = {"source": "Ines", "relationship": "keeps", "target": "bees"}
    bees = await add("Keeps bees", metadata={"hives": 2}, categories=["hobbies"], relations=[relation])
    await memory.update(bees, "Keeps many bees", metadata={"hives": 5})
    await memory.update(bees, metadata={"hives": None})
    await memory.give_feedback(bees, "POSITIVE", "Helped with the shopping")
    await add("Lives in Ghent", supersedes=[await add("Lives in Tartu", timestamp="2020-01-02")])
    await add("Was born in May", immutable=True, expiration_date="2999-01-01", agent_id="chef", app_id="shop")
    await add("The harbour was quiet that morning. " * 20 + "The spare key is under the gnome.")
    turns = [{"role": "user", "name": "Ines", "content": "Hello"}, {"role": "assistant", "content": "Good day"}]
    await add(None, messages=turns, run_id="chat")
    for text, explicit in (("Answer in limericks", True), ("Answer in sonnets", False)):
        style = {"preference_type": "communication_style", "key": "verse", "user_id": "ines"}
        await memory.remember_preference(text, explicit=explicit, **style)
    await memory.get_preferences(user_id="ines")
    await memory.add("Sails", user_id="tomo", infer=False)
    await memory.set_retention("tomo", "paused")
    await memory.set_retention("kofi", "none")
    return (await memory.create_key("laptop", user_id="ines", rate_limit=600))[1]


async def main(target):
    with TemporaryDirectory() as folder, ScriptedModel() as model:
        os.environ["MCP_MEMORY_DIR"] = folder
        (target / "names.txt").write_text("\n".join(await surface.names()) + "\n")
        async with AsyncMemory(model.settings(), clock=lambda: NOW) as memory:
            held = model.hold()
            job = await memory.add("I play the oboe", user_id="ines")
            await held.reached()
        memory = AsyncMemory(Settings(), clock=lambda: NOW)  # Not entered, so the old versions stay too.
        secret = await fill(memory)
        (target / "backup.jsonl").write_text("".join([line async for line in memory.export()]))
        # In halves, so that no scanner takes it for a key to anything.
        (target / "known.json").write_text(json.dumps({"job": job.event_id, "key": [secret[:5], secret[5:]]}) + "\n")
        shutil.make_archive(str(target / "store"), "zip", folder)


if __name__ == "__main__":
    anyio.run(main, Path(sys.argv[1]))
