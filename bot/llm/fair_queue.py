"""A fair queue for something that only so many model calls may use at once."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

PEOPLE_IN_A_ROW = 7
"""While both wait, background work gets a turn after this many people, so that it cannot starve."""


@dataclass(slots=True, eq=False)
class _Ticket:
    size: int
    granted: asyncio.Event = field(default_factory=asyncio.Event)


@dataclass(slots=True)
class _Lane:
    """The calls of one priority. Its conversations take turns, however many calls each has waiting."""

    waiting: dict[int, deque[_Ticket]] = field(default_factory=dict)
    held: int = 0

    def first(self) -> _Ticket:
        return next(iter(self.waiting.values()))[0]

    def grant_first(self) -> None:
        conversation = next(iter(self.waiting))
        tickets = self.waiting.pop(conversation)
        ticket = tickets.popleft()
        if tickets:
            self.waiting[conversation] = tickets
        self.held += ticket.size
        ticket.granted.set()

    def leave(self, conversation: int, ticket: _Ticket) -> None:
        if ticket.granted.is_set():
            self.held -= ticket.size
            return
        self.waiting[conversation].remove(ticket)
        if not self.waiting[conversation]:
            del self.waiting[conversation]


class FairQueue:
    """Hands out `capacity` slots: to people before background work, and to conversations in turn."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._people, self._background = _Lane(), _Lane()
        self._people_in_a_row = 0

    @asynccontextmanager
    async def hold(self, conversation: int, attended: bool, size: int = 1) -> AsyncIterator[None]:
        """Wait for `size` slots and keep them meanwhile. `attended` says that a person is waiting."""
        if not size:
            yield
            return
        lane, ticket = self._people if attended else self._background, _Ticket(min(size, self._capacity))
        lane.waiting.setdefault(conversation, deque()).append(ticket)
        try:
            self._grant()
            await ticket.granted.wait()
            yield
        finally:
            lane.leave(conversation, ticket)
            self._grant()

    def _grant(self) -> None:
        while lane := self._next_lane():
            if self._people.held + self._background.held + lane.first().size > self._capacity:
                return
            overtakes = lane is self._people and self._background.waiting
            self._people_in_a_row = self._people_in_a_row + 1 if overtakes else 0
            lane.grant_first()

    def _next_lane(self) -> _Lane | None:
        # Background work stops at half the slots, so that a person who comes later finds one free.
        background_may = self._background.waiting and self._background.held * 2 < self._capacity
        if background_may and (not self._people.waiting or self._people_in_a_row >= PEOPLE_IN_A_ROW):
            return self._background
        return self._people if self._people.waiting else None
