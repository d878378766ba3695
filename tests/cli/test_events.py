import pytest

from tests.cli.shell import json_of, run, texts
from tests.scripted_model import ScriptedModel, add, facts, status


@pytest.fixture
def model():
    with ScriptedModel() as scripted:
        yield scripted


@pytest.fixture
def failed(model):
    model.will(status(401))
    error = run("add", "I moved to Porto", "--user-id", "ines", status=1, **model.env).stderr
    [event] = json_of("events", "--status", "failed")["results"]
    assert event["event_id"] in error
    return event["event_id"]


def test_with_extraction_on_add_waits_for_the_facts(model):
    model.will(facts(add("Lives in Porto")), facts())
    assert texts("add", "Guess what, I moved to Porto", **model.env) == ["Lives in Porto"]
    assert "--no-infer" in run("add", "Hello", **model.env).stderr
    assert texts("add", "Hello", "--no-infer", **model.env) == ["Hello"]
    assert len(model.requests) == 2


def test_a_failed_job_is_listed_and_retried_until_it_succeeds(model, failed):
    listed = run("events")
    assert listed.stdout.startswith(failed)
    assert "events retry ID" in listed.stderr
    model.will(status(401))
    assert "FAILED" in run("events", "retry", failed, status=1, **model.env).stdout
    assert texts("events", "retry", failed, **model.env) == ["I moved to Porto"]
    assert "I moved to Porto" in run("events", "show", failed).stdout
    assert "Only a FAILED job" in run("events", "retry", failed, status=1).stderr


def test_a_retry_with_extraction_off_waits_for_a_server_and_sends_nothing(model, failed):
    assert "waits for a server" in run("events", "retry", failed).stderr
    assert json_of("events", "show", failed)["status"] == "PENDING"
    assert len(model.requests) == 1
