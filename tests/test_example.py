import os
import sys
from pathlib import Path

import anyio
import pytest

from mcp_memory import AsyncMemory, Settings
from tests.scripted_model import KEY, ScriptedModel

EXAMPLE = Path(__file__).parents[1] / "examples" / "langgraph_agent.py"
BRITISH, TABLES, PROSE = "Use British spelling", "Show results as tables", "Write flowing prose"


def noticed(text, context_tag, key):
    fields = {"preference_type": "output_format", "value": text.split()[-1], "explicit": True}
    return {"text": text, "context_tag": context_tag, "key": key, **fields}


@pytest.mark.slow
async def test_the_agent_learns_preferences_and_reloads_them_only_on_a_switch(folder):
    memory = AsyncMemory(Settings(dir=folder))
    for text, context in ((BRITISH, "global"), (PROSE, "drafting")):
        await memory.remember_preference(text, preference_type="output_format", context_tag=context, user_id="ines")
    turns = {
        "Analyse last month's sales figures. I always want tables for that.": [noticed(TABLES, "analysis", "layout")],
        "yes, go on": [],
        "Now draft an email to the board": [noticed("Copy in ines@example.com", "drafting", "copies")],
        "What is the trend in the churn data?": [],
    }
    with ScriptedModel() as model:
        for number, preferences in enumerate(turns.values()):
            model.will(f"Answer {number}", {"preferences": preferences})
        env = {name: value for name, value in os.environ.items() if not name.startswith(("LANGSMITH_", "LANGCHAIN_"))}
        env |= {"ANTHROPIC_API_KEY": KEY, "ANTHROPIC_BASE_URL": model.url}
        command = [sys.executable, EXAMPLE, "ines"]
        ran = await anyio.run_process(command, input="\n\n".join(turns).encode(), env=env, check=False)

    assert ran.returncode == 0, ran.stderr.decode()
    answers = ["[analysis] Answer 0", "[analysis] Answer 1", "[drafting] Answer 2", "[analysis] Answer 3"]
    assert ran.stdout.decode().splitlines() == answers
    assert "an email address" in ran.stderr.decode()
    responses = model.requests[::2]
    told = [[text for text in (BRITISH, TABLES, PROSE) if text in each.system] for each in responses]
    assert told == [[BRITISH], [BRITISH], [BRITISH, PROSE], [BRITISH, TABLES]]
    assert [each["content"] for each in responses[-1].body["messages"][::2]] == list(turns)
    assert [each.data["message"] for each in model.requests[1::2]] == list(turns)
    assert [each.context_tag for each in await memory.list_injections("ines")] == ["analysis", "drafting", "analysis"]
