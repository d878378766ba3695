import re
from contextlib import asynccontextmanager

import pytest
from playwright.async_api import async_playwright, expect

from tests.interop.browser import chromium
from tests.serving import listening

# Chromium logs each refused request. Some tests ask for a refusal.
REFUSAL = re.compile(r"Failed to load resource: the server responded with a status of (\d+)")


@pytest.fixture(scope="module")
async def browser():
    async with async_playwright() as playwright, await playwright.chromium.launch(executable_path=chromium()) as opened:
        yield opened


@pytest.fixture
def visit(browser):
    """Opens the dashboard. The test fails on a policy violation, a console error or a request to anywhere else."""

    @asynccontextmanager
    async def opened(memory, view="memories", refusals=(), **options):
        problems, options = [], {"timezone_id": "UTC", "locale": "en-GB", **options}

        def on_console(message):
            refusal = REFUSAL.match(message.text)
            if message.type in ("error", "warning") and not (refusal and int(refusal[1]) in refusals):
                problems.append(message.text)

        async with listening(memory) as url, await browser.new_context(reduced_motion="reduce", **options) as context:
            page = await context.new_page()
            page.on("console", on_console)
            page.on("pageerror", problems.append)
            page.on("request", lambda request: request.url.startswith(url) or problems.append(request.url))
            await page.add_init_script("addEventListener('securitypolicyviolation', (e) => console.error(e.sample))")
            await page.goto(f"{url}/#{view}")
            await expect(page.get_by_role("heading", level=1)).to_be_visible()
            yield page
        assert problems == []

    return opened


@pytest.fixture
async def filled(memory):
    owns = [{"source": "user", "relationship": "keeps", "target": "bees"}]
    await memory.add("Keeps bees", user_id="a", categories=["hobbies"], timestamp="2026-06-01", relations=owns)
    await memory.add("Bakes rye bread", user_id="a", app_id="chat", categories=["food"], timestamp="2026-06-02")
    await memory.add("Rows on Sundays", user_id="b", categories=["sports"], timestamp="2026-06-03")
    return memory
