"""Write manifests/ with the code that `mcp-memory install` uses. Run: python packaging/manifests.py"""

import json
from pathlib import Path

from mcp_memory.cli.setup.clients import CLIENTS
from mcp_memory.cli.setup.hook import hook_entry
from mcp_memory.cli.setup.registration import DEFAULT_NAME, DEFAULT_URL, ONE_PERSON, Registration

FOLDER = Path(__file__).resolve().parents[1] / "manifests"
PROGRAM = ["mcp-memory"]


def manifests() -> dict[str, object]:
    files: dict[str, object] = {}
    for client in CLIENTS.values():
        routes = {f"{client.name}.json": Registration(PROGRAM)}
        if client.url_key:
            routes[f"{client.name}-http.json"] = Registration(PROGRAM, url=DEFAULT_URL)
        for file_name, registration in routes.items():
            files[file_name] = {client.servers_key: {DEFAULT_NAME: registration.entry_for(client, {})}}
    files["claude-code-hook.json"] = {"hooks": {"SessionStart": [{"hooks": [hook_entry(PROGRAM, ONE_PERSON, [])]}]}}
    return files


if __name__ == "__main__":
    for name, content in manifests().items():
        (FOLDER / name).write_text(json.dumps(content, indent=2) + "\n", encoding="utf-8", newline="\n")
