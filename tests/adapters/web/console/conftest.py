import json
import os
import shutil

import pytest
from playwright.async_api import async_playwright, expect

from tests.adapters.web.support import TOKEN, start_web, web

__all__ = ["start_web", "web"]

BROWSERS = ("chromium", "chromium-browser", "google-chrome")
expect.set_options(timeout=20_000)


@pytest.fixture
async def browser():
    if not (program := next(filter(None, map(shutil.which, BROWSERS)), None)):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("The console's tests need chromium on PATH.")
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=program, args=["--disable-gpu", "--disable-quic"])
        yield browser
        await browser.close()


@pytest.fixture
async def visit(browser):
    """`await visit(web, "#/tasks")` gives a page that is signed in. Any uncaught error in it fails the test.

    With `beside`, it is another tab of that page's browser.
    """
    errors = []

    async def visit(web, where="", beside=None, **options):
        options = {"locale": "en-GB", "timezone_id": "UTC"} | options
        page = await (beside.context if beside else await browser.new_context(**options)).new_page()
        page.on("pageerror", lambda error: errors.append(error))
        await page.goto(f"{web.url}/console/{where}")
        await page.locator("[type=password]").fill(TOKEN)
        await page.keyboard.press("Enter")
        await expect(page.locator("h1")).to_be_visible()
        return page

    yield visit
    assert not errors


@pytest.fixture
def add_plugin(tmp_path):
    def add(name, page="<!doctype html><p>Hello", **manifest):
        (module := tmp_path / "data/plugins" / name / "module").mkdir(parents=True, exist_ok=True)
        (module / "index.html").write_text(page, "utf-8")
        if manifest:
            (module / "manifest.json").write_text(json.dumps(manifest), "utf-8-sig")
        return module

    return add
