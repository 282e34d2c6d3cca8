"""Turns an A2A message into a turn, and the turn's events into a task's."""

import asyncio
import hashlib
import json
import logging
import re
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack
from dataclasses import replace
from functools import partial
from weakref import WeakValueDictionary

from a2a.helpers import get_data_parts, get_text_parts, new_task
from a2a.server.agent_execution import AgentExecutor, RequestContext
from a2a.server.events import EventQueue
from a2a.server.tasks import TaskUpdater
from a2a.types import Message, Part, TaskState
from google.protobuf.json_format import MessageToDict

from bot import AgentConfig, CardloopError, Chat, Context, Conversation, Input, Refused, Role, Sender
from bot.features.subagents import alone, calling
from bot.features.subagents.a2a.recent import RecentTasks
from bot.features.subagents.config import Served
from bot.kit.secrets import redact
from bot.kit.stream import Answer, ApprovalRequest, Posted, Remark, StreamEvent, TextDelta, TurnDone, TurnStarted
from bot.kit.text import parse_command, well_formed
from bot.kit.web import Api

log = logging.getLogger(__name__)

MAX_CHARACTERS = 100_000
SUB_AGENT_COMMANDS = ("approve", "deny", "forget")  # the others steer the entry agent


class Executor(AgentExecutor):
    def __init__(self, api: Api, name: str, settings: Served) -> None:
        self._api, self._name, self._role = api, name, Role[settings.role.upper()]
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._turns: WeakValueDictionary[int, asyncio.Task[None]] = WeakValueDictionary()
        """A sub-agent's, by conversation. They run outside its loop, which is all that /forget stops by itself."""
        self.tasks = RecentTasks()

    async def execute(self, context: RequestContext, event_queue: EventQueue) -> None:
        task = TaskUpdater(event_queue, context.task_id or "", context.context_id or "")
        await event_queue.enqueue_event(new_task(task.task_id, task.context_id, TaskState.TASK_STATE_SUBMITTED))
        try:
            text, session = self._text(context.message or Message()), self._session(task.context_id)
            if _command(text) != "forget":  # its own receipt must outlast it
                self.tasks.tie(task.task_id, self._api.address(session))
            async with AsyncExitStack() as stack:
                chat, events = await self._begin(stack, session, text)
                await self._follow(task, chat, events, context.call_context.state["method"] == "SendStreamingMessage")
        except CardloopError as error:
            await task.reject(_words(task, str(error)))

    async def cancel(self, context: RequestContext, event_queue: EventQueue) -> None:
        """The SDK goes on to cancel `execute`, which stops the turn."""
        await TaskUpdater(event_queue, context.task_id or "", context.context_id or "").cancel()

    async def erase(self, conversation: Conversation) -> None:
        await self.tasks.erase(await self._api.host.store.read(lambda tx: tx.aliases(conversation.address)))
        if turn := self._turns.get(conversation.id):
            turn.cancel()
            await asyncio.wait([turn])

    def _session(self, context_id: str) -> str:
        if re.fullmatch(r"[\w-]{1,48}", context_id, re.ASCII):
            return f"a2a.{self._name}.{context_id}"
        return f"a2a.{self._name}:{hashlib.blake2s(context_id.encode(), digest_size=16).hexdigest()}"

    def _text(self, message: Message) -> str:
        texts, data = get_text_parts(message.parts), get_data_parts(message.parts)
        text = "\n".join([*texts, *(json.dumps(each, ensure_ascii=False) for each in data)])
        if not text.strip() or len(texts) + len(data) < len(message.parts):
            raise Refused("This agent takes text and data parts, and no files. Send it some text.")
        if (shown := MessageToDict(message.metadata).get("external_context")) and not parse_command(text):
            text += "\n\n" + calling.as_context(self._api.host, shown)
        if len(text) > MAX_CHARACTERS:
            raise Refused(f"A message may have {MAX_CHARACTERS:,} characters. Send it in parts.")
        return redact(text)

    async def _begin(self, stack: AsyncExitStack, session: str, text: str) -> tuple[Chat, AsyncIterator[StreamEvent]]:
        api, config = self._api, self._api.host.config
        is_ordinary = self._name == config.entry or _command(text) in SUB_AGENT_COMMANDS
        if not is_ordinary:
            await stack.enter_async_context(self._locks.setdefault(session, asyncio.Lock()))
        chat = api.chat(session, self._role)
        stack.push_async_callback(chat.close)
        if is_ordinary:
            return chat, await chat.exchange(text)
        ctx, sender = await api.context(session), Sender(address=chat.address, vouched=self._role)
        news = Input(text=text, time=api.host.clock.now_ms(), sender=sender, role=self._role)
        emit = partial(api.adapter.observe, ctx.conversation)
        ctx = await alone.begin(replace(ctx, sender=sender, role=self._role, inputs=(news,), emit=emit))
        work = self._turns[ctx.conversation.id] = asyncio.create_task(_sub_agents_turn(ctx, config.agents[self._name]))
        stack.push_async_callback(asyncio.wait, [work])
        stack.callback(work.cancel)
        return chat, chat.events()

    async def _follow(self, task: TaskUpdater, chat: Chat, events: AsyncIterator[StreamEvent], streams: bool) -> None:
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
                    case Posted():  # a command's reply, or news from between two requests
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
            if self._api.active:
                await (chat.cancel() if is_running else chat.withdraw())
            raise
        await task.failed(_words(task, "The bot stopped first. Send the message again when it is back."))


async def _sub_agents_turn(ctx: Context, agent: AgentConfig) -> None:
    ctx.emit(TurnStarted(ctx.turn or 0, ()))
    try:
        ctx.emit(Answer(await alone.answer(ctx, agent)))
        ctx.emit(TurnDone())
    except asyncio.CancelledError:
        ctx.emit(TurnDone(cancelled=True))
        raise
    except CardloopError as error:
        ctx.emit(TurnDone(str(error)))
    except Exception:
        log.exception("A served agent's turn in %s failed.", ctx.conversation.address)
        ctx.emit(TurnDone("The agent failed. The bot's log says why."))


def _command(text: str) -> str | None:
    return parsed[0] if (parsed := parse_command(text)) else None


def _part(text: str) -> Part:
    return Part(text=redact(well_formed(text)))


def _words(task: TaskUpdater, text: str) -> Message:
    return task.new_agent_message([_part(text)])
