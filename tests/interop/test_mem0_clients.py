"""Mem0's own clients, with telemetry off and nothing changed but the host."""

import os
import shutil
import sys
from functools import partial
from pathlib import Path

import anyio
import pytest
import uv

from tests.interop.test_packaging import ROOT, UV_FOLDERS, run
from tests.serving import listening

HERE = Path(__file__).parent
CACHE = ROOT / ".cache/mem0-clients"


def python_with(version):
    folder = CACHE / f"python-{version}"
    python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    if not (folder / "installed").exists():
        install = partial(run, uv.find_uv_bin(), "--no-config", cwd=ROOT, env=os.environ | UV_FOLDERS)
        install("venv", "--clear", "--python", sys.executable, folder)
        install("pip", "install", "--python", python, f"mem0ai=={version}")
        (folder / "installed").touch()
    return python


def node_project_with(version):
    folder = CACHE / f"npm-{version}"
    if not (folder / "installed").exists():
        assert shutil.which("npm"), "This test needs Node 18 or later, with npm, on PATH."
        # Its peer dependencies serve Mem0's self-hosted library. The client loads none of them.
        flags = ["--ignore-scripts", "--no-audit", "--no-fund", "--legacy-peer-deps"]
        run(shutil.which("npm"), "install", *flags, "--prefix", folder, f"mem0ai@{version}", cwd=ROOT)
        (folder / "installed").touch()
    return folder


async def assert_completes(memory, home, *program, arguments=()):
    _, secret = await memory.create_key("mem0")
    env = os.environ | {"MEM0_API_KEY": secret, "MEM0_TELEMETRY": "false", "MEM0_DIR": str(home / "mem0")}
    async with listening(memory) as host:
        output = await anyio.to_thread.run_sync(partial(run, *program, host, *arguments, cwd=home, env=env))
    assert output.split() == ["complete"]
    assert (await memory.get_project_settings()).custom_categories


@pytest.mark.parametrize("style", ["sync", "async"])
@pytest.mark.parametrize("version", ["1.0.11", "2.2.1"])
async def test_the_python_client_runs_a_full_life_cycle(memory, tmp_path, version, style):
    await assert_completes(memory, tmp_path, python_with(version), HERE / "mem0_life_cycle.py", arguments=[style])


async def test_the_javascript_client_runs_a_full_life_cycle(memory, tmp_path):
    program = shutil.copy(HERE / "mem0_life_cycle.mjs", node_project_with("3.3.1"))
    await assert_completes(memory, tmp_path, "node", program)
