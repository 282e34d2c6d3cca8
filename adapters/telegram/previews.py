"""Signs of life during a slow turn: "typing", and in a private chat a draft of the work or the answer so far."""

import asyncio
from dataclasses import dataclass, field
from typing import Any

from aiogram.exceptions import TelegramAPIError, TelegramBadRequest, TelegramNotFound, TelegramRetryAfter
from aiogram.methods import SendChatAction, SendMessageDraft

from adapters.telegram.api import Api, Place
from adapters.telegram.rendering import Part, render
from adapters.telegram.sending import Pacer
from bot import Clock, Conversation, Language
from bot.kit.activity import Activity
from bot.kit.adapters import TaskSet, cancel_all
from bot.kit.secrets import redact
from bot.kit.stream import (
    Answer,
    ApprovalRequest,
    ReasoningDelta,
    Retrying,
    StreamEvent,
    TextDelta,
    ToolDispatch,
    ToolProgress,
    ToolResult,
    TurnDone,
    TurnStarted,
)
from bot.kit.text import well_formed

SLOW_SECONDS = 0.7
CROWDED_SECONDS = 5
TICK_SECONDS = 1
MAX_SHOWN = 50
"""Turns with a preview at once. In a larger crowd they also begin later, since they slow the answers down."""
REQUEST_SECONDS = 5
TYPING_REFRESH_MS = 3500  # the sign lasts 5 s
DRAFT_REFRESH_MS = 20_000  # a draft lasts 30 s


@dataclass(slots=True)
class _Turn:
    draft_id: int
    language: Language
    activity: Activity = field(default_factory=Activity)
    pieces: list[str] = field(default_factory=list)
    paused: bool = False
    may_draft: bool = True
    drafted: str | None = None
    refresh_at: int = 0
    work: asyncio.TimerHandle | asyncio.Task[None] | None = None
    """Only a timer until the turn proves slow, so that a fast one costs no task."""


class Previews:
    def __init__(self, api: Api, clock: Clock, pacer: Pacer) -> None:
        self._api, self._clock, self._pacer = api, clock, pacer
        self._turns: dict[int, _Turn] = {}
        self._tasks = TaskSet()
        self._server_has_drafts = True

    def observe(self, conversation: Conversation, event: StreamEvent) -> None:
        if isinstance(event, TurnStarted):
            self._end(conversation.id)
            if not event.message_ids:  # nobody asked for this turn, and it may end in silence
                return
            draft_id = event.turn % (2**31 - 1) + 1
            started = self._turns[conversation.id] = _Turn(draft_id, conversation.settings.language)
            started.work = asyncio.get_running_loop().call_later(SLOW_SECONDS, self._begin, conversation, started)
        elif turn := self._turns.get(conversation.id):
            turn.activity.observe(event)
            match event:
                case TextDelta():
                    turn.pieces.append(event.text)
                    turn.paused = False
                case Answer() | TurnDone():
                    self._end(conversation.id)
                case Retrying() | ToolDispatch():
                    turn.pieces.clear()
                    turn.paused = False
                case ApprovalRequest():
                    turn.paused, turn.refresh_at = True, 0
                case ReasoningDelta() | ToolProgress() | ToolResult():
                    turn.paused = False

    async def close(self) -> None:
        for conversation_id in list(self._turns):
            self._end(conversation_id)
        await cancel_all(self._tasks)

    def _end(self, conversation_id: int) -> None:
        if (turn := self._turns.pop(conversation_id, None)) and turn.work:
            turn.work.cancel()

    def _begin(self, conversation: Conversation, turn: _Turn, has_waited: bool = False) -> None:
        if len(self._tasks) >= MAX_SHOWN or (len(self._turns) > MAX_SHOWN and not has_waited):
            turn.work = asyncio.get_running_loop().call_later(CROWDED_SECONDS, self._begin, conversation, turn, True)
        elif place := Place.parse(conversation.chat):
            turn.work = self._tasks.start(self._keep_showing(place, turn))

    async def _keep_showing(self, place: Place, turn: _Turn) -> None:
        while True:
            try:
                if not turn.paused:
                    await self._show(place, turn)
            except TelegramRetryAfter as error:
                self._pacer.hold_previews(error.retry_after)
            except TelegramAPIError:
                await self._clock.sleep(TYPING_REFRESH_MS / 1000)
            await self._clock.sleep(TICK_SECONDS)

    async def _show(self, place: Place, turn: _Turn) -> None:
        now, text = self._clock.now_ms(), "".join(turn.pieces).strip()
        text = text or turn.activity.line(turn.language)
        may_draft = self._server_has_drafts and turn.may_draft and not place.is_group
        if may_draft and (text or turn.drafted is not None):
            if (text != turn.drafted or now >= turn.refresh_at) and self._pacer.allows_preview(place):
                await self._draft(place, turn, text)
        elif now >= turn.refresh_at and self._pacer.allows_preview(place):
            typing = SendChatAction(chat_id=place.chat_id, message_thread_id=place.topic, action="typing")
            await self._api(typing, REQUEST_SECONDS)
            turn.refresh_at = now + TYPING_REFRESH_MS

    async def _draft(self, place: Place, turn: _Turn, text: str) -> None:
        """Show the message that is being written now. Without text, Telegram shows that the bot is thinking."""
        parts = render(redact(well_formed(text)), markdown=True) or [Part("")]
        entities: list[Any] = [entity.to_dict() for entity in parts[-1].entities if not entity.url]
        draft = SendMessageDraft(
            chat_id=place.chat_id,
            message_thread_id=place.topic,
            draft_id=turn.draft_id,
            text=parts[-1].text,
            entities=entities or None,
            can_stop=True,
        )
        try:
            await self._api(draft, REQUEST_SECONDS)
        except TelegramNotFound:
            self._server_has_drafts = False
        except TelegramBadRequest:
            turn.may_draft, turn.refresh_at = False, 0
        else:
            turn.drafted, turn.refresh_at = text, self._clock.now_ms() + DRAFT_REFRESH_MS
