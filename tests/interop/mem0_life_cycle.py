"""A program written for Mem0. It runs in the environment of one `mem0ai`: python THIS HOST sync|async."""

import asyncio
import inspect
import sys
from importlib.metadata import version

import httpx
from mem0 import AsyncMemoryClient, MemoryClient, exceptions

HOST, STYLE = sys.argv[1:]
IS_V1 = version("mem0ai").startswith("1.")
Client = {"sync": MemoryClient, "async": AsyncMemoryClient}[STYLE]
INES = {"user_id": "ines"}
BEES, PORTO, OBOE = "I keep bees behind the shed", "I live in Porto", "I play the oboe"
loop = asyncio.new_event_loop()


def done(result):
    return loop.run_until_complete(result) if inspect.isawaitable(result) else result


def texts(reply):
    return [each["memory"] for each in done(reply)["results"]]


def raised(kind, call):
    try:
        done(call())
    except kind as error:
        return str(error)
    raise AssertionError(f"no {kind.__name__} was raised")


def refused(status, kind, call):
    """The async client of 1.x lets httpx's error through."""
    if IS_V1 and STYLE == "async":
        assert str(status) in raised(httpx.HTTPStatusError, call)
    else:
        assert raised(kind, call)


assert "unknown or revoked" in raised(ValueError, lambda: Client(api_key="wrong", host=HOST))
client = Client(host=HOST)

# Adding, and polling the event as programs do.
queued = done(client.add(BEES, **INES, metadata={"hives": 2}))
receipt = queued["results"][0] if IS_V1 else queued
event = httpx.get(f"{HOST}/v1/event/{receipt['event_id']}/", headers={"Authorization": f"Token {client.api_key}"})
assert (event.json()["status"], texts(event.json())) == ("SUCCEEDED", [BEES])
at_once = {"async_mode": False} if IS_V1 else {"infer": False}
talk = [{"role": "user", "content": PORTO}, {"role": "assistant", "content": OBOE}]
porto, oboe = (each["id"] for each in done(client.add(talk, **INES, timestamp=1_700_000_000, **at_once))["results"])
done(client.add("Standups are at nine", user_id="team/omar", agent_id="planner", run_id="r1"))

# Searching and listing.
(hit,) = done(client.search("beekeeping", filters={"AND": [INES]}, top_k=1))["results"]
bees = hit["id"]
assert (hit["memory"], hit["metadata"]) == (BEES, {"hives": 2}) and 0 < hit["score"] <= 1
assert texts(client.get_all(filters=INES)) == [BEES, OBOE, PORTO]
page = done(client.get_all(filters=INES, page=2, page_size=2))
assert (texts(page), page["count"], page["next"]) == ([PORTO], 3, None)
if IS_V1:
    assert texts(client.search("home", **INES, filters={"hives": 2}, limit=5)) == [BEES]
    assert done(client.get_all(**INES, enable_graph=True))["relations"] == []
else:
    from mem0.client import types

    done(client.add("Typed", types.AddMemoryOptions(filters={"user_id": "typed"})))
    assert texts(client.search("typed", types.SearchMemoryOptions(filters={"user_id": "typed"}))) == ["Typed"]
    done(client.delete_all(types.DeleteAllMemoryOptions(filters={"user_id": "typed"})))
    assert texts(client.get_all(types.GetAllMemoryOptions(filters={"user_id": "typed"}))) == []
    assert done(client.update(bees, expiration_date="2099-01-01"))["expiration_date"] == "2099-01-01"
    assert done(client.update(bees, expiration_date=None))["expiration_date"] is None

# Changing.
assert done(client.update(porto, text="I live in Braga", metadata={"moved": True}))["memory"] == "I live in Braga"
assert [each["event"] for each in done(client.history(porto))] == ["ADD", "UPDATE"]
done(client.batch_update([{"memory_id": oboe, "text": "I play the horn"}]))
assert done(client.get(oboe))["memory"] == "I play the horn"
if IS_V1:  # It calls its own telemetry with an argument too many, after the request has succeeded.
    assert "capture_client_event" in raised(TypeError, lambda: client.feedback(bees, "positive", "Useful"))
else:
    assert done(client.feedback(bees, "positive", "Useful"))["feedback_reason"] == "Useful"
assert done(client.get(bees))["feedback"] == "POSITIVE"

# Exports and settings.
export = done(client.create_memory_export('{"type": "object"}', filters=INES))
assert len(done(client.get_memory_export(memory_export_id=export["id"]))["memories"]) == 3
assert len(done(client.get_memory_export(**INES))["memories"]) == 3
settings = {"custom_instructions": "Keep hobbies", "custom_categories": [{"farm": "Animals"}], "multilingual": True}
done(client.project.update(**settings))
assert done(client.project.get(fields=list(settings))) == settings
done(client.update_project(custom_instructions="Keep places"))
assert done(client.get_project())["custom_instructions"] == "Keep places"

# Errors.
refused(400, exceptions.ValidationError, lambda: client.delete_all())
refused(501, exceptions.MemoryError, lambda: client.get_webhooks("default"))
refused(501, exceptions.MemoryError, lambda: client.get_summary(INES))
refused(501, exceptions.MemoryError, client.project.get_members)

# Deleting.
done(client.delete(oboe))
refused(404, exceptions.MemoryNotFoundError, lambda: client.get(oboe))
done(client.delete_all(**INES, metadata={"moved": True}))
assert texts(client.get_all(filters=INES)) == [BEES]
done(client.batch_delete([{"memory_id": bees}]))
assert [each["name"] for each in done(client.users())["results"]] == ["team/omar", "planner", "r1"]
done(client.delete_users(user_id="team/omar"))
assert done(client.users())["count"] == 0
done(client.add(BEES, **INES, app_id="farm"))
done(client.reset())
assert done(client.users())["count"] == 0
print("complete")
