"""Lets a running turn notice the messages that its person has sent since it began."""

import asyncio
from collections.abc import Awaitable, Sequence

from bot.core.chat import Input
from bot.core.host import Context
from bot.store import corrections, inbox

SENT_TOGETHER_MS = 2000


class Interrupted(Exception):
    """Messages are ready to join the turn, which then goes on from its last stored step."""


class Steering:
    """One turn's watch on the inbox. It reads nothing until something has arrived there."""

    def __init__(self, ctx: Context, is_stirred: bool) -> None:
        self.turn, self._host, self._conversation_id = ctx.turn, ctx.host, ctx.conversation.id
        self._is_stirred = is_stirred
        self._next_stir: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    def stir(self) -> None:
        """Take note that the inbox has changed."""
        self._is_stirred = True
        self._next_stir.set_result(None)
        self._next_stir = asyncio.get_running_loop().create_future()

    async def has_message(self) -> bool:
        return bool((await self._waiting()).rows)

    async def has_rest_of(self, inputs: Sequence[Input]) -> bool:
        """Whether the request itself has changed: by an edit, or by a forward or a file that was sent along with it."""
        last = inputs[-1].time
        return len(inputs) < corrections.MAX_BATCH and any(
            item.aside or (item.hold_until and abs(item.time - last) <= SENT_TOGETHER_MS)
            for _, item in (await self._waiting()).rows
        )

    async def give_way(self) -> None:
        """Raise `Interrupted` if messages wait, once the commands before them are done and no more is expected."""
        while True:
            stirred = self._next_stir
            if not (found := await self._waiting()).rows:
                return
            if not found.ready:
                await asyncio.wait([stirred])
            elif hold := inbox.seconds_to_hold(found.ready, self._host.clock.now_ms()):
                await self._host.clock.wait(stirred, hold)
            else:
                raise Interrupted

    async def unless_edited(self, work: Awaitable[None]) -> bool:
        """Await the work, and say whether it finished. It is cancelled as soon as an edit waits."""
        working, watching = asyncio.ensure_future(work), asyncio.create_task(self._until_edit())
        try:
            done, _ = await asyncio.wait([working, watching], return_when=asyncio.FIRST_COMPLETED)
            (working if working in done else watching).result()
            return working in done
        finally:
            working.cancel()
            watching.cancel()
            await asyncio.gather(working, watching, return_exceptions=True)

    async def _until_edit(self) -> None:
        while True:
            stirred = self._next_stir
            if any(item.aside for _, item in (await self._waiting()).rows):
                return
            await asyncio.wait([stirred])

    async def _waiting(self) -> corrections.Corrections:
        if not self._is_stirred:
            return corrections.Corrections([])
        return await self._host.store.read(corrections.waiting, self._conversation_id)
