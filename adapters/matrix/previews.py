"""Signs of life during a slow turn: "typing", and in a private chat the answer so far, in a message that is edited."""

import asyncio
import re
from contextlib import suppress
from dataclasses import dataclass, field

from adapters.matrix.api import MatrixError, path
from adapters.matrix.client import Client
from adapters.matrix.config import Place
from adapters.matrix.destinations import Destinations
from adapters.matrix.drafts import Drafts
from adapters.matrix.rendering import Part, pieces, text_content
from bot import Conversation, RetryLater, StoreError
from bot.kit.adapters import TaskSet, cancel_all
from bot.kit.secrets import redact
from bot.kit.stream import (
    Answer,
    ApprovalRequest,
    Retrying,
    StreamEvent,
    TextDelta,
    ToolDispatch,
    ToolResult,
    TurnDone,
    TurnStarted,
)
from bot.kit.text import well_formed

SLOW_SECONDS = 0.7
TICK_SECONDS = 1
TYPING_MS = 30_000
# Each edit is a message to the homeserver, and by default Synapse takes ten at once and then one every 5 s.
EDIT_PAUSES_MS = (2000, 3000, 5000, 8000)
REST_AFTER_LIMIT_MS = 60_000
_UNFINISHED_WORD = re.compile(r"(?<![!-~])[!-~]+\Z")  # it may be the start of a secret, which is masked only when whole


@dataclass(slots=True)
class _Turn:
    key: int
    deltas: list[str] = field(default_factory=list)
    paused: bool = False
    typing_in: str = ""
    typing_until: int = 0
    shown: str = ""
    edits: int = 0
    edit_at: int = 0
    timer: asyncio.TimerHandle | None = None
    woken: asyncio.Future[None] = field(default_factory=asyncio.Future)


class Previews:
    def __init__(self, client: Client, destinations: Destinations, drafts: Drafts) -> None:
        self._client, self._destinations, self._drafts = client, destinations, drafts
        self._clock, self._tasks = client.gateway.clock, TaskSet()
        self._turns: dict[int, _Turn] = {}
        self._drafts_from = 0

    def observe(self, conversation: Conversation, event: StreamEvent) -> None:
        turn = self._turns.get(conversation.id)
        match event:
            case TurnStarted() if turn and turn.key == event.turn:
                turn.deltas.clear()
            case TurnStarted():
                self._end(conversation.id)
                if event.message_ids:  # or nobody asked for this turn, and it may end in silence
                    turn = self._turns[conversation.id] = _Turn(event.turn)
                    loop = asyncio.get_running_loop()
                    turn.timer = loop.call_later(SLOW_SECONDS, self._begin, conversation, turn, event.message_ids[-1])
            case TextDelta() if turn:
                turn.deltas.append(event.text)
                turn.paused = False
            case Retrying() | ToolDispatch() | ToolResult() | ApprovalRequest() if turn:
                turn.deltas.clear()
                turn.paused = isinstance(event, ApprovalRequest)
            case Answer():
                self._end(conversation.id)
            case TurnDone():
                self._end(conversation.id)
                if self._drafts.is_in_use(conversation.address):
                    self.tidy_up()

    def tidy_up(self) -> None:
        self._tasks.start(self._drafts.remove_abandoned())

    def rest(self) -> None:
        """Leave the homeserver's rate limit to real messages for a while."""
        self._drafts_from = self._clock.now_ms() + REST_AFTER_LIMIT_MS

    async def close(self) -> None:
        for conversation_id in list(self._turns):
            self._end(conversation_id)
        await cancel_all(self._tasks)

    def _end(self, conversation_id: int) -> None:
        """Let the turn's task finish by itself. An edit that was cut off might arrive after the answer, and hide it."""
        if (turn := self._turns.pop(conversation_id, None)) and turn.timer:
            turn.timer.cancel()
            turn.woken.set_result(None)

    def _begin(self, conversation: Conversation, turn: _Turn, asked_in: str) -> None:
        if place := Place.parse(conversation.chat):
            self._tasks.start(self._keep_showing(conversation, place, turn, asked_in))

    async def _keep_showing(self, conversation: Conversation, place: Place, turn: _Turn, asked_in: str) -> None:
        while not turn.woken.done():
            try:
                if self._client.caught_up.is_set():
                    await self._show_typing(place, turn, asked_in)
                    await self._show_draft(conversation, place, turn, asked_in)
            except (MatrixError, RetryLater, StoreError):
                self.rest()
            await self._clock.wait(turn.woken, TICK_SECONDS)
        with suppress(MatrixError):
            await self._stop_typing(turn)

    async def _show_typing(self, place: Place, turn: _Turn, asked_in: str) -> None:
        if turn.paused:
            await self._stop_typing(turn)
        elif (now := self._clock.now_ms()) >= turn.typing_until:
            turn.typing_until = now + TYPING_MS * 2 // 3
            if audience := await self._destinations.existing(place, asked_in):
                turn.typing_in = audience.room
                await self._client.api("PUT", self._typing(audience.room), {"typing": True, "timeout": TYPING_MS})

    async def _stop_typing(self, turn: _Turn) -> None:
        room, turn.typing_in, turn.typing_until = turn.typing_in, "", 0
        if room:
            await self._client.api("PUT", self._typing(room), {"typing": False})

    def _typing(self, room: str) -> str:
        return path("rooms", room, "typing", self._client.me)

    async def _show_draft(self, conversation: Conversation, place: Place, turn: _Turn, asked_in: str) -> None:
        if not place.is_private or (now := self._clock.now_ms()) < max(turn.edit_at, self._drafts_from):
            return
        so_far = _UNFINISHED_WORD.sub("", redact(well_formed("".join(turn.deltas)))).strip()
        text = next(iter(pieces(so_far, markdown=True)), "")
        if text and text != turn.shown and (audience := await self._destinations.existing(place, asked_in)):
            content = text_content(Part(f"{text} …", markdown=True))
            if await self._drafts.show(conversation, turn.key, audience, place.thread, content):
                turn.shown, turn.edit_at = text, now + EDIT_PAUSES_MS[min(turn.edits, len(EDIT_PAUSES_MS) - 1)]
                turn.edits += 1
