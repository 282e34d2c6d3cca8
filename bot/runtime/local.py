"""The adapter for front ends in this process: the terminal, the HTTP API, and programs that use the Python API."""

import asyncio
from collections.abc import Sequence
from itertools import count
from weakref import WeakSet, WeakValueDictionary

from cachetools import FIFOCache

from bot.core.adapter import Adapter, Gateway, Unreachable
from bot.core.chat import Conversation, Outgoing
from bot.core.config import AdapterConfig
from bot.kit.stream import Posted, StreamEvent, TurnDone, TurnStarted

MAX_UNREAD = 100_000
MAX_TURNS_REMEMBERED = 10_000


class Listener:
    """One front end's unread events, ending in None. It stops listening when the front end lets go of it."""

    def __init__(self, audience: WeakSet["Listener"], since: int) -> None:
        self.audience, self.since = audience, since
        self.unread: asyncio.Queue[StreamEvent | None] = asyncio.Queue()
        self.first_turn: int | None = None
        """It has seen this turn, and every later one, from the start."""
        self.last_turn: int | None = None
        audience.add(self)

    def offer(self, event: StreamEvent) -> None:
        if self.unread.qsize() >= MAX_UNREAD:
            self.unread.get_nowait()
        self.unread.put_nowait(event)

    def leave(self) -> list[StreamEvent]:
        """Stop listening now, and take out what is unread."""
        self.audience.discard(self)
        unread = [self.unread.get_nowait() for _ in range(self.unread.qsize())]
        self.unread.put_nowait(None)
        return [event for event in unread if event]


class LocalAdapter(Adapter[Outgoing]):
    def __init__(self, gateway: Gateway) -> None:
        super().__init__(AdapterConfig(rate_limit=False), gateway)
        self._audiences: WeakValueDictionary[str, WeakSet[Listener]] = WeakValueDictionary()
        self._moments = count(1)
        self._heard: FIFOCache[int, int] = FIFOCache(MAX_TURNS_REMEMBERED)
        """Recent turns that somebody heard to the end, each with the moment of that end."""
        self.polled: set[str] = set()
        """Prefixes of chats whose readers poll the history. There, a message that nobody hears is dropped."""

    def attach(self, address: str) -> Listener:
        return Listener(self._audiences.setdefault(address, WeakSet()), next(self._moments))

    def hang_up(self, address: str) -> None:
        """End every stream of this conversation, and drop what they have not read."""
        for listener in list(self._audiences.get(address, ())):
            listener.leave()

    async def listen(self) -> None:
        """Front ends hand over their messages themselves."""

    def split(self, message: Outgoing) -> Sequence[Outgoing]:
        return [message]

    async def send(self, conversation: Conversation, part: Outgoing) -> None:
        listeners, heard = list(self._audiences.get(conversation.address, ())), self._heard.get(part.turn or 0)
        if not (listeners or heard or conversation.chat.startswith(tuple(self.polled))):
            raise Unreachable("nobody has this conversation open")
        for listener in listeners:
            saw_it = part.turn and listener.first_turn and part.turn >= listener.first_turn
            if not (saw_it or (heard and listener.since > heard)):
                listener.offer(Posted(part))

    def observe(self, conversation: Conversation, event: StreamEvent) -> None:
        for listener in self._audiences.get(conversation.address, ()):
            if isinstance(event, TurnStarted):
                listener.first_turn, listener.last_turn = listener.first_turn or event.turn, event.turn
            elif isinstance(event, TurnDone) and listener.last_turn:
                self._heard[listener.last_turn] = next(self._moments)
            if listener.first_turn:
                listener.offer(event)

    async def close(self) -> None:
        for audience in self._audiences.values():
            for listener in audience:
                listener.unread.put_nowait(None)
