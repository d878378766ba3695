"""The Dockerfile's own commands, without Docker: its folders are moved into a temporary one."""

import json
import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import httpx2

from tests.interop.seaweed import free_ports
from tests.interop.test_packaging import ROOT, run, shell_in

# It would change this machine, so the test makes the same folders as the user that it runs as.
MAKES_THE_USER = "useradd"


def instructions(root):
    text = re.sub(r"(?<=[ =])/(opt|data)\b", rf"{root}/\1", (ROOT / "Dockerfile").read_text().replace("\\\n", ""))
    return [line.split(" ", 1) for line in text.splitlines() if line and not line.startswith("#")]


def build(root):
    """Gives the image's variables, and the last value of each instruction."""
    env, last = shell_in(root) | {"PATH": f"{Path(sys.executable).resolve().parent}:{os.defpath}"}, {}
    let_in = [each[1:] for each in (ROOT / ".dockerignore").read_text().split() if each.startswith("!")]
    for word, rest in instructions(root):
        last[word] = rest
        if word == "ENV":
            env |= dict(each.replace("$PATH", env["PATH"]).split("=", 1) for each in rest.split())
        elif word == "WORKDIR":
            Path(rest).mkdir(parents=True, exist_ok=True)
        elif word == "COPY":
            *sources, target = rest.split()
            for source in sources:
                assert source in let_in
                copy = shutil.copytree if (ROOT / source).is_dir() else shutil.copy
                copy(ROOT / source, Path(last["WORKDIR"], target))
        elif word == "RUN" and rest.startswith(MAKES_THE_USER):
            for folder in re.findall(rf"{root}/\S+", rest):
                Path(folder).mkdir()
        elif word == "RUN":
            run("sh", "-c", rest, cwd=last["WORKDIR"], env=env)
    return env, last


def test_the_image_serves_without_the_hub_with_a_key_only_and_its_health_check_follows_the_store(tmp_path):
    env, image = build(tmp_path)
    assert int(image["USER"]) > 0 and image["VOLUME"] == env["MCP_MEMORY_DIR"]
    store = Path(image["VOLUME"])
    assert list(store.iterdir()) == []
    [port] = free_ports(1)
    program, arguments = json.loads(image["ENTRYPOINT"]), json.loads(image["CMD"])
    options = {"cwd": image["WORKDIR"], "env": env}
    env |= {"HF_HUB_OFFLINE": "1", "MCP_MEMORY_PORT": str(port)}

    def is_healthy():
        command = json.loads(image["HEALTHCHECK"].partition(" CMD ")[2])
        return subprocess.run(command, capture_output=True, **options).returncode == 0

    keyless = subprocess.run([*program, *arguments], capture_output=True, text=True, timeout=120, **options)
    assert keyless.returncode == 1 and "keys create" in keyless.stderr
    key = run(*program, "keys", "create", "me", **options).strip()
    env["MCP_MEMORY_HOST"] = "127.0.0.1"
    with subprocess.Popen([*program, *arguments], **options) as server:
        try:
            deadline = time.monotonic() + 120
            while not is_healthy():
                assert server.poll() is None and time.monotonic() < deadline
                time.sleep(0.5)
            body = {"messages": [{"content": "I keep bees"}], "user_id": "ines"}
            url, headers = f"http://127.0.0.1:{port}/v1/memories/", {"Authorization": f"Bearer {key}"}
            assert httpx2.post(url, json=body, headers=headers, trust_env=False, timeout=60).is_success
            (store / "project.json").write_bytes(b"")
            assert not is_healthy()
        finally:
            server.terminate()
