"""How long the console takes to open a short chat and a very long one. It needs chromium on PATH."""

import os
import shutil
from unittest.mock import patch

from playwright.async_api import async_playwright

from benchmarks.erasure import fill
from benchmarks.stage import Language, milliseconds, percentile, scenario
from bot.builtin.search import Search
from bot.store import conversations
from bot.testing import until

SAMPLES = 15
SHORT = 100
TOKEN = "stand-in-web-token"


async def open_chat(page, url):
    await page.goto(url)
    await page.wait_for_function("document.querySelector('.item')")


async def measure(sized):
    if not (program := shutil.which("chromium")):
        yield "skipped", "chromium is not on PATH"
        return
    with patch.dict(os.environ, CARDLOOP_TOKEN=TOKEN):
        async with scenario(adapters={"web": {"port": 0}}) as bot, async_playwright() as playwright:
            chats = await build(bot, [SHORT, max(sized(100_000), SHORT + 1)])
            port_file = bot.folder / "data" / ".agent_port"
            port = await until(lambda: port_file.exists() and port_file.read_text())
            page = await (await playwright.chromium.launch(executable_path=program)).new_page(bypass_csp=True)
            await page.add_init_script(f"if (location.port) sessionStorage.token = '{TOKEN}'")
            times = {(count, what): [] for count in chats for what in ("the snapshot", "the page")}
            for _ in range(SAMPLES):  # in turns, so that a busy machine slows both alike
                for count, chat in chats.items():
                    await page.goto("about:blank")
                    snapshot = bot.http.post(f"/console/api/conversations/{chat}/timeline", json={})
                    times[count, "the snapshot"].append(await milliseconds(snapshot))
                    url = f"http://127.0.0.1:{port}/console/#/c/{chat}"
                    times[count, "the page"].append(await milliseconds(open_chat(page, url)))
    for (count, what), found in times.items():
        yield f"{count} events: {what}, p50, ms", percentile(found, 0.5)


async def build(bot, counts):
    """A chat of each length, by that length."""
    chats, store = {}, bot.host.store
    for count in counts:
        chats[count] = chat = (await store.write(conversations.ensure, f"web:{count}")).id
        await store.write(fill, chat, count, Language())
        await bot.host.feature(Search).indexer.catch_up(chat)
    return chats
