"""The part of a timeline that is only in memory: the answer that is being written, and who is reading."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from weakref import WeakValueDictionary

from cachetools import TTLCache

from bot.builtin.sessions import posts
from bot.core.chat import Attachment, Conversation, Outgoing
from bot.core.errors import CardloopError
from bot.core.events import EventType
from bot.core.host import Host
from bot.core.provenance import Origin
from bot.core.storage import Tx
from bot.kit import stream
from bot.runtime.approvals import DECIDED
from bot.store import events, inbox, outbox

CHANGED = "timeline.changed"
WATCHED_SECONDS = 5
MAX_WATCHED = 10_000
MAX_WAITING = 3
"""A browser opens six connections to a host for all its tabs together, so only this many requests may wait."""


@dataclass(slots=True)
class Draft:
    """What a running turn has streamed and not yet stored."""

    turn: int
    pieces: list[str] = field(default_factory=list)
    progress: dict[str, str] = field(default_factory=dict)
    """The newest word from each running call, by its id."""


class Live:
    """Implements `Timeline` for the web adapter."""

    def __init__(self, host: Host) -> None:
        self._store = host.store
        self.drafts: dict[int, Draft] = {}
        self._watched: TTLCache[int, bool] = TTLCache(MAX_WATCHED, WATCHED_SECONDS)
        self._stirs: WeakValueDictionary[int, asyncio.Event] = WeakValueDictionary()
        self._waiting: list[asyncio.Future[bool]] = []
        self._writes: set[asyncio.Task[None]] = set()
        self._is_closed = False
        for topic in CHANGED, inbox.INPUTS, inbox.COMMANDS, outbox.PENDING:
            host.store.subscribe(topic, self._stir)
        host.store.subscribe(DECIDED, self._stir_all)

    def observe(self, conversation: Conversation, event: stream.StreamEvent) -> None:
        if isinstance(event, stream.TurnStarted):
            self.drafts[conversation.id] = Draft(event.turn)
        elif draft := self.drafts.get(conversation.id):
            match event:
                case stream.TextDelta():
                    draft.pieces.append(event.text)
                case stream.Retrying() | stream.ToolDispatch() | stream.Remark() | stream.Answer():
                    draft.pieces.clear()
                case stream.ToolProgress():
                    draft.progress[event.id] = event.text
                case stream.Notice():
                    self._keep(_add_notice, conversation.id, draft.turn, event.text)
                case stream.TurnDone():
                    del self.drafts[conversation.id]
                    if text := "".join(draft.pieces).strip():
                        self._keep(_add_fragment, conversation.id, draft.turn, text)
        if not isinstance(event, stream.ReasoningDelta):
            self._stir(conversation.id)

    def is_watched(self, conversation: Conversation) -> bool:
        return conversation.id in self._watched

    async def fetch(self, attachment: Attachment) -> bytes:
        def read(tx: Tx) -> bytes | None:
            found = posts.select(tx, "ref = ? AND kind = 'upload'", attachment.ref)
            return posts.file_of(tx, found[0].id) if found else None

        if (data := await self._store.read(read)) is None:
            raise CardloopError("The file is no longer kept. Attach it again.")
        return data

    def watch(self, conversation_id: int) -> asyncio.Event:
        """Note that somebody is reading the chat, and return an event that its next change sets."""
        self._watched[conversation_id] = True
        return self._stirs.setdefault(conversation_id, asyncio.Event())

    async def wait(self, stir: asyncio.Event, seconds: float) -> bool:
        """Wait for a change, or that long. False if the request has had to give its place to a newer one."""
        if self._is_closed:
            return False
        self._waiting.append(place := asyncio.get_running_loop().create_future())
        if len(self._waiting) > MAX_WAITING:
            self._waiting.pop(0).set_result(False)
        changed = asyncio.create_task(stir.wait())
        try:
            await asyncio.wait([place, changed], timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
            return not place.done()
        finally:
            changed.cancel()
            with suppress(ValueError):
                self._waiting.remove(place)

    async def close(self) -> None:
        self._is_closed = True
        while self._waiting:
            self._waiting.pop().set_result(False)
        await asyncio.gather(*self._writes)

    def _stir(self, conversation_id: int) -> None:
        if stir := self._stirs.pop(conversation_id, None):
            stir.set()

    def _stir_all(self, _: int) -> None:
        for conversation_id in list(self._stirs):
            self._stir(conversation_id)

    def _keep(self, add: Callable[[Tx, int, int, str], None], conversation_id: int, turn: int, text: str) -> None:
        async def write() -> None:
            with suppress(CardloopError):  # the store reports its own trouble, and the turn's record is whole
                await self._store.write(add, conversation_id, turn, text)
            self._stir(conversation_id)

        self._writes.add(task := asyncio.create_task(write()))
        task.add_done_callback(self._writes.discard)


def _add_notice(tx: Tx, conversation_id: int, turn: int, text: str) -> None:
    """Keep a notice of the open turn, unless it has also been sent as a message."""
    same = "conversation_id = ? AND json_extract(message, '$.origin.turn') = ? AND json_extract(message, '$.text') = ?"
    if tx.history(conversation_id).open_turn() == turn and not posts.select(tx, same, conversation_id, turn, text):
        message = Outgoing(text=text, origin=Origin(conversation=conversation_id, turn=turn))
        posts.add(tx, conversation_id, "notice", message, tx.clock.now_ms(), events.next_key(tx) - 1)


def _add_fragment(tx: Tx, conversation_id: int, turn: int, text: str) -> None:
    """Keep what the turn had written, just before its end. A turn that will go on, or was erased, has no end."""
    for event in events.of_turn(tx, conversation_id, turn):
        if event.type is EventType.OUTPUT and event.unanswered:
            message = Outgoing(text=text, markdown=True, origin=Origin(conversation=conversation_id, turn=turn))
            posts.add(tx, conversation_id, "fragment", message, event.time, event.key - 1)
