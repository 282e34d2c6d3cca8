"""The adapter for front ends in this process: the terminal, and programs that use the Python API."""

import asyncio
from collections.abc import Sequence
from weakref import WeakSet

from bot.core.adapter import Adapter, Gateway, Unreachable
from bot.core.chat import Conversation, Outgoing
from bot.core.config import AdapterConfig
from bot.core.stream import Posted, StreamEvent, TurnDone, TurnStarted

MOST_UNREAD = 100_000


class Listener:
    """One front end's unread events. It stops listening when the front end lets go of it."""

    def __init__(self, address: str) -> None:
        self.address = address
        self.unread: asyncio.Queue[StreamEvent | None] = asyncio.Queue()
        self.first_turn: int | None = None
        """It has seen this turn, and every later one, from the start."""
        self.last_turn: int | None = None

    def offer(self, event: StreamEvent) -> None:
        if self.unread.qsize() >= MOST_UNREAD:
            self.unread.get_nowait()
        self.unread.put_nowait(event)


class LocalAdapter(Adapter[Outgoing]):
    def __init__(self, gateway: Gateway) -> None:
        super().__init__(AdapterConfig(rate_limit=False), gateway)
        self._listeners: dict[str, WeakSet[Listener]] = {}
        self._streamed: dict[str, int] = {}
        """The last turn at each address that somebody heard to its end, though they may have left since."""

    def attach(self, address: str) -> Listener:
        self._listeners.setdefault(address, WeakSet()).add(listener := Listener(address))
        return listener

    async def listen(self) -> None:
        """Front ends hand over their messages themselves."""

    def split(self, message: Outgoing) -> Sequence[Outgoing]:
        return [message]

    async def send(self, conversation: Conversation, part: Outgoing) -> None:
        if not (listeners := self._listeners.get(conversation.address)):
            if part.turn and part.turn == self._streamed.get(conversation.address):
                return
            raise Unreachable("nobody has this conversation open")
        for listener in listeners:
            if not (part.turn and listener.first_turn and part.turn >= listener.first_turn):
                listener.offer(Posted(part))

    def observe(self, conversation: Conversation, event: StreamEvent) -> None:
        for listener in self._listeners.get(conversation.address, ()):
            if isinstance(event, TurnStarted):
                listener.first_turn, listener.last_turn = listener.first_turn or event.turn, event.turn
            elif isinstance(event, TurnDone) and listener.last_turn:
                self._streamed[conversation.address] = listener.last_turn
            if listener.first_turn:
                listener.offer(event)

    async def close(self) -> None:
        for listeners in self._listeners.values():
            for listener in listeners:
                listener.unread.put_nowait(None)
