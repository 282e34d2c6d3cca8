"""Shows a slow answer as it is written. Its stream ends with the outbox's text, or else with a note."""

import asyncio
import secrets
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, cast

from adapters.wecom.connection import Connection, Pacer, Refusal
from adapters.wecom.rendering import MAX_BYTES, safe_pieces
from bot import Conversation, Gateway, RetryLater, StoreError, Words
from bot.kit.activity import Activity
from bot.kit.adapters import TaskSet, cancel_all
from bot.kit.secrets import redact
from bot.kit.stream import (
    Answer,
    ApprovalRequest,
    Remark,
    Retrying,
    StreamEvent,
    TextDelta,
    ToolDispatch,
    TurnDone,
    TurnStarted,
)
from bot.kit.text import well_formed

SLOW_SECONDS = 1.0
TICK_SECONDS = 3
FINISH_BY_MS, EXPIRY_MS = 330_000, 360_000
CONFLICT = 6000
OPEN_STREAMS = "open_streams"

FOLLOWS = Words("(The answer will follow.)", "（回答稍后发送。）")
STOPPED = Words("(Interrupted.)", "（已中断。）")
NO_ANSWER = Words("(No answer.)", "（没有回答。）")


@dataclass(slots=True, eq=False)
class Stream:
    """One reply. WeCom has no other kind, so a quick one is a stream of a single frame."""

    conversation: Conversation
    request_id: str
    id: str = field(default_factory=lambda: secrets.token_hex(12))
    pieces: list[str] = field(default_factory=list)
    activity: Activity = field(default_factory=Activity)
    shown: str = ""
    opened_at: int | None = None
    ending: Words | None = None
    """Set when the answer will not come in this stream."""
    answered: bool = False
    conflicted: bool = False
    closed: bool = False
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    changed: asyncio.Future[None] | None = None

    def wake(self) -> None:
        if self.changed and not self.changed.done():
            self.changed.set_result(None)


class Streams:
    def __init__(self, connection: Connection, gateway: Gateway, pacer: Pacer) -> None:
        self._connection, self._gateway, self._clock, self._pacer = connection, gateway, gateway.clock, pacer
        self._running: dict[int, tuple[Stream, asyncio.TimerHandle]] = {}  # by conversation
        self._slow: dict[int, Stream] = {}  # by turn
        self._tasks = TaskSet()
        self._unfinished: dict[str, Any] = {}  # as stored: by stream, its request and its note for a crash

    def observe(self, conversation: Conversation, event: StreamEvent) -> None:
        if isinstance(event, TurnStarted) and event.message_ids and conversation.id not in self._running:
            stream = Stream(conversation, event.message_ids[-1])
            timer = asyncio.get_running_loop().call_later(SLOW_SECONDS, self._begin, event.turn, stream)
            self._running[conversation.id] = stream, timer
        elif conversation.id in self._running:
            stream, _ = self._running[conversation.id]
            stream.activity.observe(event)
            match event:
                case TextDelta():
                    stream.pieces.append(event.text)
                case Retrying() | ToolDispatch():
                    stream.pieces.clear()
                case Answer() if event.text.strip():
                    self._end(conversation, None)
                case ApprovalRequest() | Remark():  # or the answer would appear above it
                    self._end(conversation, FOLLOWS)
                case TurnDone():
                    self._end(conversation, STOPPED if event.cancelled else NO_ANSWER)

    def awaiting_answer(self, turn: int | None) -> Stream | None:
        stream = self._slow.get(turn) if turn is not None else None
        return stream if stream and not stream.ending else None

    async def deliver(self, stream: Stream, text: str) -> bool:
        """End the stream with the message. False if it must be pushed instead; after `RetryLater`, call this again."""
        stream.answered = True
        async with stream.lock:
            if stream.closed:
                return False
            self._pacer.take(stream.conversation.chat)
            delivered = True
            try:
                await self._frame(stream, text, finish=True)
            except Refusal as refusal:
                if refusal.code == CONFLICT and not stream.conflicted:
                    stream.conflicted = True
                    raise RetryLater(str(refusal)) from None
                delivered = False  # an unconfirmed frame may have finished it, but twice is better than never
            await self._forget(stream)
            return delivered

    async def finish_leftovers(self) -> None:
        """End the streams that a crash left open. Their turns go on in new ones."""
        with suppress(StoreError):
            left = cast(dict[str, list[str]], await self._gateway.state.get(OPEN_STREAMS) or {})
            for stream_id, (request_id, note) in left.items():
                if stream_id not in self._unfinished:
                    with suppress(Refusal, RetryLater):
                        await self._respond(request_id, stream_id, note, finish=True)
            if left:
                await self._save()

    async def close(self, seconds: float) -> None:
        for stream in self._slow.values():
            stream.ending = FOLLOWS  # the next start sends what is left in the outbox
            stream.wake()
        if tasks := set(self._tasks):
            await asyncio.wait(tasks, timeout=seconds)
            await cancel_all(tasks)

    def _end(self, conversation: Conversation, ending: Words | None) -> None:
        stream, timer = self._running.pop(conversation.id)
        timer.cancel()
        stream.answered, stream.ending = stream.answered or not ending, ending
        stream.wake()

    def _begin(self, turn: int, stream: Stream) -> None:
        self._slow[turn] = stream
        self._tasks.start(self._keep_showing(turn, stream))

    async def _keep_showing(self, turn: int, stream: Stream) -> None:
        try:
            while not stream.closed:
                stream.changed = asyncio.get_running_loop().create_future()
                async with stream.lock:
                    try:
                        await self._show(stream)
                    except Refusal:
                        await self._forget(stream)
                    except RetryLater:
                        if self._age(stream) >= EXPIRY_MS:
                            await self._forget(stream)
                await self._clock.wait(stream.changed, TICK_SECONDS)
        finally:
            del self._slow[turn]

    async def _show(self, stream: Stream) -> None:
        if stream.closed:
            return
        chat, language = stream.conversation.chat, stream.conversation.settings.language
        if stream.ending or self._age(stream) >= FINISH_BY_MS:
            if stream.opened_at is not None:
                self._pacer.take(chat)
                await self._frame(stream, (stream.ending or FOLLOWS)(language), finish=True)
            await self._forget(stream)
            return
        written = redact(well_formed("".join(stream.pieces))).strip() or stream.activity.line(language)
        text = safe_pieces(written.encode()[:MAX_BYTES].decode(errors="ignore"))[0] or "…"
        if text != stream.shown and not stream.answered:
            self._pacer.take(chat, preview=True)
            if stream.id not in self._unfinished:
                self._unfinished[stream.id] = [stream.request_id, FOLLOWS(language)]
                await self._save()
            await self._frame(stream, text, finish=False)
            stream.shown = text

    async def _frame(self, stream: Stream, text: str, *, finish: bool) -> None:
        stream.opened_at = stream.opened_at or self._clock.now_ms()
        await self._respond(stream.request_id, stream.id, text, finish=finish)

    async def _respond(self, request_id: str, stream_id: str, text: str, *, finish: bool) -> None:
        body = {"msgtype": "stream", "stream": {"id": stream_id, "content": text, "finish": finish}}
        await self._connection.request("aibot_respond_msg", body, request_id)

    def _age(self, stream: Stream) -> int:
        return self._clock.now_ms() - stream.opened_at if stream.opened_at else 0

    async def _forget(self, stream: Stream) -> None:
        stream.closed = True
        stream.wake()
        if self._unfinished.pop(stream.id, None):
            await self._save()

    async def _save(self) -> None:
        with suppress(StoreError):  # at worst, a crash leaves a stream to expire
            await self._gateway.state.set(OPEN_STREAMS, dict(self._unfinished) or None)
