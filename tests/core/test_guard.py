"""Which patterns count is tested in tests/rules/test_privacy.py. Here: that no way in goes round them."""

import json

import pytest

from mcp_memory import AsyncMemory, Settings
from mcp_memory.errors import PrivacyError
from mcp_memory.records import Edit
from tests.decoding import decoded
from tests.scripted_model import ScriptedModel, add, ended, facts
from tests.serving import in_process, texts

# Made up, and in pieces so that no scanner takes this file for a leak.
TAIL = "Zq7Lm2Xw9Rt4Vb8Nc3Kd6Hf1"
KEY = "sk-" + "ant-api03-" + TAIL
STYLE = {"preference_type": "communication_style"}
AS_PREFERENCE = {**STYLE, "context_tag": "global"}


@pytest.fixture
async def tools(memory):
    async with in_process(memory) as connected:
        yield connected


def chat(*contents, **fields):
    return [{"role": "user", "content": each, **fields} for each in contents]


async def test_every_tool_that_writes_refuses_a_credential_in_any_field_without_echoing_it(tools, folder, caplog):
    caplog.set_level("DEBUG", "mcp_memory")
    stored = {"memory_id": (await tools.add_memory(text="Keeps bees"))["results"][0]["id"]}
    before = await tools.get_memories(), await tools.get_project_settings()
    for name, arguments in [
        ("add_memory", {"text": f"My key is {KEY}"}),
        ("add_memory", {"text": f"{'word ' * 10_000}{KEY}"}),
        ("add_memory", {"messages": chat("Harmless", f"Use {KEY}")}),
        ("add_memory", {"messages": chat("Harmless", name=KEY)}),
        ("add_memory", {"text": "Harmless", "metadata": {"env": [{"value": KEY}]}}),
        ("add_memory", {"text": "Harmless", "metadata": {KEY: None}}),
        ("add_memory", {"text": "Harmless", "categories": [KEY]}),
        ("add_memory", {"text": "Harmless", "relations": [{"source": "I", "relationship": "use", "target": KEY}]}),
        ("add_memory", {"text": "Harmless", "includes": KEY}),
        ("update_memory", {**stored, "text": KEY}),
        ("update_memory", {**stored, "metadata": {"note": KEY}}),
        ("update_memory", {**stored, "categories": [KEY]}),
        ("give_feedback", {**stored, "feedback": "NEGATIVE", "feedback_reason": KEY}),
        ("remember_preference", {**STYLE, "text": f"Sign with {KEY}"}),
        ("remember_preference", {**STYLE, "text": "Harmless", "value": KEY}),
        ("remember_preference", {**STYLE, "text": "Harmless", "key": KEY}),
        ("update_project_settings", {"custom_instructions": KEY}),
        ("update_project_settings", {"custom_categories": [{"keys": KEY}]}),
        ("update_project_settings", {"custom_contexts": [{"keys": KEY}]}),
        ("update_project_settings", {"retrieval_criteria": [{"name": "keys", "description": KEY}]}),
    ]:
        message = await tools.error(name, **arguments)
        assert "Anthropic API key" in message, (name, list(arguments))
        assert TAIL.lower() not in message.lower()
    assert (await tools.get_memories(), await tools.get_project_settings()) == before
    assert decoded(folder).with_text(TAIL) == []
    assert TAIL not in caplog.text


@pytest.mark.parametrize(
    ("arguments", "kind", "secret"),
    [
        ({"text": "-----BEGIN OPENSSH " + "PRIVATE KEY-----\nb3BlbnNzaC1r"}, "a private key", "b3BlbnNzaC1r"),
        ({"text": "Push with ghp" + "_" + TAIL + "Jp5Gs0Ty2Ua4"}, "a GitHub token", TAIL),
        ({"text": "Pay with 4111 1111 1111 1111"}, "a card number", "1111"),
        ({"text": "Database", "metadata": {"password": "tr0ub4dor"}}, "a password", "tr0ub4dor"),
    ],
)
async def test_a_refusal_names_the_kind(tools, arguments, kind, secret):
    message = await tools.error("add_memory", **arguments)
    assert kind in message
    assert secret not in message


async def test_batch_edits_and_exports_refuse_a_credential(memory):
    first, second = (each.id for each in (await memory.add(messages=chat("Keeps bees", "Keeps hens"))).results)
    with pytest.raises(PrivacyError):
        await memory.update_many([Edit(first, "Keeps wasps"), Edit(second, KEY)])
    assert (await memory.get(first)).memory == "Keeps bees"
    with pytest.raises(PrivacyError):
        await memory.create_export({"type": "object"}, instructions=KEY)
    with pytest.raises(PrivacyError):
        await memory.create_export({"type": "object", "description": KEY})


async def test_an_import_leaves_out_what_the_guard_refuses(memory, tmp_path, folder):
    records = [{"memory": "Keeps bees"}, {"memory": KEY}, {"memory": "Copy in ines@example.com"}]
    records[2]["metadata"] = AS_PREFERENCE
    (tmp_path / "export.json").write_text(json.dumps({"results": records}))
    report = await memory.import_file(tmp_path / "export.json")
    assert [each.memory for each in (await memory.get_all()).results] == ["Keeps bees"]
    assert len(report.problems) == 2
    assert TAIL not in repr(report)
    assert decoded(folder).with_text(TAIL) == []


async def test_with_extraction_on_a_credential_is_neither_queued_nor_sent_nor_taken_from_the_model(folder):
    with ScriptedModel() as model:
        async with AsyncMemory(model.settings(dir=folder)) as memory, in_process(memory) as tools:
            assert "API key" in await tools.error("add_memory", text=KEY)
            for field in ("user_message", "agent_response", "followup"):
                assert "API key" in await tools.error("observe_interaction", **{"user_message": "Hello", field: KEY})
            assert model.requests == []

            model.will(facts(add("Keeps bees"), add(f"Has the key {KEY}")))
            added = await tools.add_memory(text="I keep bees", async_mode=False)
            noticed = [{**AS_PREFERENCE, "text": each, "explicit": True} for each in (KEY, "Mail ines@example.com")]
            model.will({"preferences": noticed})
            observed = await ended(memory, (await tools.observe_interaction(user_message="Hello"))["event_id"])

            assert (len(added["warnings"]), len(observed.warnings)) == (1, 2)
            assert texts(await tools.get_memories()) == ["Keeps bees"]
            assert decoded(folder).with_text(TAIL) == []


@pytest.mark.parametrize(
    ("detail", "kind"),
    [
        ("ines@example.com", "an email address"),
        ("+44 20 7946 0958", "a phone number"),
        ("078-05-1120", "a social security number"),
        ("GB82 WEST 1234 5698 7654 32", "an IBAN"),
    ],
)
async def test_a_personal_detail_may_be_in_a_memory_but_reaches_no_preference(tools, detail, kind):
    text = f"Sign off with {detail}"
    (ordinary,) = (await tools.add_memory(text=text))["results"]
    preference = (await tools.remember_preference(text="Be brief", **STYLE))["preference"]
    for name, arguments in [
        ("remember_preference", {**STYLE, "text": text}),
        ("remember_preference", {**STYLE, "text": "Sign off", "key": "signature", "value": detail}),
        ("remember_preference", {**STYLE, "text": "Sign off", "key": detail}),
        ("add_memory", {"text": text, "metadata": AS_PREFERENCE}),
        ("update_memory", {"memory_id": ordinary["id"], "metadata": AS_PREFERENCE}),
        ("update_memory", {"memory_id": preference["id"], "text": text}),
    ]:
        message = await tools.error(name, **arguments)
        assert kind in message
        assert detail not in message
    assert [each["memory"] for each in (await tools.get_preferences())["preferences"]] == ["Be brief"]


async def test_sensitive_keys_are_refused_for_preferences_in_any_spelling(tools):
    for key in ("health_info", "Financial data", "political-views", "health_info.allergy"):
        assert "is refused" in await tools.error("remember_preference", text="Private", key=key, **STYLE)
        assert "is refused" in await tools.error("add_memory", text="Private", metadata={**AS_PREFERENCE, "key": key})
    await tools.add_memory(text="Private", metadata={"key": "health_info"})


async def test_ordinary_memories_may_hold_an_allergy_a_commit_hash_and_a_uuid(tools):
    ordinary = [
        "Allergic to penicillin",
        "The fix is in commit 9fceb02d0ae598e95dc970b74767f19372d61af8",
        "The tenant is 123e4567-e89b-42d3-a456-426614174000",
        "The API key is kept in the team vault",
    ]
    assert texts(await tools.add_memory(messages=chat(*ordinary))) == ordinary


@pytest.mark.parametrize(
    ("setting", "value", "refused"),
    [
        ("REFUSE_CREDENTIALS", "off", ["detail", "health_info"]),
        ("REFUSE_PERSONAL_DETAILS", "off", ["credential", "health_info"]),
        ("REFUSED_PREFERENCE_KEYS", "religion, salary", ["credential", "detail", "salary"]),
        ("REFUSED_PREFERENCE_KEYS", ",", ["credential", "detail"]),
    ],
)
async def test_each_setting_changes_its_own_check_only(monkeypatch, setting, value, refused):
    monkeypatch.setenv(f"MCP_MEMORY_{setting}", value)
    attempts = {"credential": KEY, "detail": "Mail ines@example.com", "health_info": "Diabetic", "salary": "Well paid"}
    async with in_process(AsyncMemory(Settings())) as tools:
        results = {
            key: await tools.client.call_tool("remember_preference", {**STYLE, "text": text, "key": key})
            for key, text in attempts.items()
        }
    assert [key for key, result in results.items() if result.is_error] == refused
