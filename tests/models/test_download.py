import os
import subprocess
import sys

import pytest

from mcp_memory import Settings
from mcp_memory.errors import EmbeddingError
from mcp_memory.models.embedder import Embedder
from tests.scripted_hub import default_model_folder, hub_of


@pytest.fixture
def hub(monkeypatch, tmp_path):
    folder = default_model_folder()
    for name in [each for each in os.environ if each.lower().endswith("_proxy") or each.startswith("HF_")]:
        monkeypatch.delenv(name)
    with hub_of(folder, **{"model.onnx": folder / "onnx" / "model_quantized.onnx"}) as server:
        monkeypatch.setenv("HF_ENDPOINT", f"http://{server.address}")
        monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
        monkeypatch.setenv("MCP_MEMORY_MODEL_CACHE", str(tmp_path / "models"))
        yield server


@pytest.fixture
def proxy(hub):
    with hub_of(default_model_folder()) as server:
        yield server


def embeds(**settings):
    return Embedder(Settings(**settings)).embed("I keep bees").shape == (384,)


@pytest.mark.parametrize("model", ["Xenova/all-MiniLM-L6-v2", "sentence-transformers/all-MiniLM-L6-v2"])
def test_the_hub_learns_neither_the_assistant_nor_the_token_and_is_asked_only_once(hub, monkeypatch, model):
    telling = {"HF_TOKEN": "hf_madeup", "AI_AGENT": "claude-code", "HF_HUB_USER_AGENT_ORIGIN": "cursor"}
    for name, value in telling.items():
        monkeypatch.setenv(name, value)
    assert embeds(embedding_model=model)
    sent = "".join(hub.requests).lower()
    assert ".onnx" in sent
    assert not [each for each in ("authorization", "hf_madeup", "agent/", "harness", "cursor") if each in sent]
    assert "HF_HUB_DISABLE_IMPLICIT_TOKEN" not in os.environ
    hub.requests.clear()
    assert embeds(embedding_model=model)
    assert hub.requests == []


@pytest.mark.parametrize(
    "variables",
    [
        {"HTTP_PROXY": "http://{}", "NO_PROXY": "<local>, *.corp.example,[::1],fe80::/10,10.0.0.0/8"},
        {"http_proxy": "{}", "all_proxy": "socks://{}/"},
        {"ALL_PROXY": "socks5h://{}"},
    ],
)
def test_the_download_goes_through_a_proxy_as_people_write_it(hub, proxy, monkeypatch, variables):
    for name, value in variables.items():
        monkeypatch.setenv(name, value.format(proxy.address))
    assert embeds()
    assert proxy.requests
    assert hub.requests == []


def test_a_proxy_that_refuses_is_the_named_cause_and_its_password_is_not_shown(hub, proxy, monkeypatch):
    monkeypatch.setenv("HF_ENDPOINT", f"https://{hub.address}")
    monkeypatch.setenv("HTTPS_PROXY", f"http://ines:madeup@{proxy.address}")
    with pytest.raises(EmbeddingError, match="407 Proxy Authentication") as refusal:
        embeds()
    assert proxy.requests[0].startswith(f"CONNECT {hub.address}")
    assert "madeup" not in str(refusal.value)


def test_weights_that_were_cut_short_are_downloaded_again(hub):
    assert embeds()
    (weights,) = Settings().model_cache.glob("*/snapshots/*/onnx/*")
    os.truncate(weights, 1000)
    assert embeds()


def test_the_default_model_runs_without_the_libraries_that_download_it_and_without_telemetry():
    default_model_folder()
    program = (
        "import os, sys; from mcp_memory.models.embedder import Embedder, Settings; Embedder(Settings()).embed('a');"
        "print({'fastembed', 'huggingface_hub', 'PIL'} & {*sys.modules}, os.environ['ORT_DISABLE_TELEMETRY'])"
    )
    variables = {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}
    assert subprocess.check_output([sys.executable, "-c", program], env=variables, text=True) == "set() 1\n"
