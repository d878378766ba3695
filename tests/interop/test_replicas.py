"""Replicas that share a bucket on a real SeaweedFS."""

import json
import os
import re
import signal
import socket
import subprocess
import threading
import uuid
from collections import Counter
from contextlib import asynccontextmanager, contextmanager
from datetime import datetime, timedelta
from itertools import count

import anyio
import httpx2
import pytest
from obstore.store import S3Store

from mcp_memory import AsyncMemory, Settings
from mcp_memory.errors import AuthenticationError, ConfigurationError, RetentionError, StorageError
from tests.decoding import decoded
from tests.interop.relay import relay_to
from tests.interop.seaweed import BUCKET, seaweed
from tests.scripted_model import ScriptedModel, ended
from tests.serving import PROGRAM, http_process, listening, over_http, texts
from tests.signing_in import PUBLIC_URL, in_memory

LEASE_SECONDS = 0.6
pytestmark = pytest.mark.filterwarnings("ignore:optimize")  # pytest takes the product's own filter away.
needs_signals = pytest.mark.skipif(not hasattr(signal, "SIGSTOP"), reason="stops a process")


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    with seaweed(tmp_path_factory.mktemp("weed")):
        yield os.environ["AWS_ENDPOINT_URL"]


def new_uri():
    return f"s3://{BUCKET}/{uuid.uuid4().hex}"


@pytest.fixture
def uri(store):
    return new_uri()


@pytest.fixture
def relay(store, monkeypatch):
    """Replicas that are opened after this go through it."""
    with relay_to(store) as between:
        monkeypatch.setenv("AWS_ENDPOINT_URL", between.url)
        yield between


def replica(uri, **settings):
    return AsyncMemory(Settings(uri=uri, **settings))


async def held(memory, user_id):
    pages = [await memory.get_all(user_id=user_id, page_size=200)]
    while pages[-1].next_page:
        pages.append(await memory.get_all(user_id=user_id, page_size=200, page=pages[-1].next_page))
    return sorted(each.memory for page in pages for each in page.results)


async def added(memory, text, user_id):
    return (await memory.add(text, user_id=user_id)).results[0].id


def remains(uri, folder):
    objects = S3Store.from_url(uri)
    for each in objects.list().collect():
        (folder / each["path"]).parent.mkdir(parents=True, exist_ok=True)
        (folder / each["path"]).write_bytes(bytes(objects.get(each["path"]).bytes()))
    return decoded(folder)


# Writing at once


async def call_tool(http, url, name, **arguments):
    """One bare request, since the MCP client's session ends with the server that is killed."""
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": name, "arguments": arguments}}
    return (await http.post(f"{url}/mcp", json=call, headers={"Accept": "application/json"})).json()["result"]


async def test_no_acknowledged_write_is_lost_or_doubled_when_a_replica_is_killed(store, uri, folder):
    settings = {"MCP_MEMORY_URI": uri, "MCP_MEMORY_LEASE_SECONDS": "3"}
    acknowledged, by_replica, repeated = {}, Counter(), []

    async def write(client, http, urls):
        url = urls[client % 2]
        for number in range(12):
            # Every other text is sent by all eight, and must still be stored once.
            text = f"Note {number}" if number % 2 else f"Note {number} of client {client}"
            try:
                result = await call_tool(http, url, "add_memory", text=text, user_id="ines")
            except httpx2.TransportError:
                repeated.append(text)
                result = await call_tool(http, url := urls[1], "add_memory", text=text, user_id="ines")
            assert not result.get("isError"), result
            memory_id = result["structuredContent"]["results"][0]["id"]
            assert acknowledged.setdefault(text, memory_id) == memory_id
            by_replica[url] += 1

    with (
        relay_to(store) as relay,
        http_process(**settings, AWS_ENDPOINT_URL=relay.url) as (doomed, first),
        http_process(**settings) as (_, second),
    ):
        async with over_http(first) as one, over_http(second) as other:
            for writer, reader, text in [(one, other, "I keep bees"), (other, one, "I keep hens")]:
                await reader.search_memories(query=text, user_id="ravi")
                await writer.add_memory(text=text, user_id="ravi")
                assert text in texts(await reader.search_memories(query=text, user_id="ravi"))
        commits = count(1)
        relay.before = lambda request: re.match(r"PUT .*\.manifest", request) and next(commits) == 8 and doomed.kill()
        async with httpx2.AsyncClient(timeout=60, trust_env=False) as http, anyio.create_task_group() as tasks:
            for client in range(8):
                tasks.start_soon(write, client, http, [first, second])
        async with over_http(second) as survivor:
            listed = (await survivor.get_memories(user_id="ines", page_size=200))["results"]

    assert len(repeated) == 4 and by_replica[first] >= 7
    assert len(acknowledged) == 8 * 6 + 6
    assert sorted((each["memory"], each["id"]) for each in listed) == sorted(acknowledged.items())
    assert await held(replica(uri), "ines") == sorted(acknowledged)
    assert not folder.exists()


async def test_a_busy_replica_lets_those_who_wait_go_first(uri, relay):
    busy, objects = replica(uri), S3Store.from_url(uri)
    reached, resume = threading.Event(), threading.Event()
    relay.before = lambda request: re.match("PUT .*/keys.json", request) and (reached.set(), resume.wait(30))

    async def make_keys(memory, *names):
        for name in names:
            await memory.create_key(name)

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(make_keys, busy, "busy", "busy", "busy")
        await anyio.to_thread.run_sync(reached.wait, 30)
        for _ in range(2):
            tasks.start_soon(make_keys, replica(uri), "waiter")
        with anyio.fail_after(30):
            while len(await objects.list("waiting").collect_async()) < 2:
                await anyio.sleep(0.05)
        resume.set()

    assert [each.name for each in await busy.list_keys()] == ["busy", "waiter", "waiter", "busy", "busy"]


async def test_a_waiter_that_died_loses_its_place(uri):
    memory, objects = replica(uri), S3Store.from_url(uri)
    objects.put("waiting/000000000000000-dead", b"")

    await memory.create_key("promises the lease to the dead")
    await memory.create_key("takes it back")

    assert [each["path"] for each in objects.list("waiting").collect() if "dead" in each["path"]] == []


async def test_replicas_that_race_for_the_lease_lose_no_change_to_a_document(uri):
    async def make_keys(memory):
        for _ in range(6):
            await memory.create_key("laptop")

    async with anyio.create_task_group() as tasks:
        for _ in range(4):
            tasks.start_soon(make_keys, replica(uri))

    assert len(await replica(uri).list_keys()) == 24


async def test_a_slow_writer_keeps_its_lease_and_a_waiter_gives_up_with_advice(uri, relay):
    slow, impatient = replica(uri, lease_seconds=1), replica(uri, lock_timeout_seconds=2.5)
    await slow.add("I keep bees", user_id="ines")
    reached, resume = threading.Event(), threading.Event()
    relay.before = lambda request: re.match("PUT .*/data/", request) and (reached.set(), resume.wait(30))

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(added, slow, "I keep hens", "ines")
        await anyio.to_thread.run_sync(reached.wait, 30)
        assert await held(impatient, "ines") == ["I keep bees"]
        with pytest.raises(StorageError, match=r"Other replicas have been writing .* Nothing was changed"):
            await impatient.set_retention("ines", "paused")
        resume.set()

    await slow.add("I keep goats", user_id="ines")  # The place in line that was given up does not block it.
    assert await held(impatient, "ines") == ["I keep bees", "I keep goats", "I keep hens"]


@pytest.mark.parametrize("step", ["lease.json", "project.json", r"\.manifest"])
async def test_a_put_whose_reply_is_lost_takes_effect_once(uri, relay, step):
    memory, last, turns = replica(uri), threading.local(), count()
    memory_id = await added(memory, "I keep bees", "ines")
    relay.before = lambda request: setattr(last, "request", request)

    def lose_every_other(status, content):
        is_lost = status == 200 and re.match(f"PUT .*{step}", last.request) and next(turns) % 2 == 0
        return (500, b"") if is_lost else (status, content)

    relay.reply = lose_every_other
    for text in ("I keep hens", "I keep goats"):
        await memory.add(text, user_id="ines")
        await memory.update(memory_id, text=f"{text} no more")
        await memory.update_project_settings(custom_instructions=text)

    assert next(turns) > 1
    for reader in (memory, replica(uri)):
        assert await held(reader, "ines") == ["I keep goats", "I keep goats no more", "I keep hens"]


# A holder that stalls


class Stalling:
    """A replica in a process of its own, and a successor in this one."""

    def __init__(self, uri, process, url, relay):
        self.uri, self._process, self._url, self._relay = uri, process, url, relay
        self.successor = replica(uri)

    async def call(self, tool, **arguments):
        async with httpx2.AsyncClient(timeout=60, trust_env=False) as http:
            return await call_tool(http, self._url, tool, **arguments)

    @asynccontextmanager
    async def stopped_at(self, pattern, tool, **arguments):
        """Stops the process as it sends that request, which reaches the store only after the block."""
        reached, resume = threading.Event(), threading.Event()

        def stop(request):
            if re.match(pattern, request) and not reached.is_set():
                self._process.send_signal(signal.SIGSTOP)
                reached.set()
                resume.wait(60)

        async def call():
            result = await self.call(tool, **arguments)
            assert result.get("isError") and "another took over" in result["content"][0]["text"], result

        self._relay.before = stop
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(call)
            try:
                assert await anyio.to_thread.run_sync(reached.wait, 30), "the request was never sent"
                yield
            finally:
                resume.set()
                self._process.send_signal(signal.SIGCONT)

    async def sees(self, user_id):
        """What the woken replica lists, which must be what a new one does."""
        listed = sorted(texts((await self.call("get_memories", user_id=user_id))["structuredContent"]))
        assert listed == await held(replica(self.uri), user_id)
        return listed


@contextmanager
def stalling_on(store):
    uri = new_uri()
    settings = {"MCP_MEMORY_LEASE_SECONDS": str(LEASE_SECONDS), "MCP_MEMORY_PURGE_SECONDS": "3600"}
    with relay_to(store) as relay, http_process(MCP_MEMORY_URI=uri, AWS_ENDPOINT_URL=relay.url, **settings) as served:
        yield Stalling(uri, *served, relay)


@pytest.fixture(scope="module")
def stalling(store):
    with stalling_on(store) as pair:
        yield pair


@pytest.fixture
def user():
    return uuid.uuid4().hex


STEPS_OF_A_COMMIT = {"data": "PUT .*/data/", "transaction": r"PUT .*\.txn", "manifest": r"PUT .*\.manifest"}


@needs_signals
@pytest.mark.parametrize("compacts", [False, True])
@pytest.mark.parametrize("step", STEPS_OF_A_COMMIT)
async def test_a_stalled_add_does_not_outlive_its_successors_opt_out_or_double_its_add(stalling, user, step, compacts):
    await stalling.successor.add("I keep bees", user_id=user)
    async with stalling.stopped_at(STEPS_OF_A_COMMIT[step], "add_memory", text="I keep hens", user_id=user):
        if compacts:
            await stalling.successor.set_retention(user, "none")
        else:
            await stalling.successor.add("I keep hens", user_id=user)

    assert await stalling.sees(user) == ([] if compacts else ["I keep bees", "I keep hens"])


@needs_signals
@pytest.mark.parametrize("change", [{"tool": "update_memory", "text": "I keep wasps"}, {"tool": "delete_memory"}])
async def test_a_stalled_change_does_not_undo_its_successors(stalling, user, change):
    memory_id = await added(stalling.successor, "I keep bees", user)
    async with stalling.stopped_at(STEPS_OF_A_COMMIT["manifest"], memory_id=memory_id, **change):
        await stalling.successor.update(memory_id, text="I keep hens")

    assert await stalling.sees(user) == ["I keep hens"]


@needs_signals
async def test_a_stalled_commit_cannot_land_during_a_successors_turn_that_commits_nothing(stalling, user):
    await stalling.successor.add("I keep bees", user_id=user)
    async with stalling.stopped_at(STEPS_OF_A_COMMIT["manifest"], "add_memory", text="I keep hens", user_id=user):
        await stalling.successor.set_retention(user, "paused")

    assert await stalling.sees(user) == ["I keep bees"]


@needs_signals
@pytest.mark.parametrize(("before", "late"), [("default", "paused"), ("paused", "default")])
async def test_a_stalled_write_or_removal_of_a_document_does_not_undo_an_opt_out(stalling, user, before, late):
    await stalling.successor.set_retention(user, before)
    async with stalling.stopped_at("PUT .*/users/", "set_retention", user_id=user, data_retention=late):
        await stalling.successor.set_retention(user, "none")

    assert await stalling.successor.get_retention(user) == "none"


@needs_signals
async def test_a_stalled_intent_to_erase_does_not_reach_what_its_successor_added(stalling, user):
    async with stalling.stopped_at("PUT .*/intent.json", "delete_entities", user_id=user):
        await stalling.successor.add("I keep bees", user_id=user)

    assert not (await stalling.call("add_memory", text="I keep hens", user_id=user)).get("isError")
    assert await stalling.sees(user) == ["I keep bees", "I keep hens"]


@needs_signals
@pytest.mark.parametrize(
    "step", ["PUT .*/data/", "GET .*prefix=.*/_refs/tags/", "GET .*prefix=.*/data/", "POST .*delete"]
)
async def test_a_stalled_compaction_removes_nothing_of_its_successors(stalling, user, step):
    await stalling.successor.add(messages=[{"role": "user", "content": "I keep ants"}], user_id="erased")
    await stalling.successor.add("I keep bees", user_id=user)
    async with stalling.stopped_at(step, "delete_entities", user_id="erased"):
        await stalling.successor.add("I keep hens", user_id=user)
        await stalling.successor.add("I keep goats", user_id=user)

    assert await stalling.sees(user) == ["I keep bees", "I keep goats", "I keep hens"]
    assert await stalling.sees("erased") == []


@needs_signals
async def test_a_stalled_creation_does_not_empty_the_table_that_its_successor_made(store):
    with stalling_on(store) as stalling:
        async with stalling.stopped_at(STEPS_OF_A_COMMIT["manifest"], "add_memory", text="I keep hens", user_id="ines"):
            await stalling.successor.add("I keep bees", user_id="ines")
            await stalling.successor.aclose()

        assert await stalling.sees("ines") == ["I keep bees"]


# One replica's change, as the others see it


def an_hour_ahead(status, content):
    def later(found):
        moment = datetime.fromisoformat(found[0].decode()) + timedelta(hours=1)
        return moment.isoformat().replace("+00:00", "Z").encode()

    return status, re.sub(rb"(?<=<LastModified>)[^<]+", later, content)


@pytest.mark.parametrize("store_clock_is_ahead", [False, True])
async def test_erasure_leaves_no_text_in_any_object(uri, relay, tmp_path, store_clock_is_ahead):
    if store_clock_is_ahead:
        relay.reply = an_hour_ahead
    one, other = replica(uri), replica(uri)
    await one.add("Ravi plays the oboe", user_id="ravi")
    await other.update(await added(one, "Ines hides quinces", "ines"), text="Ines hides medlars")
    await one.remember_preference("Ines likes haiku", preference_type="output_format", user_id="ines")
    await one.get_preferences(user_id="ines")
    objects = S3Store.from_url(uri)
    for each in objects.list("memories.lance/data").collect():  # As a killed writer leaves them: in no version.
        objects.put(each["path"].replace("data/", "data/orphan"), objects.get(each["path"]).bytes())
    secrets = ["quinces", "medlars", "haiku", '"ines"']
    before = remains(uri, tmp_path / "before")
    assert all(before.with_text(each) for each in secrets[:3]) and len(await other.list_injections("ines")) == 1

    assert await other.delete_entities(user_id="ines") == 2

    after = remains(uri, tmp_path / "after")
    assert {each: after.with_text(each) for each in secrets} == {each: [] for each in secrets}
    assert after.with_text("oboe") and not await one.list_injections("ines")
    assert (await held(one, "ines"), await held(one, "ravi")) == ([], ["Ravi plays the oboe"])


async def test_an_opt_out_holds_on_the_other_replica_at_once(uri):
    one, other = replica(uri), replica(uri)
    await other.add("I keep bees", user_id="ines")

    await one.set_retention("ines", "none")
    with pytest.raises(RetentionError):
        await other.add("I keep hens", user_id="ines")
    assert await held(other, "ines") == []

    await one.set_retention("ines", "default")
    await other.add("I keep goats", user_id="ines")
    assert await held(one, "ines") == ["I keep goats"]


async def test_a_revoked_key_fails_on_the_other_replica_at_once(uri):
    one, other = replica(uri), replica(uri)
    key, secret = await one.create_key("laptop")
    assert await other.authenticate(secret) == key

    await one.revoke_key(key.id)

    with pytest.raises(AuthenticationError, match="revoked"):
        await other.authenticate(secret)


async def test_a_connector_signs_in_on_one_replica_and_refreshes_and_is_revoked_on_the_other(uri):
    one, other = (replica(uri, public_url=PUBLIC_URL) for _ in range(2))
    app = in_memory(one)
    first = await app.sign_in((await one.create_key("phone"))[1])
    app.http = in_memory(other).http
    second = (await app.refresh(first)).json()
    assert (await app.use(second)).status_code == 200

    await one.revoke_grant((await one.list_grants())[0].id)

    assert (await app.use(second)).status_code == 401


async def test_each_job_runs_once_whichever_replica_takes_it(uri):
    with ScriptedModel() as model:
        async with AsyncMemory(model.settings(uri=uri)) as one, AsyncMemory(model.settings(uri=uri)) as other:
            queued = [await each.add(f"I keep {n} hives", user_id=f"u{n}") for n, each in enumerate([one, other] * 2)]
            events = [await ended(other, each.event_id) for each in queued]

            assert [each.status for each in events] == ["SUCCEEDED"] * 4
            assert [len(await held(one, f"u{n}")) for n in range(4)] == [1] * 4
        assert len(model.requests) == 4


async def test_a_backup_moves_from_a_folder_to_a_bucket_and_back(uri, memory, tmp_path):
    async def copy(source, target):
        lines = [line async for line in source.export()]
        (tmp_path / "backup.jsonl").write_text("".join(lines), encoding="utf-8")
        await target.import_file(tmp_path / "backup.jsonl")
        return [json.loads(line) for line in lines[1:]]

    await memory.update(await added(memory, "I keep bees", "ines"), text="I keep hens")
    await memory.set_retention("ravi", "none")
    await memory.update_project_settings(custom_instructions="Keep only hobbies")
    on_bucket, back = replica(uri), AsyncMemory(Settings(dir=tmp_path / "back"))
    await on_bucket.set_retention("mona", "paused")
    await on_bucket.set_retention("mona", "default")  # This leaves a blank object, which is nobody.

    original = await copy(memory, on_bucket)

    assert await copy(replica(uri), back) == original
    assert await held(back, "ines") == ["I keep hens"]
    assert await back.get_retention("ravi") == "none"
    assert (await back.get_project_settings()).custom_instructions == "Keep only hobbies"


async def test_a_search_of_a_loaded_user_takes_three_requests_and_at_times_a_look_at_the_format(uri, relay):
    memory = replica(uri)
    await memory.add("I keep bees", user_id="ines")
    await memory.search("honey", user_id="ines")
    async with listening(memory) as url, httpx2.AsyncClient(trust_env=False) as http:
        counts = []
        for _ in range(5):
            relay.requests.clear()
            found = await call_tool(http, url, "search_memories", query="bees", user_id="ines")
            counts.append(len(relay.requests))

    assert texts(found["structuredContent"]) == ["I keep bees"]
    assert min(counts) == 3 and max(counts) <= 5


# A wrong set-up


def refusal_to_serve(uri, **variables):
    command = [*PROGRAM, "serve", "--http", "--port", "0"]
    environment = os.environ | {"MCP_MEMORY_URI": uri} | variables
    ended = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=60)
    assert ended.returncode and "Traceback" not in ended.stderr and "listening" not in ended.stdout
    return ended.stderr


def test_a_server_with_a_wrong_key_does_not_start_and_does_not_print_the_key(uri):
    said = refusal_to_serve(uri, AWS_SECRET_ACCESS_KEY="not-the-secret")

    assert "refused access" in said and "AWS_SECRET_ACCESS_KEY" in said and "not-the-secret" not in said


async def test_a_missing_bucket_is_named_and_not_created(store):
    for _ in range(2):
        with pytest.raises(ConfigurationError, match="bucket of s3://no-such-bucket/team does not exist"):
            await replica("s3://no-such-bucket/team").add("I keep bees")


async def test_an_endpoint_that_does_not_answer_is_named(uri, monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))  # Ours, but not listening.
        monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint := f"http://127.0.0.1:{closed.getsockname()[1]}")
        with pytest.raises(StorageError, match=f"Cannot reach {uri} at {endpoint}"):
            await replica(uri).check()


@pytest.mark.parametrize("instead", [200, 501])
async def test_a_store_without_conditional_puts_is_refused_before_anything_is_stored(uri, relay, instead):
    relay.reply = lambda status, content: (instead, b"") if status == 412 else (status, content)

    with pytest.raises(ConfigurationError, match="does not honour conditional puts"):
        await replica(uri).add("I keep bees")

    assert [each["path"] for each in S3Store.from_url(uri).list().collect()] == ["probe"]


async def test_a_store_that_fails_a_condition_that_holds_is_refused(uri, relay):
    relay.fails_condition = lambda request: request.startswith("PUT")

    with pytest.raises(ConfigurationError, match="does not honour conditional puts"):
        await replica(uri).check()


async def test_a_holder_whose_renewals_are_all_refused_gives_up_and_recovers(uri, relay):
    memory = replica(uri, lease_seconds=1)
    relay.fails_condition = lambda request: re.match("PUT .*/lease.json", request)
    with pytest.raises(StorageError, match="keeps refusing"):
        await memory.create_key("refused")

    relay.fails_condition = lambda request: False
    await memory.create_key("laptop")

    assert [each.name for each in await memory.list_keys()] == ["laptop"]


@pytest.mark.parametrize(
    ("name", "value", "advice"),
    [
        ("AWS_SECRET_ACCESS_KEY", "", "needs keys. Set AWS_SECRET_ACCESS_KEY"),
        ("AWS_ALLOW_HTTP", "", "set AWS_ALLOW_HTTP=true"),
        ("AWS_ENDPOINT_URL", "127.0.0.1", "is not a URL"),
    ],
)
def test_a_wrong_variable_is_refused_before_any_request(uri, relay, monkeypatch, name, value, advice):
    monkeypatch.setenv(name, value)

    with pytest.raises(ConfigurationError, match=advice):
        replica(uri)

    assert relay.requests == []


@pytest.mark.parametrize("wrong", ["memories/team", "s3://", "s3://memories//team", "s3://memories/team#1"])
def test_a_uri_that_names_no_plain_prefix_is_refused(wrong):
    with pytest.raises(ConfigurationError, match=r"MCP_MEMORY_URI.*s3://bucket/prefix"):
        Settings(uri=wrong)
