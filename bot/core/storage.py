"""How the store is reached. The SQL itself is in `bot.store`."""

import sqlite3
from collections.abc import Callable
from typing import Concatenate, ParamSpec, Protocol, TypeVar

from bot.core.clock import Clock

P = ParamSpec("P")
T = TypeVar("T")


class Db(sqlite3.Connection):
    """What a unit of work is handed. Units run on the store's thread, so they must not touch the event loop."""

    clock: Clock
    announced: list[tuple[str, int]]

    def announce(self, topic: str, conversation_id: int) -> None:
        """Tell the topic's subscribers, once this unit is committed, that the conversation has work for them."""
        self.announced.append((topic, conversation_id))


class Store(Protocol):
    async def read(self, work: Callable[Concatenate[Db, P], T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Run `work` on one snapshot of what is committed."""

    async def write(self, work: Callable[Concatenate[Db, P], T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Run `work` atomically and return once it is on disk. Cancelling the caller does not withdraw it."""

    async def persist(self, work: Callable[Concatenate[Db, P], T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Like `write`, but waits out a full disk or a locked file. For recording what has already happened."""

    async def scrub(self) -> None:
        """Remove what was erased from the copies of the database, and from its write-ahead log."""

    async def update_copies(self) -> None:
        """Carry erasures to the copies in `backups/`, and save them and revocations where a restore will look."""

    async def remove_fragments(self) -> None:
        """Rewrite the file, if an erasure may have left stray bytes in it."""

    def subscribe(self, topic: str, listener: Callable[[int], None]) -> None: ...
