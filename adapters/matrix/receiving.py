"""The sync loop. The position advances only in the commit that stores a sync's messages and keys."""

import json
import logging
import secrets
from collections.abc import Collection

from adapters.matrix.api import REQUEST_SECONDS, MatrixError, object_at, path, text_at
from adapters.matrix.client import Client
from adapters.matrix.invitations import INVITATIONS, Invitations
from adapters.matrix.reading import Reader
from adapters.matrix.rooms import ROOMS, Room
from adapters.matrix.timeline import News, Timeline
from bot import Json, StoreError
from bot.kit.background import backoff

log = logging.getLogger(__name__)

POSITION = "position"
POLL_MS = 25_000
POLL_WHILE_WAITING_MS = 1000
FIRST_SYNC_SECONDS = 300
MAX_BACKOFF_SECONDS = 10


class Receiver:
    def __init__(self, client: Client, commands: Collection[str]) -> None:
        self._client, self._gateway, self._reader = client, client.gateway, Reader(client, commands)
        self._invitations = Invitations(client)
        self._began_at = self._gateway.clock.now_ms()
        self._position, self._filter = "", _new_filter()

    async def run(self) -> None:
        client, failures, is_signed_in, at_once = self._client, 0, False, True
        while True:
            try:
                if not is_signed_in:
                    await client.sign_in()
                    is_signed_in, self._position = True, client.state.get(POSITION) or ""
                await self._store(await self._sync(at_once))
                client.caught_up.set()
                if failures:
                    self._gateway.report(None)
                await self._do_chores()
                failures, at_once = 0, False
            except MatrixError as error:
                is_signed_in &= error.status != 401
                failures, at_once = failures + 1, True
                self._gateway.report(error.explained())
                await self._gateway.clock.sleep(error.after or backoff(failures, MAX_BACKOFF_SECONDS))
            except StoreError as error:
                failures, at_once = failures + 1, True
                self._gateway.report(f"New messages cannot be stored, so they wait on the homeserver. {error}")
                await self._gateway.clock.sleep(backoff(failures, MAX_BACKOFF_SECONDS))

    async def _sync(self, at_once: bool) -> Json:
        wait = 0 if at_once else POLL_WHILE_WAITING_MS if self._with_waiting() else POLL_MS
        seconds = FIRST_SYNC_SECONDS if at_once else wait / 1000 + REQUEST_SECONDS
        since = {"since": self._position} if self._position else {}
        api = self._client.api
        sync = await api("GET", path("sync"), None, seconds=seconds, timeout=wait, filter=self._filter, **since)
        if not text_at(sync, "next_batch"):
            raise MatrixError("a sync came without a position")
        return sync

    async def _store(self, sync: Json) -> None:
        client, news = self._client, News()
        joined, left, invited = (object_at(sync, "rooms", kind) for kind in ("join", "leave", "invite"))
        invitations, news.messages = await self._invitations.read(invited)
        known = client.rooms.stored()
        present = {room_id for room_id, room in known.items() if room["joined"]}
        await client.encryption.take_in(sync, {*present, *joined, *invitations})

        rooms: list[Room] = []
        age = None if self._position else self._gateway.clock.now_ms() - self._began_at
        for room_id in dict.fromkeys([*self._with_waiting(), *joined, *(present & {*left, *invited})]):
            rooms.append(room := client.rooms.get(room_id))
            timeline = Timeline(client, self._reader, room, news)
            await timeline.release_waiting()
            if update := joined.get(room_id) or left.get(room_id):
                await timeline.take_in(update, self._position, invitations.get(room_id), age)
            room.joined = room_id in joined or (room.joined and room_id not in left and room_id not in invited)
        await self._report(news)

        gone = [room_id for room_id in left if room_id not in joined and room_id not in invited]
        changes: Json = {INVITATIONS: {each: by for each, by in invitations.items() if each not in (*joined, *gone)}}
        for room in rooms:  # of a private room that it has left, the bot remembers not to invite the person again
            changes[ROOMS + room.id] = room.model_dump() if room.joined or room.last_private_message else None
        changes = {key: value or None for key, value in changes.items() if (value or None) != client.state.get(key)}
        # A sync with nothing but the bot's own messages is not worth a commit, since reading it again does no harm.
        if news.messages or changes or object_at(sync, "to_device").get("events") or not self._position:
            await client.state.commit(news.messages, changes | {POSITION: sync["next_batch"]})
        self._position = sync["next_batch"]
        for room_id in gone:
            client.encryption.room_keys.drop(room_id)

    async def _report(self, news: News) -> None:
        """Tell the bot what has become of its rooms. All of it can be repeated, if the commit after it fails."""
        client, moved = self._client, set()
        for room in news.entered:
            # Each room must name the other, or anybody could claim a group's history for a room of their own.
            if room.predecessor and not room.is_private and not (old := client.rooms.get(room.predecessor)).is_private:
                tombstone = await client.room_state(old.id, "m.room.tombstone")
                if old.joined and text_at(tombstone, "replacement_room") == room.id:
                    await self._gateway.moved(client.address(old.id), client.address(room.id))
                    moved.add(client.address(room.id))
        for membership in news.memberships:
            await self._gateway.joined(membership.model_copy(update={"added": membership.group not in moved}))
        for address in news.reachable:
            await self._gateway.reachable(address)

    async def _do_chores(self) -> None:
        """Do what the next sync need not wait for, if it fails."""
        await self._invitations.accept_allowed()
        try:
            await self._client.encryption.tend()
        except MatrixError as error:
            log.warning("The bot's Matrix keys were not renewed, which it will try again: %s", error)

    def _with_waiting(self) -> list[str]:
        return [room_id for room_id, room in self._client.rooms.stored().items() if room["waiting"]]


def _new_filter() -> str:
    """A filter for syncs that no earlier run has used.

    For two minutes Synapse answers a repeated sync from its cache, which would hide what has happened since.
    """
    nothing = {"not_types": ["*", secrets.token_hex(4)]}
    room = {"timeline": {"limit": 50}, "ephemeral": nothing, "account_data": nothing}
    return json.dumps({"presence": nothing, "account_data": nothing, "room": room})
