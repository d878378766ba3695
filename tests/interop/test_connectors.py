"""The official MCP clients sign in through Caddy, over TLS, with Chromium on the consent page."""

import asyncio
import os
import shutil
import ssl
import subprocess
from functools import partial
from types import SimpleNamespace

import anyio
import httpx2
import pytest
from mcp import Client
from mcp.client.oauth import BrowserAuth
from mcp.client.streamable_http import streamable_http_client
from playwright.async_api import async_playwright, expect

from mcp_memory import AsyncMemory, Settings
from mcp_memory.server.auth.connector_check import check_discovery
from tests.interop.browser import chromium
from tests.interop.debian import program
from tests.interop.seaweed import free_ports
from tests.interop.test_packaging import ROOT, run
from tests.serving import Tools, listening, texts
from tests.signing_in import document_host

TYPESCRIPT_CLIENT = "@modelcontextprotocol/client@2.6.0"
# Around the Caddyfile that users get: stay on loopback, and leave the machine's trust store alone.
CADDY_OPTIONS = "admin off", "skip_install_trust", "auto_https disable_redirects", "default_bind 127.0.0.1"


@pytest.fixture
async def site(tmp_path, clock):
    [port] = free_ports(1)
    origin = f"https://localhost:{port}"
    async with AsyncMemory(Settings(public_url=origin), clock=clock) as memory, listening(memory) as upstream:
        await memory.add("I keep bees", user_id="default", agent_id="desktop")
        _, key = await memory.create_key("phone")
        config = tmp_path / "Caddyfile"
        config.write_text("\n".join(["{", *CADDY_OPTIONS, "}", (ROOT / "Caddyfile").read_text()]))
        places = {"HOME": str(tmp_path), "XDG_DATA_HOME": str(tmp_path)}
        env = {**places, "MEMORY_DOMAIN": f"localhost:{port}", "MEMORY_UPSTREAM": upstream.removeprefix("http://")}
        authority = tmp_path / "caddy/pki/authorities/local/root.crt"

        def http(**options):
            trusted = ssl.create_default_context(cafile=authority)
            return httpx2.AsyncClient(verify=trusted, trust_env=False, timeout=60, **options)

        with subprocess.Popen([program("caddy", "caddy"), "run", "--config", config], env=env) as caddy:
            try:
                await until_ready(origin, http, caddy)
                yield SimpleNamespace(url=f"{origin}/mcp", memory=memory, key=key, http=http, authority=authority)
            finally:
                caddy.terminate()


async def until_ready(origin, http, caddy):
    with anyio.fail_after(120):
        while caddy.poll() is None:
            await anyio.sleep(0.2)
            try:
                async with http() as client:
                    if (await client.get(f"{origin}/ready")).is_success:
                        return
            except (OSError, httpx2.TransportError):
                continue  # Caddy has not made its certificate yet.
    pytest.fail("Caddy ended")


@pytest.fixture
async def consent(site):
    """Mistypes the key, then allows. Gives the URL that the browser was sent back to."""

    async def allow(url, name):
        page, problems = await browser.new_page(ignore_https_errors=True), []
        page.on("console", lambda message: "Content Security Policy" in message.text and problems.append(message.text))
        await page.goto(url)
        await expect(page.get_by_role("heading")).to_have_text(f"Let {name} use your memories?")
        await expect(page.get_by_text("a program on this device")).to_be_visible()
        await page.get_by_label("Your key").fill(site.key[:-1])
        await page.keyboard.press("Enter")
        await expect(page.get_by_role("alert")).to_contain_text("unknown or revoked")
        await page.get_by_label("Your key").fill(site.key)
        async with page.expect_request(lambda request: "code=" in request.url) as sent_back:
            await page.get_by_role("button", name="Allow").click()
        assert problems == []
        return (await sent_back.value).url

    async with (
        async_playwright() as playwright,
        await playwright.chromium.launch(executable_path=chromium()) as browser,
    ):
        yield allow


async def revoke_the_grant(memory):
    [grant] = await memory.list_grants()
    await memory.revoke_grant(grant.id)


async def test_the_python_client_signs_in_calls_tools_refreshes_and_is_revoked(site, consent, clock):
    async with site.http() as http:
        assert "works" in await check_discovery(site.url, http)
    visits = []

    async def open_url(url):
        visits.append(asyncio.create_task(consent(url, "Python client")))

    auth = BrowserAuth("Python client", http_client_factory=site.http, open_url=open_url)
    user = auth.for_server(site.url)
    async with site.http(auth=auth) as http, Client(streamable_http_client(site.url, http_client=http)) as client:
        tools = Tools(client)
        assert texts(await tools.search_memories(query="bees")) == ["I keep bees"]
        first = await user.get_tokens()
        clock.advance(hours=2)
        await tools.add_memory(text="I sell honey")
        assert (await user.get_tokens()).refresh_token != first.refresh_token
        assert len(visits) == 1

        await revoke_the_grant(site.memory)
        assert len(texts(await tools.get_memories())) == 2
        assert len(visits) == 2, "it had to ask the person again"
    await asyncio.gather(*visits)
    assert await user.delete_tokens(revoke=True)
    assert await site.memory.list_grants() == ()


async def test_the_typescript_client_signs_in_calls_tools_refreshes_and_is_revoked(site, consent, clock):
    folder = ROOT / ".cache/npm" / TYPESCRIPT_CLIENT.rpartition("/")[2]
    if not (folder / "node_modules/@modelcontextprotocol/client").is_dir():
        install = [shutil.which("npm"), "install", "--ignore-scripts", "--no-audit", "--no-fund", "--prefix", folder]
        await anyio.to_thread.run_sync(partial(run, *install, TYPESCRIPT_CLIENT, cwd=ROOT))
    script = shutil.copy(ROOT / "tests/interop/connector.mjs", folder)
    env = {"PATH": os.environ["PATH"], "NODE_EXTRA_CA_CERTS": str(site.authority)}
    steps = []
    with document_host() as callback, anyio.fail_after(180):
        command = ["node", script, site.url, f"http://{callback.name}/callback"]
        node = await asyncio.create_subprocess_exec(*command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        try:
            async for line in node.stdout:
                step, _, page = line.decode().strip().partition(" ")
                steps.append(step)
                if step == "expire":
                    clock.advance(hours=2)
                if step == "revoke":
                    await revoke_the_grant(site.memory)
                if step != "complete":
                    node.stdin.write(f"{await consent(page, 'TypeScript client') if page else ''}\n".encode())
        finally:
            node.stdin.close()
    assert (steps, await node.wait()) == (["consent", "expire", "revoke", "complete"], 0)
    assert [each.memory for each in (await site.memory.get_all(user_id="default")).results] == ["I sell honey"]


async def test_promtool_accepts_the_metrics(site):
    async with site.http(headers={"Authorization": f"Bearer {site.key}"}) as http:
        metrics = (await http.get(site.url.replace("/mcp", "/metrics"))).text
    assert 'mcp_memory_call_seconds_count{operation="GET /ready",outcome="ok"}' in metrics
    check = [program("promtool", "prometheus"), "check", "metrics"]
    verdict = subprocess.run(check, input=metrics, capture_output=True, text=True)
    assert (verdict.returncode, verdict.stdout + verdict.stderr) == (0, "")
