"""The bot's session on its homeserver: it reads rooms' events, and posts its own, encrypted where the room is."""

import asyncio
import json
import logging
from collections.abc import AsyncIterator, Collection
from contextlib import suppress
from dataclasses import dataclass

from cachetools import LRUCache

from adapters.matrix.api import REQUEST_SECONDS, Api, MatrixError, list_at, number_at, object_at, path, text_at
from adapters.matrix.config import MatrixConfig
from adapters.matrix.encryption import Encryption
from adapters.matrix.login import sign_in
from adapters.matrix.rooms import Room, Rooms
from adapters.matrix.state import State
from bot import Gateway, Json, RetryLater, Sender, SendId

log = logging.getLogger(__name__)

MARK = "cardloop.send"
"""In the outer content of each event that the bot posts: the send's `id`, and the message that it `answers`."""
PAGE = 100
CONNECT_SECONDS = 10
CLOCK_SLACK_MS = 3_600_000


@dataclass(frozen=True, slots=True)
class Audience:
    """Who can read a room just now."""

    room: str
    encrypted: bool
    people: Collection[str] = ()
    """For whom to encrypt."""


class Client:
    def __init__(self, config: MatrixConfig, gateway: Gateway) -> None:
        self.api, self.state, self.gateway, self.me = Api(config), State(gateway), gateway, config.user
        self.rooms = Rooms(self.state)
        self.encryption: Encryption
        self.caught_up = asyncio.Event()
        """Set once a sync has been stored, so that `rooms` knows what happened while the bot was off."""
        self.signed_in_at = 0
        self.names: LRUCache[tuple[str, str], str] = LRUCache(10_000)
        self._device: str | None = None

    async def sign_in(self) -> None:
        if self._device is None:
            await self.state.load()
            self._device = ""
        if (device := await sign_in(self.api, self.state)) != self._device:
            self.encryption, self._device = Encryption(self.api, self.state, device), device
        self.signed_in_at = self.gateway.clock.now_ms()
        await self.encryption.start()
        log.info("Connected to Matrix as %s. Device %s, key %s", self.me, device, self.encryption.fingerprint)

    async def wait_until_connected(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(CONNECT_SECONDS):
                await self.caught_up.wait()
        if not self.caught_up.is_set():
            raise MatrixError("the bot has not connected yet")

    def address(self, chat: str) -> str:
        return f"{self.gateway.name}:{chat}"

    async def sender(self, room: str, user: str) -> Sender:
        if (name := self.names.get((room, user))) is None:
            name = self.names[room, user] = text_at(await self.room_state(room, "m.room.member", user), "displayname")
        return self.named(user, name)

    def named(self, user: str, name: str = "") -> Sender:
        return Sender(address=self.address(user), name=name or user[1:].partition(":")[0], username=user[1:])

    async def room_state(self, room: str, kind: str, key: str = "") -> Json | None:
        return await self.api.find(path("rooms", room, "state", kind, key))

    async def event(self, room: str, event_id: str) -> Json | None:
        """An event as the homeserver holds it, or None if the bot may not see it."""
        is_id = event_id.startswith("$") and len(event_id) < 256 and event_id.isascii()
        return await self.api.find(path("rooms", room, "event", event_id)) if is_id else None

    def opened(self, room: str, event: Json) -> Json | None:
        """The event, decrypted if need be. None if that cannot be done yet."""
        is_sealed = event["type"] == "m.room.encrypted" and "ciphertext" in object_at(event, "content")
        return self.encryption.decrypt(room, event) if is_sealed else event

    async def history(self, room: str, **query: str) -> AsyncIterator[Json]:
        """A room's events, newest first. The keywords are those of the request for messages."""
        where = path("rooms", room, "messages")
        while True:
            try:
                page = await self.api("GET", where, None, seconds=REQUEST_SECONDS, dir="b", limit=PAGE, **query)
            except MatrixError as error:
                if error.code == "M_FORBIDDEN":
                    return
                raise
            for event in list_at(page, "chunk"):
                yield event
            # A page is empty if all its events are hidden from the bot, and more may follow it.
            if (end := text_at(page, "end")) in ("", query.get("from")):
                return
            query["from"] = end

    async def find_sent(self, room: str, send_id: SendId) -> str | None:
        """Look in the room for the event of an earlier attempt, and return its id."""
        async for event in self.history(room, filter=json.dumps({"senders": [self.me]})):
            if send_id.id in (text_at(event, "content", MARK, "id"), text_at(event, "unsigned", "transaction_id")):
                return str(event["event_id"])
            if (number_at(event, "origin_server_ts") or 0) < send_id.since - CLOCK_SLACK_MS:
                break
        return None

    async def private_audience(self, room: Room) -> Audience | None:
        """Ask whether a private room still is one, with its person in it. The last sync may be out of date."""
        now = room.model_copy(deep=True)
        try:
            async with self.api.request("GET", path("rooms", room.id, "state"), REQUEST_SECONDS) as response:
                events = await self.api.answer(response, list)
        except MatrixError as error:
            if error.is_refusal:
                return None
            raise
        for event in events:
            now.apply(event, self.me)
        return Audience(room.id, now.encrypted, [str(now.person)]) if now.is_private and now.person_is_in else None

    async def group_audience(self, room: Room) -> Audience:
        if not room.encrypted:
            try:
                await self.api("GET", path("rooms", room.id, "state", "m.room.encryption", ""))
            except MatrixError as error:
                if error.code == "M_NOT_FOUND":  # no other failure shows that the room is unencrypted
                    return Audience(room.id, encrypted=False)
                raise
        members = object_at(await self.api("GET", path("rooms", room.id, "joined_members")), "joined")
        return Audience(room.id, encrypted=True, people=members.keys() - {self.me})

    async def post(
        self, to: Audience, send_id: str, content: Json, *, kind: str = "m.room.message", answers: str | None = None
    ) -> str:
        """Post an event, and return its id. The homeserver drops a repeat of `send_id`, whatever its content."""
        if to.encrypted:
            relation = {"m.relates_to": content["m.relates_to"]} if "m.relates_to" in content else {}
            kind, content = "m.room.encrypted", await self.encryption.encrypt(to.room, to.people, kind, content)
            content |= relation
        mark = {"id": send_id} | ({"answers": answers} if answers else {})
        posted = await self.api("PUT", path("rooms", to.room, "send", kind, send_id), content | {MARK: mark})
        if not (event_id := text_at(posted, "event_id")):
            raise RetryLater("The homeserver did not confirm a message.")
        return event_id
