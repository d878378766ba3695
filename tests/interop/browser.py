"""Chromium, and the steps that tests take in the dashboard."""

import os
import shutil
import subprocess

import pytest
from playwright.async_api import expect

expect.set_options(timeout=30_000)


def chromium():
    def on_path():
        return next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)

    if not on_path() and shutil.which("apt-get") and os.geteuid() == 0:
        env = os.environ | {"DEBIAN_FRONTEND": "noninteractive"}
        for command in (["update"], ["install", "--yes", "--no-install-recommends", "chromium", "fonts-liberation"]):
            subprocess.run(["apt-get", "-o", "DPkg::Lock::Timeout=300", *command], env=env, check=True)
    return on_path() or pytest.fail("These tests need Chromium on PATH. On Debian: sudo apt-get install chromium")


def rows(page):
    return page.locator(".row .text")


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def dialog(page, name):
    return page.get_by_role("dialog", name=name)


async def show(page, view):
    await page.locator(f"#to-{view}").click()
    await expect(page.get_by_role("heading", level=1)).to_have_text(view.title())


async def told(page, text):
    await expect(page.get_by_role("status")).to_have_text(text)


async def search(page, text):
    await page.get_by_role("searchbox").fill(text)
    await page.keyboard.press("Enter")
