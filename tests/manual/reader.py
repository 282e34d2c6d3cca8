"""A reader of the manual, who does what a page says and checks that the bot answers as the page shows.

A `yaml` block is added to the configuration, an `sh` block is run, and a block whose paragraph names a file is saved.
In a `chat` block, `Bot:` is what must come next, with `…` for any text, and `[…]` is something that happens.
"""

import asyncio
import os
import re
import shlex
import sys
from asyncio.subprocess import PIPE, STDOUT
from collections import Counter
from datetime import datetime, timedelta
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from zoneinfo import ZoneInfo

import yaml

from bot.testing import FakeClock, Scenario, merge, until
from tests.support.telegram import BOT

ROOT = Path(__file__).parents[2]
PEOPLE = {"You": 123, "Ana": 124, "Bo": 125}
GROUP = -100
ZONE = ZoneInfo("Europe/Berlin")
OTHER_PROGRAMS = ("uv tool install", "install -D", "llama-server")
# Background calls would take the steps of the model's script, and embeddings would download a model.
QUIET = {
    "recall": {"embeddings": "off"},
    "media": {"transcription": "off"},
    "profile": {"extract": False},
    "search_keys": {"enabled": False},
    "agents": {"main": {"meditation": {"enabled": False}}},
    "adapters": {"telegram": {"rate_limit": False}},
}


def section(page, heading):
    return re.search(rf"^#+ {re.escape(heading)}\n(.*?)(?=^## |\Z)", (ROOT / page).read_text(), re.S | re.M)[1]


def save(name, text, mode=0o644):
    (file := Path(name)).parent.mkdir(exist_ok=True)
    file.write_text(text)
    file.chmod(mode)


class Reader:
    """`cardloop` runs a subcommand in this process. The bot runs in it too, so that the test can move its clock."""

    def __init__(self, cardloop, telegram, model, site):
        self.cardloop, self.telegram, self.model, self.site = cardloop, telegram, model, site
        self.config_file = Path.home() / ".config/cardloop/cardloop.yaml"
        self.bot = Scenario(self.config_file.parent, model, FakeClock())
        telegram.clock, telegram.privacy_mode = self.bot.clock, False
        self.ours = {
            "@yourbot": f"@{BOT['username']}",
            ".example/": f".example:{site.port}/",
            "http://localhost:8080/v1": model.url,
            "port: 8765": "port: 0",
            "uv run --frozen pytest": "pytest -p no:cacheprovider --basetemp=runs",
        }
        """What stands in for each of the page's own words."""
        self.files, self.happenings = {}, {}
        """The documents that a chat sends, by name, and functions that stand in for a `[…]` or another program."""
        self.chat, self.read, self.coming, self.printed = PEOPLE["You"], Counter(), [], ""

    def answer(self, *shown):
        """A step in which the model says what the page has it say next, if its request holds all of `shown`."""

        def step(seen):
            if missing := [text for text in shown if text not in seen.prompt]:
                return f"The model was not shown {missing}."
            replies = next(list(lines) for who, lines in groupby(self.coming, itemgetter(0)) if who == "Bot")
            return replies[-1][1].partition("\n🔖")[0]  # those before the last are the bot's own notices

        return step

    async def follow(self, page, heading, *steps):
        """Do all that a section says, while the model takes exactly these steps."""
        self.model.script(*steps)
        blocks = re.findall(r"(?:`([\w/.]+)`:\n\n)?^```(\w+)\n(.*?)^```", section(page, heading), re.S | re.M)
        assert blocks
        for name, language, text in blocks:
            text = self.localised(text)
            if language == "chat":
                await self.talk(text)
            elif language == "yaml":
                await self.configure(yaml.safe_load(text))
            elif language == "sh":
                await self.run(text)
            else:
                save(name, text)
        await self.bot.settled()
        assert not self.model.steps and not self.unread()

    async def skip_the_path(self):
        """Set the bot up as docs/start.md leaves it."""
        await self.run("cardloop init --config ~/.config/cardloop/cardloop.yaml")
        await self.configure({"access": {"owners": [f"telegram:{PEOPLE['You']}"], "allow": [f"telegram:{GROUP}"]}})
        await self.talk("You: /timezone Berlin\nBot: …")

    def localised(self, text):
        for theirs, ours in self.ours.items():
            text = text.replace(theirs, ours)
        return text

    async def configure(self, settings):
        self.config_file.write_text(yaml.safe_dump(merge(yaml.safe_load(self.config_file.read_text()), settings)))
        await self.restart()

    async def restart(self):
        await self.bot.stop()
        self.bot.config = merge(yaml.safe_load(self.config_file.read_text()), QUIET)
        self.bot.config = merge({"web": {"allow_networks": ["127.0.0.1"]}}, self.bot.config)
        await self.bot.start()
        if code := await self.bot.bot.owner_claim_code():
            self.ours["CODE"] = code
        if "web" in self.bot.config["adapters"]:
            port = self.bot.database.with_name(".agent_port")
            self.ours[":8765"] = ":" + await until(lambda: port.exists() and port.read_text().strip())

    async def run(self, script):
        if script.startswith(OTHER_PROGRAMS):
            if stand_in := self.happenings.get(script.strip()):
                await stand_in()
            return
        for command in script.replace("\\\n", "").splitlines():
            if command == "cardloop run":
                await self.restart()
                continue
            if command.startswith("cardloop init"):
                arguments = *shlex.split(command)[1:], "--set", f"api_base={self.telegram.url}"
                typed = "", self.telegram.token, "deepseek", "stand-in-key", ""
                status, self.printed = await self.cardloop(*arguments, typed=typed, DEEPSEEK_BASE_URL=self.model.url)
                os.environ.update(re.findall(r"(\w+)='(.*)'", self.config_file.with_name(".env").read_text()))
            else:
                path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
                shell = await asyncio.create_subprocess_shell(
                    command, env=os.environ | {"PATH": path}, stdout=PIPE, stderr=STDOUT
                )
                self.printed, status = (await shell.communicate())[0].decode(), shell.returncode
            assert status == 0, self.printed

    async def talk(self, chat):
        lines = re.findall(r"^(?:([\w ()]+): (.*(?:\n {5}.*)*)|\[(.*)\])$", chat, re.M)
        self.coming = [(who, text.replace("\n     ", "\n") or happening) for who, text, happening in lines]
        while self.coming:
            who, text = self.coming[0]
            if who == "Bot":
                await self.expect(text)
            else:
                assert not self.unread(), f"The page does not show these, before {text!r}."
                await (self.say(who, text) if who else self.happen(text))
                await until(lambda: not self.telegram.pending)
                # A file waits a moment for words that may follow it.
                await self.bot.clock.run_until(lambda: not self.bot.sql("SELECT 1 FROM inbox"), step=0.05)
                await self.bot.settled()
            del self.coming[0]

    def unread(self):
        return self.telegram.texts(self.chat)[self.read[self.chat] :]

    async def expect(self, text):
        got, *_ = await self.bot.clock.run_until(self.unread, step=0.05)
        self.read[self.chat] += 1
        assert re.fullmatch(".*".join(map(re.escape, text.split("…"))), re.sub("\n+", "\n", got), re.S), got

    async def say(self, who, text):
        name, _, replying = who.partition(" ")
        last = self.telegram.sent[-1].message_id if replying else None
        self.telegram.say(PEOPLE[name], text, chat=self.chat, reply_to=last, **self.sender(name))

    def sender(self, name):
        return {"from": {"id": PEOPLE[name], "is_bot": False, "first_name": "Olu" if name == "You" else name}}

    async def happen(self, what):
        if found := re.fullmatch(r"(\d+) (minutes|days) later", what):
            await self.wait(timedelta(**{found[2]: int(found[1])}))
        elif re.fullmatch(r"\w+day at \d\d:\d\d", what):
            now = datetime.fromtimestamp(self.bot.clock.now_ms() / 1000, ZONE)
            minutes = (now.replace(second=0, microsecond=0) + timedelta(minutes=n) for n in range(7 * 24 * 60))
            await self.wait(next(each for each in minutes if f"{each:%A at %H:%M}" == what) - now)
        elif found := re.fullmatch(r"You send (\S+)", what):
            self.telegram.upload(PEOPLE["You"], found[1], self.files[found[1]], chat=self.chat, **self.sender("You"))
        elif what == "You add the bot to a group":
            self.chat = GROUP
            self.telegram.set_status(GROUP, "member", by=PEOPLE["You"])
        elif what == "In the group":
            self.chat = GROUP
        else:
            self.happenings[what]()

    async def wait(self, span):
        await self.bot.advance(seconds=span.total_seconds())
        await until(lambda: not self.bot.sql("SELECT 1 FROM watches WHERE due IS NOT NULL"))
