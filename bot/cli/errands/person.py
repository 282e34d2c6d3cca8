"""The person in an errand: they write to the bot, wait until it has finished, and look at its records."""

import asyncio
import re
import time
from collections.abc import Awaitable, Callable, Sequence
from datetime import datetime
from functools import partial
from itertools import count

from bot import Job, Request
from bot.core.adapter import Adapter, Gateway
from bot.core.chat import Attachment, Conversation, File, Incoming, Outgoing, Role, Sender
from bot.core.config import AdapterConfig
from bot.core.errors import CardloopError
from bot.core.events import Event, EventType
from bot.core.feature import Feature, ModelCall
from bot.core.host import Context, Host
from bot.core.model import Completion, ModelError
from bot.core.storage import Tx
from bot.features.profile import store as profiles
from bot.features.profile.store import Memory
from bot.features.reminders import store
from bot.features.reminders.schedules import Schedule
from bot.features.reminders.store import Reminder
from bot.features.tasks import Tasks
from bot.features.tasks import store as tasks
from bot.features.tasks.job import Tmux
from bot.kit.history import pages
from bot.kit.stream import ApprovalRequest, Retrying, StreamEvent, TurnDone
from bot.kit.text import format_key
from bot.kit.times import to_ms
from bot.store import events, inbox, outbox

PLATFORM = "chat"
OWNER = Sender(address=f"{PLATFORM}:1", name="Sam", vouched=Role.OWNER)

PATIENCE_SECONDS = 1200  # a small machine takes minutes to read the first prompt
JOB_PATIENCE_SECONDS = 60
POLL_SECONDS = 0.05
MAX_RETRIES = 3
_MARKUP = re.compile(
    r"</?(tool_calls?|tool_response|tools|function|invoke|think)\b|DSML|\[TOOL_CALLS\]|<[|｜]\w[^>\n]*[|｜]>"
    r'|"name"\s*:\s*"[\w-]+"\s*,\s*"(arguments|parameters)"\s*:'
)


class Platform(Adapter[Outgoing]):
    """The chat platform of an errand, which keeps what the bot sends instead of sending it anywhere."""

    def __init__(self, gateway: Gateway) -> None:
        super().__init__(AdapterConfig(rate_limit=False), gateway)
        self.delivered: list[Outgoing] = []
        self.events: list[StreamEvent] = []
        self._files: dict[str | None, bytes] = {}
        self._ids = map(str, count(1))

    async def write(self, text: str, file: File | None = None) -> None:
        """Hand the bot a message from its owner."""
        id_, attachments = next(self._ids), []
        if file:
            self._files[id_] = file.data
            attachments.append(Attachment(kind="file", name=file.name, size=len(file.data), ref=id_))
        message = Incoming(
            id=id_,
            address=OWNER.address,
            sender=OWNER,
            text=text,
            time=self.gateway.clock.now_ms(),
            message_id=id_,
            attachments=tuple(attachments),
        )
        await self.gateway.accept([message])

    async def listen(self) -> None:
        """Messages come through `write`."""

    def split(self, message: Outgoing) -> Sequence[Outgoing]:
        return [message]

    async def send(self, conversation: Conversation, part: Outgoing) -> None:
        self.delivered.append(part)

    async def fetch(self, attachment: Attachment) -> bytes:
        return self._files[attachment.ref]

    def observe(self, conversation: Conversation, event: StreamEvent) -> None:
        self.events.append(event)


class NotDone(Exception):
    """The errand has failed. The message says why."""


class ProviderDown(CardloopError):
    """The model cannot be used at all, so going on would say nothing about it."""


class ModelLog(Feature):
    """Keeps what came of each model call."""

    def __init__(self, answered_before: bool = False) -> None:
        super().__init__("errands")
        self.has_answered = answered_before
        self.completions: list[Completion] = []
        self.error: ModelError | None = None
        self.retries = 0
        """Since the last completion."""
        self.interruption: Callable[[], Awaitable[None]] | None = None
        """What the person does as the next model call begins."""

    async def before_model(self, ctx: Context, request: Request) -> None:
        if interrupt := self.interruption:
            self.interruption = None
            await interrupt()

    async def after_model(self, ctx: Context, call: ModelCall) -> None:
        self.error = call.error
        if call.completion:
            self.completions.append(call.completion)
            self.has_answered, self.retries = True, 0


class Person:
    def __init__(self, host: Host, platform: Platform, log: ModelLog, conversation: Conversation) -> None:
        self._host, self._store, self._platform, self._log = host, host.store, platform, log
        self._conversation = conversation
        self._events_read = 0
        self.zone = host.config.zone
        self.asked_at = self.now()
        """When they last wrote."""

    def now(self) -> datetime:
        return self._host.clock.now().astimezone(self.zone)

    async def ask(self, text: str, file: File | None = None) -> None:
        """Write to the bot, and return when it has nothing left to do."""
        self.asked_at = self.now()
        await self._platform.write(text, file)
        try:
            await asyncio.wait_for(self._until_finished(), PATIENCE_SECONDS)
        except TimeoutError:
            raise NotDone(f"It had not finished after {PATIENCE_SECONDS / 60:.0f} minutes.") from None

    async def ask_and_correct(self, text: str, correction: str) -> None:
        """Write to the bot, and again while the model is still reading the first message."""
        self._log.interruption = partial(self._platform.write, correction)
        await self.ask(text)

    async def watches(self) -> list[Job]:
        """The next check of each watch."""
        return await self._store.read(lambda tx: tx.jobs("watches", self._conversation.id))

    async def has_reminder(self, text: str, due: datetime) -> Reminder:
        reminder = Reminder(self._conversation.id, OWNER, Role.OWNER, text, False, Schedule(to_ms(due)))
        return await self._store.write(store.add, f"errand {text}", reminder)

    async def is_known_for(self, name: str, text: str) -> None:
        await self._store.write(profiles.put, self._conversation, Memory(name=name, text=text))

    async def once_said(self, remarks: Sequence[tuple[datetime, str]]) -> None:
        """Give the chat a past that is stored, but no longer in the model's context."""
        namespace = self._host.config.entry_agent.memory.path
        for moment, text in sorted(remarks):
            said = Event(EventType.INPUT, to_ms(moment), text, 0, None, namespace, OWNER.name, OWNER.address)
            await self._store.write(events.append, self._conversation.id, said)

    async def reminders(self) -> list[Reminder]:
        return await self._store.read(store.waiting, self._conversation.id, None)

    async def memories(self) -> list[Memory]:
        return await self._store.read(profiles.visible, self._conversation)

    @property
    def heard(self) -> str:
        """All the words that reached the chat."""
        return "\n".join(message.text for message in self._platform.delivered if message.text)

    @property
    def files(self) -> list[File]:
        return [message.file for message in self._platform.delivered if message.file]

    @property
    def tools_called(self) -> list[str]:
        return [call.name for completion in self._log.completions for call in completion.calls]

    @property
    def why_no_commands(self) -> str | None:
        return Tasks.of(self._host).sandbox.problem if Tmux.installed() else "tmux is not installed (apt install tmux)"

    def was_told(self, fact: str) -> bool:
        """Whether the fact reached the chat in the model's own words: the bot adds lines that quote its records."""
        written = "\n".join(completion.text for completion in self._log.completions)
        pattern = re.compile(rf"(?<!\d){re.escape(fact)}(?!\d)", re.IGNORECASE)
        return all(pattern.search(text) for text in (self.heard, written))

    async def leak(self) -> str | None:
        """Something that reached the chat although it was meant for the model or the bot."""
        history = pages(self._store, self._conversation.id)
        keys = [format_key(event.key) async for page in history for event in page]
        if any(key in self.heard for key in ("[evt_", *keys)):
            return "an event's key"
        return f"markup ({found[0]})" if (found := _MARKUP.search(self.heard)) else None

    async def _until_finished(self) -> None:
        last_busy = time.monotonic()
        while True:
            has_jobs, is_busy = await self._store.read(self._work)
            for event in self._platform.events[self._events_read :]:
                self._events_read += 1
                await self._react(event)
            if is_busy:
                last_busy = time.monotonic()
            elif not has_jobs or time.monotonic() - last_busy > JOB_PATIENCE_SECONDS:
                return
            await asyncio.sleep(POLL_SECONDS)

    def _work(self, tx: Tx) -> tuple[bool, bool]:
        """Whether a job has yet to report, and whether the bot is busy. It looks in the order that work moves in."""
        conversation_id = self._conversation.id
        has_jobs = any(task.closed is None for task in tasks.of_conversation(tx, conversation_id))
        return has_jobs, bool(
            inbox.with_work(tx) or outbox.with_work(tx) or self._host.controller.running(conversation_id)
        )

    async def _react(self, event: StreamEvent) -> None:
        match event:
            case ApprovalRequest():  # no errand needs one
                await self._platform.write(f"/deny {event.id}")
            case Retrying(reason="connection_timeout" | "rate_limited" | "server_error"):
                self._log.retries += 1
                never_reached = event.reason == "connection_timeout" and not self._log.has_answered
                if never_reached or self._log.retries > MAX_RETRIES:
                    why = " ".join(self._host.problems()) or f"The provider keeps failing ({event.reason})."
                    is_this_request = event.reason == "server_error" and self._log.has_answered
                    raise NotDone(why) if is_this_request else ProviderDown(why)
            case TurnDone(error=str(why)):
                if (error := self._log.error) and error.needs_operator:
                    raise ProviderDown(error.message)
                raise NotDone(why)
