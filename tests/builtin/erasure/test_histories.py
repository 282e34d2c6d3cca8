"""Random histories. After each erasure the words are in no file, and all that never held them is as it was."""

import random
import re
from dataclasses import dataclass

import pytest

from bot import Feature, Result, tool
from bot.core.chat import Attachment
from bot.core.host import Context
from bot.kit.text import format_key
from bot.store import events
from bot.testing import ANA, BO, GROUP, OWNER, Held, Reply, call
from tests.builtin.erasure.test_forget import files_with
from tests.features.tasks.shell import workspace

STEPS = 40
EVERYDAY = ["dentist", "medication", "pandas", "invoice", "kitchen", "passport", "laundry", "prescription"]
TOKEN = re.compile(r"(?:secret|answer|line|note|fact|name|errand|scan)\d{4}")


@tool(read_only=True)
async def shout(ctx: Context, keys: list[int]) -> Result:
    """Repeat messages in capitals."""
    found = await ctx.host.store.read(events.get, ctx.conversation.id, keys)
    return Result(" | ".join(event.content.upper() for event in found.values()), sources=tuple(found))


@dataclass
class Said:
    person: object
    message: object
    key: int
    turn: int | None
    secrets: list
    """The words that are this message's alone: in its text, its edits and its file."""
    path: str = ""


class History:
    def __init__(self, bot, seed):
        self.bot, self.dice, self.live, self._numbers = bot, random.Random(seed), [], iter(range(1000, 9999))
        self.everyday = list(EVERYDAY)
        self.people = [bot.person(user, GROUP) for user in (ANA, BO, OWNER)] + [bot.ana]

    def token(self, prefix):
        return f"{prefix}{next(self._numbers)}"

    def earlier(self, person, with_file=False):
        found = [said for said in self.live if said.person.address == person.address and (said.path or not with_file)]
        return self.dice.choice(found) if found else None

    async def say(self, person, *steps, addressed=True, aside="", **fields):
        secret, fields["addressed"] = self.token("secret"), addressed or not person.group
        self.bot.model.script(*steps or [f"Noted {self.token('answer')}"] * fields["addressed"])
        message = await person.send(self.about(secret) + aside, **fields)
        await self.bot.settled()
        assert not self.bot.model.steps
        return self.keep(person, message, secret)

    def about(self, secret):
        return f"About the {self.dice.choice(['ferry', 'rent', 'vet'])}: {secret}"

    def keep(self, person, message, secret):
        [(key, turn)] = self.bot.sql("SELECT key, turn FROM events WHERE source_id = ?", message.message_id)
        self.live.append(said := Said(person, message, key, turn, [secret]))
        return said

    async def burst(self, person):
        """Messages that arrive during a turn share the next one."""
        self.bot.model.script(held := Held(), f"Noted {self.token('answer')}")
        secrets, sent = [self.token("secret") for _ in range(4)], []
        for secret in secrets:
            sent.append(await person.send(self.about(secret), addressed=True))
            await held.reached.wait()
        held.release()
        await self.bot.settled()
        *_, last = burst = [self.keep(person, message, secret) for message, secret in zip(sent, secrets, strict=True)]
        assert burst[1].turn == last.turn

    async def share_a_word(self, person):
        """A later turn's work has a word of the message by chance."""
        if self.everyday:
            word = self.everyday.pop(0)
            said = await self.say(person, aside=f", and my {word} too")
            text = f"{self.token('line')} {word}"
            steps = [("write_file", {"path": f"{self.token('note')}.txt", "content": text})]
            steps += [("remind", {"text": text, "in_seconds": 86_400})]
            await self.say(person, Reply(calls=steps), "Done.")
            await self.forget(person, said)

    async def start_anew(self, person):
        await (self.bot.person(OWNER, GROUP) if person.group else person).say("/new")

    async def list_reminders(self, person):
        errand = self.token("errand")
        said = await self.say(person, call("remind", text=errand, in_seconds=86_400), "Set.")
        said.secrets.append(errand)
        await self.start_anew(person)
        await self.say(person, call("reminders"), f"You have {errand}")
        if self.dice.random() < 0.5:
            await self.forget(person, said)

    async def talk(self, person):
        await self.say(person)

    async def overhear(self, person):
        await self.say(person, addressed=False)

    async def recall(self, person):
        def answer(seen):
            found = re.findall(r"secret\d+", seen.results[0])
            return f"Found {self.token('answer')} {' '.join(self.dice.sample(found, min(len(found), 1)))}"

        steps = call("recall", query=self.dice.choice(["ferry", "rent", "vet", "noted found"]), limit=4)
        await self.say(person, steps, answer if self.dice.random() < 0.5 else f"Seen {self.token('answer')}")

    async def repeat(self, person):
        """The model repeats a message from its context, with no lookup."""
        if said := self.earlier(person):
            await self.say(person, f"As for {self.token('answer')}, it was {said.secrets[0]}, I believe")

    async def quote(self, person):
        if said := self.earlier(person):
            await self.say(person, quote=said.message.text)

    async def edit(self, person):
        if said := self.earlier(person):
            said.secrets.append(secret := self.token("secret"))
            message = said.message
            await said.person.send(f"Rather {secret}", message_id=message.message_id, time=message.time, edited=True)
            await self.bot.settled()

    async def send_file(self, person):
        async def fetch(attachment):
            return f"Contents: {contents}".encode()

        name = self.token("scan")
        contents, self.bot.host.adapters["test"].fetch = self.token("secret"), fetch
        said = await self.say(person, attachments=[Attachment(kind="file", name=f"{name}.txt", ref=self.token("ref"))])
        said.secrets += [contents, name]
        said.path = re.findall(r"received/\S+txt", self.bot.model.last.last)[-1]

    async def read_file(self, person):
        if said := self.earlier(person, with_file=True):
            await self.say(person, call("read_file", path=said.path), lambda seen: f"It says {seen.results[0]}")

    async def write_file(self, person):
        if said := self.earlier(person):
            content = f"{self.token('line')}\n{said.secrets[0]}\n"
            await self.say(person, call("write_file", path=f"{self.token('note')}.txt", content=content), "Written.")

    async def remember(self, person):
        fact = self.token("fact")
        said = await self.say(person, call("memory", action="remember", name=self.token("name"), text=fact), "Kept.")
        said.secrets.append(fact)
        await self.say(person, call("memory", action="search"), "Searched.")

    async def remind(self, person):
        errand, other = self.token("errand"), self.earlier(person)
        steps = [("recall", {"query": "ferry rent vet"}), ("remind", {"text": errand, "in_seconds": 86_400})]
        if other and self.dice.random() < 0.5:
            steps[1][1]["text"] += f" and {other.secrets[0]}"
        await self.say(person, Reply(calls=steps), "Set.")

    async def third_party(self, person):
        if keys := [said.key for said in (self.earlier(person), self.earlier(person)) if said]:
            await self.say(person, call("shout", keys=keys), "Done.")

    async def compact(self, person):
        await (self.bot.person(OWNER, GROUP) if person.group else person).say("/compact")

    async def forget(self, person, said=None):
        if not (said := said or self.earlier(person)):
            return
        before = self.records()
        own = {name for name, (turn, _) in before.items() if name[1] == said.key or (turn and turn == said.turn)}
        own -= {("message", other.key) for other in self.live if other is not said}
        assert "Erased" in await said.person.say(f"/forget {format_key(said.key)}")
        self.live.remove(said)
        for secret in said.secrets:
            assert not files_with(self.bot, secret) + files_with(self.bot, secret.upper()), secret
        after = self.records()
        its_words = {*said.secrets, *(token for name in own for token in TOKEN.findall(before[name][1]))}
        for name, (turn, text) in before.items():
            if name in own:
                assert name not in after
            elif name[0] != "lookup" and its_words.isdisjoint(TOKEN.findall(text)):
                assert after[name] == (turn, text)
            elif name[0] in ("message", "step", "reminder", "file") and "Rather" not in text and "Contents" not in text:
                assert set(TOKEN.findall(text)) - its_words <= set(TOKEN.findall(after[name][1])), text
            elif name[0] == "lookup":
                kept = {secret for other in self.live for secret in other.secrets[:1] if f": {secret}" in text}
                assert kept <= set(TOKEN.findall(after[name][1]))

    def records(self):
        """Everything that is stored, by kind and id, as its turn and its text."""
        kinds = {"external_input": "message", "thinking_plan": "step", "agent_output": "answer"}
        rows = self.bot.sql("SELECT type, key, turn, speaker, content || ' ' || coalesce(details, '') FROM events")
        found = {
            (kinds.get(kind, "lookup" if tool in ("recall", "memory", "shout", "reminders") else "result"), key): (
                turn,
                text,
            )
            for kind, key, turn, tool, text in rows
        }
        rows = self.bot.sql("SELECT id, turn, text FROM reminders")
        found |= {("reminder", id): (turn, text) for id, turn, text in rows}
        rows = self.bot.sql("SELECT name, json_extract(entry, '$.origin.turn'), entry FROM profile_entries")
        found |= {("entry", name): (turn, entry) for name, turn, entry in rows}
        for person in self.people[-2:]:
            files = workspace(self.bot, person).rglob("*.txt")
            found |= {("file", str(file)): (None, file.read_text()) for file in files}
        return found


@pytest.mark.parametrize("seed", range(5))
async def test_an_erasure_takes_every_copy_and_nothing_else(start, seed):
    history = History(await start(Feature("loud", tools=[shout])), seed)
    usual = [history.talk, history.recall, history.repeat, history.quote, history.edit, history.send_file]
    usual += [history.read_file, history.write_file, history.remember, history.remind, history.third_party]
    usual += [history.burst, history.share_a_word, history.start_anew, history.list_reminders]
    for person in history.people:
        await person.say("About the ferry, the rent and the vet: I believe I would rather have its contents")
    for _ in range(STEPS):
        act = history.dice.choice([*usual, history.overhear, history.recall, history.compact, *[history.forget] * 2])
        await act(history.dice.choice(history.people))
        history.bot.clock.advance(history.dice.choice([0, 1, 60]))
    for _ in range(5):
        await history.forget(history.dice.choice(history.people))
    await history.talk(history.people[0])  # the context is still one that a provider accepts
