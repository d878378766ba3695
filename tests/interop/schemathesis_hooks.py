"""Gives generated requests the ids that no generator can guess, so that they get past the first check."""

import json
import os
from pathlib import Path

import schemathesis

KNOWN = json.loads(os.environ["KNOWN_IDS"])
SCOPED = ("/v1/memories/", "/v1/exports/", "/v1/exports/get/", "/v2/memories/", "/v2/memories/search/")


@schemathesis.hook
def before_call(context, case, kwargs):
    path, body = case.operation.path, case.body
    if case.method != "DELETE":
        case.path_parameters.update({name: KNOWN[name] for name in case.path_parameters.keys() & KNOWN.keys()})
    if not isinstance(body, dict):
        return
    # Boundary cases leave every text but one empty, and the first empty one would hide the case.
    body.update({name: "bees" for name in ("query", "keywords") if body.get(name) == ""})
    for name in [name for name, value in body.items() if value == ""]:
        del body[name]
    if path in SCOPED or path == "/v3/memories/add/":
        body.setdefault("user_id", "ines")
    elif path.startswith("/v3/"):
        body["filters"] = body.get("filters") or {"user_id": "ines"}
    elif path == "/v1/feedback/":
        body["memory_id"] = KNOWN["memory_id"]
    if body.get("rerank"):
        body["rerank"] = False  # It would download a second model. test_rerank.py covers that.


@schemathesis.hook
def after_call(context, case, response):
    with Path("statuses.jsonl").open("a") as log:
        print(json.dumps([case.operation.label, response.status_code]), file=log)
