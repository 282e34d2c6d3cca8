"""The message in which an answer is streamed. It is recorded before it is posted, so a crash leaves no stray one."""

import asyncio
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from weakref import WeakValueDictionary

from pydantic import BaseModel

from adapters.matrix.api import MatrixError, path
from adapters.matrix.client import Audience, Client
from adapters.matrix.rendering import related, replacing
from bot import Conversation, Json, SendId, StoreError, Tx

DRAFTS = "drafts/"


class Draft(BaseModel):
    turn: int
    room: str
    send_id: SendId
    event: str | None = None
    """Its id in the room, once that is known."""


class Drafts:
    """At most one draft for each chat, by the chat's address."""

    def __init__(self, client: Client) -> None:
        self._client, self._state = client, client.state
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    def is_in_use(self, address: str) -> bool:
        """Whether the chat has a draft, or may be about to."""
        return address in self._locks or bool(self._state.get(DRAFTS + address))

    @asynccontextmanager
    async def held(self, address: str) -> AsyncIterator[Draft | None]:
        """The chat's draft, which nobody else edits or begins meanwhile."""
        async with self._locks.setdefault(address, asyncio.Lock()):
            if draft := (stored := self._state.get(DRAFTS + address)) and Draft.model_validate(stored):
                draft.event = draft.event or await self._client.find_sent(draft.room, draft.send_id)
            yield draft or None

    async def show(self, chat: Conversation, turn: int, to: Audience, thread: str | None, content: Json) -> bool:
        """Post or edit the turn's draft, and say whether that was done. It never overtakes a waiting message."""
        client, key = self._client, DRAFTS + chat.address
        async with self.held(chat.address) as draft:
            if await client.gateway.host.store.read(_progress, chat.address) != (turn, []):
                return False
            if draft and draft.event and (draft.turn, draft.room) == (turn, to.room):
                await client.post(to, secrets.token_hex(16), replacing(draft.event, content))
                return True
            if draft:
                await self.remove(chat.address, draft)
            draft = Draft(turn=turn, room=to.room, send_id=SendId(secrets.token_hex(16), client.gateway.clock.now_ms()))
            await self._state.commit(changes={key: draft.model_dump()})
            draft.event = await client.post(to, draft.send_id.id, related(content, thread, None))
            self._state.put(key, draft.model_dump())
            return True

    async def release(self, address: str) -> None:
        """Record that the chat's draft has become a real message, or is gone."""
        self._state.put(DRAFTS + address, None)
        await self._state.commit()

    async def remove(self, address: str, draft: Draft) -> None:
        if draft.event:
            try:
                await self._client.api(
                    "PUT", path("rooms", draft.room, "redact", draft.event, draft.send_id.id + "x"), {}
                )
            except MatrixError as error:
                if not error.is_refusal:
                    raise
        await self.release(address)

    async def remove_abandoned(self) -> None:
        """Remove the drafts whose turns have ended with nothing to put in their place."""
        await self._client.caught_up.wait()
        for address in {*self._state.under(DRAFTS), *self._locks}:
            with suppress(MatrixError, StoreError):  # the end of the next turn tries again
                async with self.held(address) as draft:
                    open_turn, unsent = await self._client.gateway.host.store.read(_progress, address)
                    if draft and draft.turn not in (open_turn, *unsent):
                        await self.remove(address, draft)


def _progress(tx: Tx, address: str) -> tuple[int | None, list[int | None]]:
    """The chat's open turn, and the turn of each message that is on its way there."""
    if not (chat := tx.find_conversation(address)):
        return None, []
    unsent = [each.message.turn for each in tx.queues(chat.id).unsent() if each.status == "pending"]
    return tx.history(chat.id).open_turn(), unsent
