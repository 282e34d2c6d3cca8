"""Finds the room for a message. A private one goes only where nobody but its person can read it."""

import asyncio
from collections import defaultdict
from contextlib import suppress

from adapters.matrix.api import object_at, path, text_at
from adapters.matrix.client import Audience, Client
from adapters.matrix.config import Place
from adapters.matrix.keystore import MEGOLM
from bot import Blocked, RetryLater

OPENING_SECONDS = 20


class Destinations:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._opened: dict[str, str] = {}  # the rooms that the bot has created and that no sync has shown yet
        self._opening: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    def rooms_tried(self, place: Place) -> list[str]:
        """Every room in which an earlier attempt at a message may have ended up."""
        return [room.id for room in self._client.rooms.of_person(place.chat)] if place.is_private else [place.chat]

    async def existing(self, place: Place, near: str | None = None) -> Audience | None:
        """The chat's room.

        Of a person's private rooms it is the one with the event `near`, or else the encrypted one last in use.
        """
        client = self._client
        if not place.is_private:
            return await client.group_audience(client.rooms.get(place.chat))
        rooms = [room for room in client.rooms.of_person(place.chat) if room.joined and room.is_private]
        rooms.sort(key=lambda room: not room.encrypted)
        if len(rooms) > 1 and (near := place.thread or near):
            rooms = [room for room in rooms if await client.event(room.id, near)] + rooms
        for room in rooms:
            if audience := await client.private_audience(room):
                return audience
        return None

    async def find_or_open(self, place: Place, near: str | None) -> Audience:
        """The chat's room. A person who has no private room is invited to one, unless they have walked out of one."""
        if audience := await self.existing(place, near):
            return audience
        person = place.chat
        async with self._opening[person]:
            rooms = [room for room in self._client.rooms.of_person(person) if room.is_private]
            if any(room.joined and room.person_is_in for room in rooms):
                raise RetryLater(f"The private room with {person} is changing.")  # the next sync says how
            if rooms:
                raise Blocked(f"{person} has left their room with the bot, or removed it. They can invite it again.")
            await self._open(person)
        if audience := await self.existing(place):
            return audience
        raise RetryLater(f"The new private room with {person} is not ready yet.")

    async def _open(self, person: str) -> None:
        api = self._client.api
        if person not in self._opened:
            devices = await api("POST", path("keys", "query"), {"device_keys": {person: []}})
            if object_at(devices, "failures"):
                raise RetryLater(f"The homeserver of {person} does not answer.")
            encryption = {"type": "m.room.encryption", "state_key": "", "content": {"algorithm": MEGOLM}}
            request = {
                "preset": "private_chat",
                "is_direct": True,
                "invite": [person],
                # Somebody whose apps have no keys could not read an encrypted room.
                "initial_state": [encryption] if object_at(devices, "device_keys", person) else [],
            }
            self._opened[person] = text_at(await api("POST", path("createRoom"), request), "room_id")
        with suppress(TimeoutError):
            async with asyncio.timeout(OPENING_SECONDS):
                await self._client.state.wait_for(lambda: self._client.rooms.get(self._opened[person]).person)
            del self._opened[person]
