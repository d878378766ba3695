"""Requests generated from the OpenAPI document, valid and not."""

import json
import os
import sys
from functools import partial
from pathlib import Path

import anyio

from tests.interop.test_packaging import run
from tests.serving import listening

HOOKS = Path(__file__).with_name("schemathesis_hooks.py")
# Left on, this would try `GET /v1/memories/`, a route of Mem0's that answers 501 on purpose.
CONFIG = "[phases.coverage]\nunexpected-methods = []\n"
CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
OPTIONS = ["--seed", "6", "--max-examples", "10", "--phases", "examples,coverage,fuzzing", "--checks", CHECKS]
# These are given no real id, as they would delete what the other routes need.
BY_CHANCE = {"DELETE /v1/memories/{memory_id}/", "DELETE /v1/entities/{kind}/{entity_id}/"}


async def test_no_generated_request_gets_a_server_error_or_an_undocumented_reply(memory, tmp_path):
    await memory.add("I keep bees", user_id="ines")
    added = await memory.add("I sell honey", user_id="omar")
    export = await memory.create_export({"type": "object"}, user_id="ines")
    known = json.dumps({"memory_id": added.results[0].id, "event_id": export.id})
    (tmp_path / "schemathesis.toml").write_text(CONFIG)
    env = os.environ | {"SCHEMATHESIS_HOOKS": str(HOOKS), "KNOWN_IDS": known}
    async with listening(memory) as url:
        command = [sys.executable, "-m", "schemathesis.cli", "run", f"{url}/openapi.json", *OPTIONS]
        await anyio.to_thread.run_sync(partial(run, *command, cwd=tmp_path, env=env))
    statuses = [json.loads(line) for line in (tmp_path / "statuses.jsonl").read_text().splitlines()]
    assert len(statuses) > 1000
    assert {route for route, _ in statuses} - {route for route, status in statuses if status < 300} <= BY_CHANCE
