"""Writes docs/tools.md from what the server lists: python -m tests.tool_reference"""

import tempfile
from pathlib import Path

import anyio

from mcp_memory import AsyncMemory, Settings
from tests.serving import in_process

PAGE = Path(__file__).parent.parent / "docs" / "tools.md"
OPENING = """# Tools

```sh
mcp-memory serve                  # stdio; add --http for http://127.0.0.1:8765/mcp
mcp-memory serve --tools core     # only the first nine tools
mcp-memory serve --read-only      # only those that change nothing
```

This page is written from the server's own `tools/list`. [Memories, scopes and filters](memories.md) has the rules that
the tools share. Each returns `structuredContent`, and the same JSON as text.

An unknown argument is an error that names it. An argument also takes the obvious other forms: an object or array as
JSON text, a number as text, a time as Unix seconds. Null counts as left out. Required arguments are in bold.
"""
RESULTS = {
    "add_memory": "`results` (`id`, `memory`, `event`), `similar`, `status`, `mode`, and `event_id` for a job",
    "search_memories": "`results`, each with a `score` from 0 to 1; `hidden_by_scope`; `relations` if asked for",
    "get_memories": "`results`, `count`, `next_page`, `hidden_by_scope`, and `relations` if asked for",
    "get_memory": "the memory, and its `history` if asked for",
    "update_memory": "the memory",
    "delete_memory": "`deleted`",
    "delete_all_memories": "`deleted`",
    "delete_entities": "`deleted`",
    "list_entities": "`results` (`type`, `name`, `memories`), `count`, `next_page`",
    "give_feedback": "the memory",
    "get_project_settings": "all settings",
    "update_project_settings": "all settings",
    "get_event_status": "the event: `event_id`, `status`, `results`, and `error` if it failed",
    "list_events": "`results`, `count`, `next_page`",
    "retry_event": "the event",
    "remember_preference": "`preference`, `event`, `replaced`, `similar`",
    "get_preferences": "`context_tag`, `context_changed`, `preferences`, `prompt`, `interaction_count`",
    "observe_interaction": "`event_id`, `status`, `interaction_count`, and a `message` if there is something to do",
    "set_retention": "`data_retention`, `deleted`",
}


def section(tool):
    rows = []
    for name, schema in tool.input_schema["properties"].items():
        label = f"**`{name}`**" if name in tool.input_schema.get("required", ()) else f"`{name}`"
        kind = ", ".join(f"`{each}`" for each in schema.get("enum", ())) or schema["type"]
        if fields := schema.get("items", {}).get("properties"):
            kind += f" of {{{', '.join(fields)}}}"
        rows.append(f"| {label} | {kind} | {schema.get('description', '')} |\n")
    table = "".join(["| Argument | Type | Notes |\n|---|---|---|\n", *rows, "\n"]) if rows else ""
    return f"\n## {tool.name}\n\n{tool.description}\n\n{table}Returns {RESULTS[tool.name]}.\n"


async def page():
    with tempfile.TemporaryDirectory() as folder:
        async with in_process(AsyncMemory(Settings(dir=folder))) as tools:
            return OPENING + "".join(map(section, (await tools.client.list_tools()).tools))


if __name__ == "__main__":
    PAGE.write_text(anyio.run(page), encoding="utf-8")
