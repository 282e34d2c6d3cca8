"""Whatever happens to the tabs, the connection and the bot, every tab ends up equal to a fresh one.

For the long form: CONSOLE_SEEDS=20 CONSOLE_STEPS=80 pytest --timeout 0
"""

import asyncio
import os
import random
import re
from collections import Counter
from contextlib import suppress

import pytest
from playwright.async_api import Error, expect

from bot import Feature, tool
from bot.features.tasks import Tasks
from bot.testing import Reply, call, until
from tests.adapters.web.console.test_console import say

SEEDS, STEPS = int(os.environ.get("CONSOLE_SEEDS", 1)), int(os.environ.get("CONSOLE_STEPS", 24))
MAX_TABS = 7
SESSIONS = ("main", "side")
WORK = {
    "ask": Reply(calls=[("peek", {"place": "attic"}), ("peek", {"place": "cellar"})]),
    "job": call("exec", command="sleep 0.3; echo built; exit 1"),
    "file": call("send_file", path="plan.md"),
    "plan": call("write_file", path="plan.md", content="Ferry"),
}
SHOWN = "() => [document.querySelector('.log')?.innerHTML, document.querySelector('.chat')?.className]"


@tool(level="confirm", read_only=True)
async def peek(place: str) -> str:
    """Look there."""
    return f"Nothing in {place}."


async def model(seen):
    """Does the work that the newest message names. It needs no script, which a kill would put out of step."""
    await asyncio.sleep(0.05)
    asked = None if seen.results else re.search(r"Do (\w+) \d+", str(seen.last))
    return WORK.get(asked[1], "**Said.**") if asked else "Over:\n\n- [x] all of it"


class Storm:
    """Each of its deeds is one thing that a person, the network or the machine does."""

    def __init__(self, web, visit, dice, chats):
        self.web, self.visit, self.dice, self.chats = web, visit, dice, chats
        self.tabs, self.said, self.erased = [], [], set()

    async def open(self, tab=None):
        if len(self.tabs) < MAX_TABS:
            self.tabs.append(await self.visit(self.web, f"#/c/{self.dice.choice(self.chats)}", beside=tab))

    async def send(self, tab, work=None):
        self.said.append(text := f"Do {work or self.dice.choice([*WORK, 'talk'])} {1000 + len(self.said)}")
        await say(tab, text)

    async def ask(self, tab):
        await self.send(tab, "ask")

    async def job(self, tab):
        await self.send(tab, "job")

    async def attach(self, tab):
        await tab.locator("[type=file]").set_input_files({"name": "a.txt", "mimeType": "text/plain", "buffer": b"Tea"})
        await expect(tab.locator(".composer .chip")).to_contain_text("3 B")
        await self.send(tab, "plan")
        await self.send(tab, "file")

    async def command(self, tab):
        await say(tab, self.dice.choice(["/whoami", "/remind 1m tea", "/stop", "/new"]))

    async def press(self, tab):
        with suppress(Error):  # there may be none, or another tab may have been first
            buttons = tab.locator(".choices button")
            await buttons.nth(self.dice.randrange(4) % max(await buttons.count(), 1)).click(timeout=500)

    async def ping(self, tab):
        await self.web.post("/notify", to=f"web:{self.dice.choice(SESSIONS)}", text="Said.")

    async def forget(self, tab):
        query = "SELECT key, content FROM events WHERE conversation_id = ? AND content LIKE 'Do %' LIMIT 1"
        for key, text in self.web.sql(query, int(tab.url.rpartition("/")[2])):
            self.erased.add(text)
            await say(tab, f"/forget {key:x}")

    async def reload(self, tab):
        await tab.reload()

    async def switch(self, tab):
        await tab.goto(f"{self.web.url}/console/#/c/{(chat := self.dice.choice(self.chats))}")
        await expect(tab.locator("main")).to_have_attribute("data-conversation", str(chat))

    async def lose_the_reply(self, tab):
        """The bot gets a message, and the page does not hear that it has."""

        async def swallow(route):
            await route.fetch()
            await route.abort()
            lost.set()

        lost = asyncio.Event()
        await tab.route("**/say", swallow, times=1)
        await self.send(tab)
        await lost.wait()

    async def disconnect(self, tab):
        await tab.context.set_offline(True)
        await self.send(tab)
        await self.ping(tab)
        await tab.context.set_offline(False)

    async def kill(self, tab):
        await self.web.crash()

    async def wait(self, tab):
        self.web.clock.advance(self.dice.choice([11, 61]))


DEEDS = "open send ask job attach command press press ping forget reload switch lose_the_reply disconnect kill wait"


@pytest.mark.parametrize("seed", range(SEEDS))
async def test_every_tab_equals_a_fresh_one(start_web, visit, seed):
    web = await start_web(Feature("spy", tools=[peek]), gate=[{"tool": "exec", "level": "always"}])
    web.config["adapters"]["web"]["port"], web.model.default = web.port, model
    chats = [(await web.post("/console/api/open", session=session))["id"] for session in SESSIONS]
    storm = Storm(web, visit, dice := random.Random(seed), chats)
    await storm.open()
    await storm.open(storm.tabs[0])
    deeds = (DEEDS.split() * STEPS)[:STEPS]
    dice.shuffle(deeds)
    for deed in deeds:
        await expect((tab := dice.choice(storm.tabs)).locator("textarea")).to_be_visible()
        await getattr(storm, deed)(tab)
        web.clock.advance(0.5)

    async def is_calm():
        unsent = [await tab.evaluate("JSON.parse(sessionStorage.unsent ?? '[]').length") for tab in storm.tabs]
        busy = "SELECT 1 FROM inbox UNION SELECT 1 FROM turns UNION SELECT 1 FROM jobs"
        return not (any(unsent) or web.sql(busy) or any(web.host.feature(Tasks).manager.active(each) for each in chats))

    await web.clock.run_until(is_calm, step=5)  # which lets the last approvals lapse
    await web.settled()
    for chat in chats:
        fresh = await visit(web, f"#/c/{chat}")
        await expect(fresh.locator("textarea")).to_be_visible()
        for tab in [tab for tab in storm.tabs if tab.url == fresh.url]:

            async def agree(tab=tab, fresh=fresh):
                return await tab.evaluate(SHOWN) == await fresh.evaluate(SHOWN)

            with suppress(AssertionError):
                await until(agree, timeout=20)
            assert await tab.evaluate(SHOWN) == await fresh.evaluate(SHOWN)
        await expect(fresh.locator(".question button, .tool.busy, [aria-busy]")).to_have_count(0)
    stored = Counter(text for (text,) in web.sql("SELECT content FROM events WHERE content LIKE 'Do %'"))
    assert stored == Counter(set(storm.said) - storm.erased)
