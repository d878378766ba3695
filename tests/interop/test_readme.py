"""The README's commands, as typed, in a fresh copy of the project and an empty home folder."""

import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from mcp_memory import Settings
from tests.serving import over_http, texts

ROOT = Path(__file__).parents[2]
pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the README's commands are for a POSIX shell")


def copy_of_the_project(target):
    for name in subprocess.check_output(["git", "ls-files", "-z"], cwd=ROOT, text=True).split("\0")[:-1]:
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, target / name)
    return target


async def test_the_readme_takes_a_new_user_from_a_clone_to_a_found_memory(tmp_path):
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "README.md").read_text(encoding="utf-8"), re.DOTALL)
    lines = "".join(blocks).splitlines()
    # `make run` follows below, `make test` is what runs the tests, and test_node_clients.py registers a URL.
    assert [line.split()[:2] for line in lines if line.startswith(("make", "npx"))] == [
        ["make", "run"],
        ["make", "test"],
        ["npx", "mcp-add"],
    ]
    project, home = copy_of_the_project(tmp_path / "clone"), tmp_path / "home"
    (home / ".cursor").mkdir(parents=True)
    moved = ("MCP_MEMORY_", "XDG_DATA_HOME", "XDG_CONFIG_HOME", "CLAUDE_CONFIG_DIR", "MAKE", "VENV")
    env = {name: value for name, value in os.environ.items() if not name.startswith(moved)}
    env |= {
        "MCP_MEMORY_MODEL_CACHE": str(Settings().model_cache),
        "PATH": f"{Path(sys.executable).parent}:{env['PATH']}",
    }
    # pip keeps the real home, where its configuration and cache are.
    typed = [f"HOME='{home}' {line}" if line.startswith("mcp-memory") else line for line in lines]
    script = "\n".join(line for line in typed if not line.startswith(("make", "npx")))
    shell = subprocess.run(["sh", "-ec", script], cwd=project, env=env, capture_output=True, text=True)
    assert shell.returncode == 0, shell.stdout + shell.stderr[-2000:]
    assert "search works" in shell.stdout
    assert str(project / ".venv") in (home / ".cursor" / "mcp.json").read_text()

    (store,) = (each.parent for each in home.rglob("memories.lance"))
    env |= {"MCP_MEMORY_DIR": str(store), "MCP_MEMORY_PORT": "0"}
    with subprocess.Popen(
        ["make", "run"], cwd=project, env=env, stdout=subprocess.PIPE, text=True, start_new_session=True
    ) as make:
        try:
            url = next(line for line in make.stdout if "listening on" in line).split()[-1]
            async with over_http(url) as tools:
                assert texts(await tools.search_memories(query="hobbies")) == [
                    "I keep bees, and I am allergic to wasps"
                ]
        finally:
            os.killpg(make.pid, signal.SIGTERM)
