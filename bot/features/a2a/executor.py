"""Turns an A2A message into a turn, and the turn's events into a task's."""

import asyncio
import hashlib
import json
import re
from collections.abc import AsyncIterator, Collection
from contextlib import AsyncExitStack
from functools import partial
from weakref import WeakValueDictionary

from a2a.helpers import get_data_parts, get_text_parts, new_task
from a2a.server.agent_execution import AgentExecutor, RequestContext
from a2a.server.context import ServerCallContext
from a2a.server.events import EventQueue
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from a2a.types import Message, Part, Task, TaskState
from google.protobuf.json_format import MessageToDict

from bot import CardloopError, Chat, Host, Refused, Role
from bot.features.a2a import rounds
from bot.features.a2a.config import Served
from bot.features.subagents import as_context
from bot.kit.secrets import redact
from bot.kit.stream import Answer, ApprovalRequest, Posted, Remark, StreamEvent, TextDelta, TurnDone, TurnStarted
from bot.kit.text import parse_command, well_formed
from bot.kit.web import Api

MAX_CHARACTERS = 100_000
MAX_TASKS = 200
SUB_AGENT_COMMANDS = ("approve", "deny", "forget")  # the others steer the entry agent


class RecentTasks(InMemoryTaskStore):
    """A served agent's latest tasks. The conversation is in the database, so these are only for callers that poll."""

    def __init__(self) -> None:
        super().__init__()
        self._addresses: dict[str, str | None] = {}
        """By task, oldest first. None once it is erased, so that its last update cannot bring it back."""

    def tie(self, task_id: str, address: str) -> None:
        """Record that the task holds words from that conversation."""
        self._addresses[task_id] = address

    async def erase(self, addresses: Collection[str]) -> None:
        for task_id in [task_id for task_id, address in self._addresses.items() if address in addresses]:
            self._addresses[task_id] = None
            await self.delete(task_id, ServerCallContext())

    async def save(self, task: Task, context: ServerCallContext) -> None:
        self._addresses[task.id] = address = self._addresses.pop(task.id, "")
        if address is not None:
            await super().save(task, context)
        while len(self._addresses) > MAX_TASKS:
            del self._addresses[oldest := next(iter(self._addresses))]
            await self.delete(oldest, context)


class Executor(AgentExecutor):
    """Runs the tasks of one served agent. Each A2A context is a session of the web adapter."""

    def __init__(self, name: str, settings: Served, is_entry: bool) -> None:
        self.name, self.settings, self.is_entry = name, settings, is_entry
        self.tasks = RecentTasks()
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        """By session. A sub-agent's messages wait here, so that each gets a turn of its own."""

    async def execute(self, context: RequestContext, event_queue: EventQueue) -> None:
        task = TaskUpdater(event_queue, context.task_id or "", context.context_id or "")
        await event_queue.enqueue_event(new_task(task.task_id, task.context_id, TaskState.TASK_STATE_SUBMITTED))
        api: Api = context.call_context.state["api"]
        streams = context.call_context.state["method"] == "SendStreamingMessage"
        try:
            text, session = _text(api.host, context.message or Message()), self._session(task.context_id)
            if _command(text) != "forget":  # its own receipt must outlast it
                self.tasks.tie(task.task_id, api.address(session))
            async with AsyncExitStack() as stack:
                chat, events = await self._begin(api, stack, session, text)
                await _follow(api, task, chat, events, streams)
        except CardloopError as error:
            await task.reject(_words(task, str(error)))

    async def cancel(self, context: RequestContext, event_queue: EventQueue) -> None:
        """Mark the task as cancelled. The SDK goes on to cancel `execute`, which stops the turn."""
        await TaskUpdater(event_queue, context.task_id or "", context.context_id or "").cancel()

    def _session(self, context_id: str) -> str:
        if re.fullmatch(r"[\w-]{1,48}", context_id, re.ASCII):
            return f"a2a.{self.name}.{context_id}"
        return f"a2a.{self.name}:{hashlib.blake2s(context_id.encode(), digest_size=16).hexdigest()}"

    async def _begin(
        self, api: Api, stack: AsyncExitStack, session: str, text: str
    ) -> tuple[Chat, AsyncIterator[StreamEvent]]:
        """Store the message, and return its open chat and the events of its turn."""
        is_ordinary = self.is_entry or _command(text) in SUB_AGENT_COMMANDS
        if not is_ordinary:
            await stack.enter_async_context(self._locks.setdefault(session, asyncio.Lock()))
        chat = api.chat(session, Role[self.settings.role.upper()])
        stack.push_async_callback(chat.close)
        return chat, await (chat.exchange(text) if is_ordinary else chat.submit(text, {rounds.AGENT: self.name}))


def _text(host: Host, message: Message) -> str:
    texts, data = get_text_parts(message.parts), get_data_parts(message.parts)
    text = "\n".join([*texts, *(json.dumps(each, ensure_ascii=False) for each in data)])
    if not text.strip() or len(texts) + len(data) < len(message.parts):
        raise Refused("This agent takes text and data parts, and no files. Send it some text.")
    if (shown := MessageToDict(message.metadata).get("external_context")) and not parse_command(text):
        text += "\n\n" + as_context(host, shown)
    if len(text) > MAX_CHARACTERS:
        raise Refused(f"A message may have {MAX_CHARACTERS:,} characters. Send it in parts.")
    return redact(text)


async def _follow(api: Api, task: TaskUpdater, chat: Chat, events: AsyncIterator[StreamEvent], streams: bool) -> None:
    """Pass the turn's events on to the task until it ends. Cancelling this stops or withdraws the turn."""
    streamed, is_running, refusal = "", False, None
    remarks: list[str] = []
    answer = partial(task.add_artifact, artifact_id="answer", name="answer")
    try:
        async for event in events:
            match event:
                case TurnStarted():
                    is_running = True
                    await task.start_work()
                case TextDelta() if streams:  # others would get each piece as a part, to be joined by newlines
                    await answer([_part(event.text)], append=bool(streamed))
                    streamed += event.text
                case Remark():
                    remarks.append(event.text)
                case Answer():  # it replaces what was streamed if that held more, such as "let me look"
                    whole = "\n\n".join(filter(None, [*remarks, event.text]))
                    is_whole = whole == streamed
                    await answer([_part("" if is_whole else whole)], append=is_whole, last_chunk=True)
                case Posted():  # a command's reply, or a message from between two requests
                    await task.add_artifact([_part(event.message.text)], name="message", last_chunk=True)
                    refusal = event.message.text if event.message.failed else None
                case ApprovalRequest():
                    how = f"/approve {event.id} or /deny {event.id}"
                    await task.start_work(_words(task, f"Waiting for {how}: {event.name} {event.arguments}"))
                case TurnDone():
                    error = event.error or (None if is_running else refusal)
                    is_running = False
                    end = task.cancel if event.cancelled else task.failed if error else task.complete
                    await end(_words(task, error) if error else None)
                    return
    except asyncio.CancelledError:
        if api.active:
            await (chat.cancel() if is_running else chat.withdraw())
        raise
    await task.failed(_words(task, "The bot stopped first. Send the message again when it is back."))


def _command(text: str) -> str | None:
    return parsed[0] if (parsed := parse_command(text)) else None


def _part(text: str) -> Part:
    return Part(text=redact(well_formed(text)))


def _words(task: TaskUpdater, text: str) -> Message:
    return task.new_agent_message([_part(text)])
