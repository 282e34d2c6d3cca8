"""All that is outside the bot: Telegram, the model, and a supervisor that starts the process again when it dies."""

import asyncio
import contextlib
import itertools
import json
import multiprocessing
import os
import random
import re
import signal
import sqlite3
import time
from collections import Counter, defaultdict
from types import SimpleNamespace

from bot.testing import FakeModel, Reply, call, until
from tests.simulation import process
from tests.support.telegram import FakeTelegram, Refusal

OWNER, ANA, BO, DOORKEEPER, GROUP = 1, 2, 3, 4, -100
MEMBERS, GUESTS = range(1000, 1300), range(2000, 3000)  # each plays once, in a chat of their own
PEOPLE = {OWNER: [OWNER], ANA: [ANA], BO: [BO], GROUP: [ANA, BO, OWNER]}
TOKEN = r"c\d+n\d+x"  # every request bears one, which names its chat
PARAGRAPHS = 3
UNSTORED = "Cannot use the database"

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(["pytest", "tests.simulation.world", "tests.simulation.warm"])

_VERBS = "say|long|look|pay|remind|schedule|plan|postpone|run|await|hang|ramble|retry|browse|post"
_JOB_NEWS = r'"task_id": "(\w+)", "status": "(completed|failed|dead)"(?!, "note")'
_WORK = """SELECT conversation_id FROM inbox UNION SELECT conversation_id FROM turns
           UNION SELECT conversation_id FROM outbox WHERE status = 'pending'
           UNION SELECT conversation_id FROM reminders WHERE due IS NOT NULL
                 AND NOT (paused AND conversation_id IN blocked)
           UNION SELECT conversation_id FROM tasks WHERE closed IS NULL"""


class Weather:
    """Draws faults, and counts those that have struck."""

    def __init__(self, seed):
        self.random, self.chance, self.struck = random.Random(seed), 0, Counter()

    def draw(self, *faults):
        if self.random.random() >= self.chance:
            return None
        self.struck[fault := self.random.choice(faults)] += 1
        return fault


class Telegram(FakeTelegram):
    def __init__(self, clock, weather):
        super().__init__(clock)
        self._weather = weather
        self.receipts_lost = Counter()  # by chat

    def _inject(self, method):
        if method in ("getUpdates", "sendMessage"):
            match self._weather.draw("Telegram: HTTP 502", "Telegram: HTTP 429"):
                case "Telegram: HTTP 502":
                    raise Refusal(502, "<html>Bad Gateway</html>")
                case "Telegram: HTTP 429":
                    raise Refusal(429, retry_after=1)

    async def _api_sendMessage(self, params):
        message = await super()._api_sendMessage(params)
        if self._weather.draw("Telegram: message taken, receipt lost"):
            self.receipts_lost[int(params["chat_id"])] += 1
            raise Refusal(504)
        return message


class Model(FakeModel):
    """Its answer depends on the request alone, so a turn that is resumed gets what it would have got."""

    def __init__(self, weather):
        super().__init__()
        self._weather, self._outage = weather, 0
        self.malformed = 0
        self.blanked = ""  # the last messages of the requests that got a blank answer
        self.cues = defaultdict(asyncio.Event)  # by token

    def _refusal(self, seen):
        self.malformed += (refusal := super()._refusal(seen)) is not None
        return refusal

    async def next_step(self, seen):
        if self.steps:
            return self.steps.popleft()
        turn = list(itertools.takewhile(_is_not_an_answer, reversed(seen.messages)))[::-1]
        said = "\n".join(m["content"] for m in turn if m["role"] == "user")
        said = "".join(re.split(r"(?m)^\[evt_\w+\|\d{4}-", said, maxsplit=1)[1:])  # what follows the archive
        said = re.sub(r"(?m)^- .*", "", said)  # what recall adds from earlier turns
        asked = re.findall(rf"\b({_VERBS}) ({TOKEN})", said)
        if fault := self._fault(seen):
            return fault
        results = "\n".join(m["content"] for m in turn if m["role"] == "tool")
        if asked and not _has_acted(turn, " ".join(asked[-1])) and (action := await _act(*asked[-1], self.cues)):
            return action
        if UNSTORED in results:
            return f"A tool said: {UNSTORED}."
        if asked and asked[-1][0] == "retry":
            return "Trying again."
        words = [f"answer {token}" for _, token in asked]
        if "Paid." in results:
            words.append("paid")
        # With its id, since news that was met with silence is still above the next request.
        words += [f"job {status} {task}" for task, status in re.findall(_JOB_NEWS, said + results)]
        return ", ".join(words) or "Noted."

    def _fault(self, seen):
        if self._outage:
            self._outage -= 1
            return Reply(status=503)
        match self._weather.draw(
            *(f"model: {kind}" for kind in ("HTTP 500", "HTTP 429", "HTTP 400", "outage", "blank"))
        ):
            case "model: outage":
                self._outage = 5
                return Reply(status=503)
            case "model: blank":
                self.blanked += seen.last
                return Reply("")
            case str(fault):
                return Reply(status=int(fault[-3:]))
        return None


def _is_not_an_answer(message):
    return message["role"] != "assistant" or message.get("tool_calls")


def _has_acted(turn, request):
    """Results from before the request are an earlier turn's, which failed or ended with its receipt alone."""
    since = itertools.takewhile(lambda m: m["role"] != "user" or request not in m["content"], reversed(turn))
    return any(message["role"] == "tool" for message in since)


def rambling(token):
    """Six messages' worth."""
    return "\n\n".join(f"{token} {part} " + "ramble on " * 210 + "end" for part in range(6))


async def _act(verb, token, cues):
    match verb:
        case "long":
            return "\n\n".join(f"answer {token} part {part} " + "word " * 600 for part in range(PARAGRAPHS))
        case "ramble":
            return rambling(token)
        case "retry":
            return call("errand", name=token)
        case "look":
            return call("recall", query="please")
        case "pay":
            return call("pay", invoice=token)
        case "remind":
            return call("remind", text=f"tea {token}", in_seconds=2)
        case "schedule":
            return call("remind", text=f"say {token.replace('n', 'n0')}", in_seconds=2, run_agent=True)
        case "plan":
            await cues[token].wait()
            return await _act("schedule", token, cues)
        case "postpone":
            return call("remind", text=f"say {token.replace('n', 'n0')}", in_seconds=10**6, run_agent=True)
        case "browse":
            return call("browse")
        case "post":
            return call("post", words=token)
        case "run":
            return call("exec", command=f"echo {token} >> ../../../jobs-run")
        case "await":
            wait = f"until [ -e ../../../go-{token} ]; do sleep 0.01; done; exit 3"
            return call("exec", command=f"echo $$ > ../../../pid-{token}; echo {token} >> ../../../jobs-run; {wait}")
        case "hang":
            await asyncio.Event().wait()
    return None


def _chat_of(update):
    post = update.get("message") or update.get("my_chat_member") or update["callback_query"]["message"]
    return post["chat"]["id"]


class World:
    """The seed fixes the order of episodes and the draws. Which call meets which draw is up to the machine."""

    def __init__(self, folder, seed=0, *, bug=None):
        self.folder, self._bug = folder, bug
        self.database, self.outcomes = folder / "data" / "cardloop.db", Counter()
        self.random, self.weather = random.Random(seed), Weather(seed)
        self.numbers, self.deaths, self._origin = itertools.count(1), 0, time.time()
        clock = SimpleNamespace(now_ms=lambda: process.hurried_ms(self._origin))
        self.telegram, self.model = Telegram(clock, self.weather), Model(self.weather)
        self.members, self.guests, self.erasing = iter(MEMBERS), iter(GUESTS), asyncio.Lock()
        self.process = None

    async def __aenter__(self):
        async with contextlib.AsyncExitStack() as stack:
            await stack.enter_async_context(self.telegram)
            await stack.enter_async_context(self.model)
            self._install()
            self.start()
            stack.push_async_callback(self._stop)
            await self.until(lambda: self.telegram.called("getUpdates"))
            self._stack = stack.pop_all()
        return self

    async def __aexit__(self, *_):
        await self._stack.aclose()

    async def until(self, probe):
        return await until(probe, between=self._supervise)

    def kill(self):
        if self.process.exitcode is None:
            self.process.kill()

    def arm(self, spared, only, fault):
        (self.folder / "blown").unlink(missing_ok=True)
        plan = {"play": next(self.numbers), "spared": spared, "only": only, "fault": fault}
        (draft := self.folder / "fuse.new").write_text(json.dumps(plan))
        draft.rename(self.folder / "fuse")

    def blown(self):
        """The boundary at which the fault struck since `arm`."""
        return "".join(self.lines("blown"))

    def disarm(self):
        (self.folder / "fuse").unlink(missing_ok=True)

    @contextlib.contextmanager
    def spared(self):
        """A sweep does not strike what an episode only prepares. Other episodes cover that."""
        fuse, aside = self.folder / "fuse", self.folder / "fuse.aside"
        with contextlib.suppress(FileNotFoundError):
            fuse.rename(aside)
        yield
        with contextlib.suppress(FileNotFoundError):
            aside.rename(fuse)

    def today(self):
        return process.hurried_ms(self._origin) // 86_400_000

    def lines(self, name):
        return (self.folder / name).read_text().splitlines() if (self.folder / name).exists() else []

    def sql(self, query, *parameters):
        with contextlib.closing(sqlite3.connect(f"file:{self.database}?mode=ro", uri=True)) as db:
            return db.execute(query, parameters).fetchall()

    def is_quiet(self, chat):
        """Whether the bot has confirmed all that was sent there, and believes that it owes the chat nothing."""
        if any(_chat_of(update) == chat for update in self.telegram.pending):
            return False
        return not self.sql(f"SELECT 1 FROM conversations WHERE address = ? AND id IN ({_WORK})", f"telegram:{chat}")

    def _install(self):
        config = {
            "model": "m",
            "provider": "fake",
            "providers": {"fake": {"api_endpoint": self.model.url}},
            "adapters": {"telegram": {"api_base": self.telegram.url, "rate_limit": False}},
            "access": {
                "policy": "open",
                "owners": [f"telegram:{chat}" for chat in (OWNER, DOORKEEPER)],
                "allow": [f"telegram:{chat}" for chat in (ANA, BO, GROUP, *MEMBERS)],
                "messages_per_minute": 1000,
            },
            "timezone": "UTC",
            "budget": {"tokens_per_guest_per_day": 1},
            "recall": {"embeddings": "off"},
            "media": {"transcription": "off"},
            "profile": {"extract": False},
            "gate": [{"tool": "exec", "level": "always"}],
            "tasks": {"sandbox": "off", "dense_duration": 0.1, "stable_duration": "9d", "fake_dead_duration": "9d"},
            "agents": {"main": {"max_tokens": 8000, "max_unattended_turns": 1, "meditation": {"enabled": False}}},
        }
        (self.folder / "cardloop.yaml").write_text(json.dumps(config))

    def start(self):
        environment = os.environ | {"TELEGRAM_BOT_TOKEN": self.telegram.token}
        self.process = _FORKS.Process(target=process.live, args=(self.folder, environment, self._origin, self._bug))
        self.process.start()

    def _supervise(self):
        if (status := self.process.exitcode) is not None:
            assert status == -signal.SIGKILL, "\n".join(["The bot exited by itself:", *self.lines("log")[-30:]])
            self.deaths += 1
            self.start()

    async def _stop(self):
        self.kill()
        await until(lambda: self.process.exitcode is not None)
        for token in self.lines("jobs-run"):  # after a failure, some may still be waiting
            (self.folder / f"go-{token}").touch()
