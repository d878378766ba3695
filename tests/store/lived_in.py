"""A small store with every kind of file, whose newest commit is a delete."""

from mcp_memory import AsyncMemory, Settings

COMPACTED = ["Keeps bees", "Rows on Sundays", "Is allergic to wasps"]
RECENT = ["Lives in Tartu", "Drives a van"]
DELETED = ["Smuggles marmalade", "Owes Tomo money"]
KEPT = {*COMPACTED, *RECENT}


async def live_in(memory):
    first = await memory.add(messages=[{"content": text} for text in (*COMPACTED, DELETED[0])])
    await memory.record_event("ADD")
    await memory.aclose()
    await memory.update_project_settings(custom_instructions="Keep hobbies")
    await memory.create_key("laptop")
    await memory.set_retention("tomo", "paused")
    await memory.add(RECENT[0])
    second = await memory.add(messages=[{"content": text} for text in (RECENT[1], DELETED[1])])
    await memory.record_event("ADD")
    await memory.delete_many([first.results[-1].id, second.results[-1].id])


def opened(folder, **settings):
    return AsyncMemory(Settings(dir=folder, **settings))


async def listed(memory):
    return {each.memory for each in (await memory.get_all(page_size=None)).results}


async def everything_in(memory):
    await memory.verify()
    return {
        "memories": await listed(memory),
        "events": (await memory.list_events(everyone=True)).count,
        "instructions": (await memory.get_project_settings()).custom_instructions,
        "keys": [each.name for each in await memory.list_keys()],
        "retention": await memory.get_retention("tomo"),
    }


WHOLE = {"memories": KEPT, "events": 2, "instructions": "Keep hobbies", "keys": ["laptop"], "retention": "paused"}
