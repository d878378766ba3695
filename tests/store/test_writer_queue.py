import threading
from dataclasses import replace

import anyio
import lance
import pytest
from filelock import FileLock

from mcp_memory import McpMemoryError
from mcp_memory.errors import NotFoundError, RetentionError, StorageError
from mcp_memory.rules import scopes
from tests.store.lived_in import listed, opened


async def while_they_wait(memory, folder, calls):
    """Holds the lock until every call is in line. Gives each one's result or error."""
    outcomes = {}

    async def run(at, call):
        try:
            outcomes[at] = await call
        except McpMemoryError as error:
            outcomes[at] = error

    async with anyio.create_task_group() as tasks:
        with FileLock(folder / "write.lock"), anyio.fail_after(60):
            for at, call in enumerate(calls):
                tasks.start_soon(run, at, call)
            while len(memory._runtime.store._writers._line) < len(calls):
                await anyio.sleep(0.01)
    return [outcomes[at] for at in range(len(calls))]


async def test_writes_that_wait_together_share_a_commit_and_fail_alone(folder):
    memory = opened(folder)
    bees = (await memory.add("Keeps bees")).results[0].id
    await memory.set_retention("tomo", "paused")
    before = lance.dataset(folder / "memories.lance").version
    calls = [
        *(memory.add(text) for text in ("Sails", "Sails", "Rows")),
        memory.add("Knits", user_id="tomo"),
        memory.add("Runs", supersedes=["no-such-id"]),
        memory.update(bees, metadata={"hives": 2}),
        memory.give_feedback(bees, "POSITIVE"),
    ]
    one, other, _, paused, unknown, *_ = await while_they_wait(memory, folder, calls)
    assert lance.dataset(folder / "memories.lance").version == before + 1
    assert {one.results[0].event, other.results[0].event} == {"ADD", "NOOP"}
    assert (type(paused), type(unknown)) == (RetentionError, NotFoundError)
    assert await listed(opened(folder)) == await listed(memory) == {"Keeps bees", "Sails", "Rows"}
    edited = await memory.get(bees)
    assert (edited.metadata, edited.feedback) == ({"hives": 2}, "POSITIVE")


async def test_a_row_that_breaks_the_shared_commit_fails_only_its_own_call(folder):
    memory = opened(folder)
    store = memory._runtime.store
    (row,) = store.memories.get([(await memory.add("Keeps bees")).results[0].id]).values()
    misfit = replace(row, memory=replace(row.memory, id="misfit"), vectors=row.vectors[:, :8], position=None)
    broken = memory._runtime.write(lambda: store.together(lambda batch: batch.put([misfit])))
    *_, error = await while_they_wait(memory, folder, [memory.add("Sails"), memory.add("Rows"), broken])
    assert isinstance(error, StorageError)
    assert await listed(opened(folder)) == {"Keeps bees", "Sails", "Rows"}


async def test_all_who_wait_for_a_stopped_writer_are_refused_at_one_deadline(folder):
    memory = opened(folder, lock_timeout_seconds=1)
    await memory.add("Keeps bees")
    refusals = []

    async def refused(call):
        with pytest.raises(StorageError, match="over 1 seconds"):
            await call
        refusals.append(call)

    # In turn, they would take a hundred seconds.
    with FileLock(folder / "write.lock"), anyio.fail_after(50):
        async with anyio.create_task_group() as tasks:
            for _ in range(90):
                tasks.start_soon(refused, memory.set_retention("tomo", "paused"))
            for number in range(10):
                tasks.start_soon(refused, memory.add(f"Note {number}"))
    assert len(refusals) == 100
    assert (await memory.add("Sails")).results[0].event == "ADD"


async def test_one_users_calls_that_never_end_hold_up_no_other_user(folder):
    memory = opened(folder)
    for user in ("ines", "tomo"):
        await memory.add("Keeps bees", user_id=user)
    busy, ended = threading.Event(), threading.Event()

    def endless_filter():
        with memory._runtime.index.matching(scopes.of_user("ines", memory.access)) as matches:
            next(matches)
            busy.set()
            ended.wait()

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(anyio.to_thread.run_sync, endless_filter)
        await anyio.to_thread.run_sync(busy.wait)
        for _ in range(150):
            tasks.start_soon(lambda: memory.get_all(user_id="ines"))
        tasks.start_soon(lambda: memory.add("Sails", user_id="ines"))
        tasks.start_soon(lambda: memory.delete_all(user_id="ines", filters={"keywords": "nothing"}))
        await anyio.sleep(0.1)
        try:
            with anyio.fail_after(60):
                await memory.add("Rows", user_id="tomo")
                assert (await memory.get_all(user_id="tomo")).count == 2
                assert await memory.authenticate(None) is None
        finally:
            ended.set()
