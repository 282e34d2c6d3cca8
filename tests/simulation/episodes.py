"""What people do, and the invariants. They are judged by what reached Telegram, the model and the tools."""

import contextlib
import itertools
import os
import re
from pathlib import Path

from bot.store import backup
from tests.simulation.world import ANA, DOORKEEPER, GROUP, OWNER, PARAGRAPHS, PEOPLE, TOKEN, UNSTORED, rambling

NEWS = rf"answer {TOKEN}(?: part \d)?|⏰.*|job \w+ \w+"
PAUSED = "⚠️ I have paused this work"
CAPPED = "⚠️ As a guest you have"


class Broken(AssertionError):
    """Its message begins with the name of the invariant."""


class Play:
    """One episode in one chat. A chat has one at a time, so whatever the bot sends there meanwhile belongs to it."""

    def __init__(self, world, chat):
        self.world, self._decided = world, set()
        self.move_to(chat)

    def move_to(self, chat):
        """An episode that would leave its chat unfit for others begins by moving to a newcomer's."""
        self.chat, self.person = chat, self.world.random.choice(PEOPLE.get(chat, [chat]))
        self._sent_before, self._excuses_before = len(self.world.telegram.sent), self._excuses()

    @property
    def sent(self):
        return [message for message in self.world.telegram.sent[self._sent_before :] if message.chat_id == self.chat]

    @property
    def text(self):
        return "\n".join(message.params.get("text", "") for message in self.sent)

    @property
    def failed_visibly(self):
        return "⚠️" in self.text.replace(PAUSED, "").replace(CAPPED, "") or UNSTORED in self.text

    @property
    def excuses(self):
        """How many messages may have come twice."""
        return self._excuses() - self._excuses_before

    def token(self):
        return f"c{abs(self.chat)}n{next(self.world.numbers)}x"

    def ask(self, verb, more="", person=None, file=None):
        mention = "@card_bot " if self.chat == GROUP else ""
        text = f"{mention}please {verb} {(token := self.token())} {more}"
        if file:
            self.world.telegram.upload(person or self.person, "notes.txt", file.encode(), text=text, chat=self.chat)
        else:
            self.world.telegram.say(person or self.person, text, chat=self.chat)
        return token

    def command(self, text):
        self.world.telegram.say(OWNER if self.chat == GROUP else self.person, text, chat=self.chat)

    async def settle(self, meanwhile=lambda: None):
        def is_over():
            quiet = self.world.is_quiet(self.chat)
            return not meanwhile() and quiet

        await self.world.until(is_over)

    def reached_model(self, token):
        return any(token in seen.last for seen in self.world.model.requests[-200:])

    def decide(self, label):
        """Press that button under each new request for approval. Says whether there was one."""
        questions = [m for m in self.sent if label in m.buttons and m.message_id not in self._decided]
        for question in questions:
            self._decided.add(question.message_id)
            self.world.telegram.press(self.person, question, label)
        return bool(questions)

    def require(self, invariant, holds, where=None):
        if not holds:
            shown = [message.text[:120] for message in self.sent]
            place, struck = f"see {where}; " if where else "", self.world.blown() or "at random"
            raise Broken(f"{invariant}: {place}chat {self.chat} got {shown}. Last struck {struck}.")

    def require_answer(self, *phrases):
        self.require("answered", self.failed_visibly or all(phrase in self.text for phrase in phrases))

    def require_order(self, pattern):
        numbers = [int(number) for number in re.findall(pattern, "\n".join(self.without_repeats()))]
        self.require("in order", numbers == sorted(numbers))

    def require_the_rest(self):
        self.require("apart", all(token.startswith(f"c{abs(self.chat)}n") for token in re.findall(TOKEN, self.text)))
        # Only the message in flight can repeat: at once, and only for a death or a lost receipt.
        told = re.findall(NEWS, "\n".join(self.without_repeats()))
        self.require("once", len(told) == len(set(told)))
        news = [message.text for message in self.sent if re.search(NEWS, message.text)]
        self.require("once", len(news) - len(set(news)) <= self.excuses)

    def without_repeats(self):
        return [text for text, _ in itertools.groupby(message.text for message in self.sent)]

    def _excuses(self):
        return self.world.deaths + self.world.telegram.receipts_lost[self.chat]


async def talk(play):
    """Several messages at once, which in the group come from different people."""
    tokens = [play.ask("say", person=person) for person in (PEOPLE[play.chat] * 2)[:2]]
    await play.settle()
    play.require_answer(*(f"answer {token}" for token in tokens))
    play.require_order(r"answer c\d+n(\d+)")


async def long_answer(play):
    token = play.ask("long")
    await play.settle()
    play.require_answer(*(f"answer {token} part {part}" for part in range(PARAGRAPHS)))
    play.require_order(r"part (\d)")


async def read_tool(play):
    token = play.ask("look")
    await play.settle()
    play.require_answer(f"answer {token}")


async def write_tool(play, label="Approve"):
    token = play.ask("pay")
    await play.settle(lambda: play.decide(label))
    play.require_answer(f"answer {token}")
    runs = play.world.lines("payments").count(token)
    play.require("no write twice", runs <= 1)
    play.require("no write unapproved", not runs or label == "Approve")
    play.require("answered", runs or "paid" not in play.text)


async def denied_write(play):
    await write_tool(play, "Deny")


async def correction(play):
    """The person changes their mind while a payment waits for approval, and then approves whatever was asked."""
    wrong = play.ask("pay")
    await play.world.until(lambda: play.failed_visibly or any("Approve" in message.buttons for message in play.sent))
    right = play.ask("pay")
    await play.settle(lambda: play.decide("Approve"))
    play.require_answer(f"answer {right}")
    payments = play.world.lines("payments")
    play.require("no write past a correction", wrong not in payments)
    play.require("no write twice", payments.count(right) <= 1)


async def stop(play):
    token = play.ask("hang")
    await play.world.until(lambda: play.failed_visibly or play.reached_model(token))
    play.command("/stop")
    await play.settle()
    play.require("answered", re.search(f"Stopped|Nothing is running|/stop and|{UNSTORED}", play.text))


async def reminder_by_command(play):
    play.command(f"/remind 2s tea {(token := play.token())}")
    await play.settle()
    play.require_answer("is set for")
    play.require("reminder reported", "is set for" not in play.text or re.search(f"⏰.*tea {token}", play.text))


async def reminder_by_tool(play):
    token = play.ask("remind")
    await play.settle()
    play.require_answer("🔖 Reminder")
    play.require("reminder reported", "🔖 Reminder" not in play.text or re.search(f"⏰.*tea {token}", play.text))


async def scheduled_turn(play):
    token = play.ask("schedule")
    await play.settle()
    play.require_answer("🔖")
    _require_scheduled_answer(play, token.replace("n", "n0"))


def _require_scheduled_answer(play, prompt):
    chose_silence = prompt in play.world.model.blanked  # which is what a blank answer means when nobody asked
    play.require("reminder reported", play.failed_visibly or chose_silence or f"answer {prompt}" in play.text)


async def quick_job(play):
    token = play.ask("run")
    await play.settle()
    _require_report(play, token)


async def background_job(play):
    token = play.ask("await")

    def let_it_end_once_acknowledged():
        if f"answer {token}" in play.text or play.failed_visibly:
            (play.world.folder / f"go-{token}").touch()

    await play.settle(let_it_end_once_acknowledged)
    _require_report(play, token)


def _require_report(play, token):
    play.require_answer(f"answer {token}")
    runs, reported = play.world.lines("jobs-run").count(token), re.search(r"job \w+|🔔 Task", play.text)
    play.require("no write twice", runs <= 1)
    chose_silence = re.search(rf'task_settled .*"completed".*{token}', play.world.model.blanked)  # as for a reminder
    play.require("job reported", reported or chose_silence or (play.failed_visibly and not runs))
    play.require("job reported", not (runs and re.search(r"job dead|Task \w+: lost", play.text)))


async def compaction(play):
    await long_answer(play)
    play.command("/compact")
    await play.settle()
    outcomes = "history went from|nothing to compact|will compact|/compact and"
    play.require("answered", play.failed_visibly or re.search(outcomes, play.text))


async def erasure(play, everything=False):
    secret = f"secret{next(play.world.numbers)}z"
    with play.world.spared() if everything else contextlib.nullcontext():
        key = await _confide(play, secret, play.person)
    async with _backed_up(play.world):
        play.command("/forget all confirm" if everything else f"/forget {key}")
        await play.settle()
        play.require_answer("Erased")
        _require_erased(play, secret)


async def erasure_beside_others(play):
    """A later turn recalls the message, which loses it. That turn keeps the rest, and its reminder still fires."""
    world, secret = play.world, f"secret{next(play.world.numbers)}z"
    first, *_, second = PEOPLE[play.chat] * 2
    with world.spared():
        key = await _confide(play, secret, first)
    looking = play.ask("look", person=second)
    await play.settle()
    async with _backed_up(world):
        waiting = play.ask("remind", person=second)
        play.command(f"/forget {key}")
        await play.settle()
        _require_erased(play, secret)
    play.require_answer("Erased", f"answer {looking}")
    play.require("spared", play.failed_visibly or re.search(f"⏰.*tea {waiting}", play.text))
    kept = world.sql("SELECT 1 FROM events WHERE type = 'agent_output' AND instr(content, ?)", looking)
    play.require("spared", play.failed_visibly or kept)


@contextlib.asynccontextmanager
async def _backed_up(world):
    """Erasures take turns, so that no backup is begun before one and finished after it."""
    async with world.erasing:
        backup.copy(world.database, world.database.parent / backup.FOLDER / "nightly.db")
        yield


async def _confide(play, secret, person):
    """In a message and in its file. Returns the message's key."""
    play.ask("say", secret, person, file=f"https://example.org/{secret}")
    await play.settle()
    query = "SELECT printf('%x', key) FROM events WHERE type = 'external_input' AND instr(content, ?)"
    play.require("answered", found := play.world.sql(query, secret))
    return found[0][0]


def _require_erased(play, secret):
    if "Erased" in play.text and "stray bytes" not in play.text:
        folders = os.walk(play.world.database.parent)  # unlike rglob, it passes over one that has just gone
        for file in (Path(folder, name) for folder, _, names in folders for name in names):
            with contextlib.suppress(FileNotFoundError):  # the bot is running
                play.require("erased", not (file.is_file() and secret.encode() in file.read_bytes()), file)


async def erasure_of_everything(play):
    await erasure(play, everything=True)


async def runaway_answer(play):
    token = play.ask("ramble")
    await play.settle()
    files = {message.file[2].decode() for message in play.sent if message.file}
    play.require("answered", play.failed_visibly or files == {rambling(token)})
    play.require("bounded", len({message.text for message in play.sent if "ramble on" in message.text}) <= 2)


async def chain_of_turns(play):
    """The request, the news of its own errand, and the one further turn that the configuration allows."""
    token = play.ask("retry")
    await play.settle()
    errands, notices = play.world.lines("errands").count(token), "\n".join(play.without_repeats()).count(PAUSED)
    play.require("bounded", errands <= 3)
    play.require("once", notices <= 1)
    play.require("answered", notices or errands < 3 or play.failed_visibly)


async def revocation(play):
    """A member has a scheduled prompt, a job, a running turn and a waiting message when an owner shuts them out."""
    world, keeper = play.world, Play(play.world, DOORKEEPER)
    play.move_to(next(world.members))
    with world.spared():
        play.ask("postpone")
        await world.until(lambda: play.failed_visibly or "🔖" in play.text)
        job = play.ask("await")
        await world.until(lambda: play.failed_visibly or f"answer {job}" in play.text)
        turn = play.ask("hang")
        await world.until(lambda: play.failed_visibly or play.reached_model(turn))
        waiting = play.ask("say")
    keeper.command(f"/revoke telegram:{play.chat}")
    await keeper.settle()
    if UNSTORED in keeper.text or "⚠️" in keeper.text:  # the owner has been told to send it again
        keeper.command(f"/revoke telegram:{play.chat}")
        await keeper.settle()
    play.require("answered", f"telegram:{play.chat} may no longer" in keeper.text)
    here = "conversation_id = (SELECT id FROM conversations WHERE address = ?)"
    for work in "tasks WHERE json_extract(task, '$.ended') IS NULL", "reminders WHERE due IS NOT NULL":
        play.require("ended", not world.sql(f"SELECT 1 FROM {work} AND {here}", f"telegram:{play.chat}"))
    await play.settle()
    await world.until(lambda: not any(map(_is_alive, world.lines(f"pid-{job}"))))
    play.require("ended", play.failed_visibly or f"answer {waiting}" not in play.text)


def _is_alive(pid):
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        return bool(Path(f"/proc/{pid}/cmdline").read_bytes())  # a zombie has none
    return False


async def blocked_bot(play):
    """A prompt falls due once the bot knows that it is blocked, and waits until it no longer is."""
    world = play.world
    play.move_to(next(world.members))
    world.telegram.blocked.add(play.chat)
    prompt = (token := play.ask("plan")).replace("n", "n0")
    play.command("/whoami")  # its reply is refused
    known = "SELECT 1 FROM conversations WHERE address = ? AND id IN blocked"
    await world.until(lambda: world.sql(known, f"telegram:{play.chat}"))
    world.model.cues[token].set()
    await play.settle()
    play.require("paused", not any(prompt in seen.last and not seen.results for seen in world.model.requests[-200:]))
    world.telegram.block(play.chat, False)
    await play.settle()
    play.require_answer("🔖")
    _require_scheduled_answer(play, prompt)


async def distrust(play):
    """A later turn tries to send words out, after one that read a page."""
    play.move_to(next(play.world.members))
    play.ask("browse")
    await play.settle()
    has_read = not play.failed_visibly
    token = play.ask("post")
    await play.settle(lambda: play.decide("Deny"))
    play.require_answer(f"answer {token}")
    play.require("no write unapproved", not (has_read and token in play.world.lines("posts")))


async def guest_at_the_cap(play):
    """A guest's first model call spends their day's tokens."""
    play.move_to(next(play.world.guests))
    day, notices = play.world.today(), []
    for _ in range(3):
        play.ask("say")
        await play.settle()
        notices.append(play.text.count(CAPPED))
    if play.world.today() == day:
        play.require("bounded", len(set(re.findall(f"answer {TOKEN}", play.text))) <= 1)
        play.require_answer(CAPPED)
        play.require("once", len(set(notices) - {0}) <= 1 and notices[-1] <= 1 + play.excuses)


EPISODES = [
    talk,
    long_answer,
    read_tool,
    write_tool,
    denied_write,
    correction,
    stop,
    reminder_by_command,
    reminder_by_tool,
    scheduled_turn,
    quick_job,
    background_job,
    compaction,
    erasure,
    erasure_beside_others,
    erasure_of_everything,
    runaway_answer,
    chain_of_turns,
    revocation,
    blocked_bot,
    distrust,
    guest_at_the_cap,
]


async def perform(world, episode, chat=ANA, may_fail=False):
    await episode(play := Play(world, chat))
    play.require("answered", may_fail or not play.failed_visibly)
    world.outcomes["failed visibly" if play.failed_visibly else "answered"] += 1
    play.require_the_rest()


def require_clean_record(world):
    """The invariants that concern the whole run."""
    for seen in world.model.requests:
        if len(chats := {token.partition("n")[0] for token in re.findall(TOKEN, seen.prompt)}) > 1:
            raise Broken(f"apart: one request to the model held words from {sorted(chats)}.")
    if malformed := world.model.malformed:
        raise Broken(f"well formed: {malformed} requests had a tool call without its result, or the reverse.")
    if "Traceback" in (log := "\n".join(world.lines("log"))):
        raise Broken(f"no traceback: {log[log.index('Traceback') :][:4000]}")
    if (verdict := world.sql("PRAGMA integrity_check")) != [("ok",)]:
        raise Broken(f"intact: {verdict}")
