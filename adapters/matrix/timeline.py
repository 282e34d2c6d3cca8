"""Goes through what one sync says of one room, in order, and works out what the bot is to store."""

import logging
from dataclasses import dataclass, field

from adapters.matrix.api import MatrixError, list_at, number_at, object_at, text_at
from adapters.matrix.client import MARK, Client
from adapters.matrix.reading import Reader, is_from_a_bot, redacted_id, thread_of
from adapters.matrix.rooms import Room, Waiting
from bot import Incoming, Json, Membership, StoreError
from bot.kit.text import well_formed

log = logging.getLogger(__name__)

KEY_WAIT_MS = 60_000
ORDER_WAIT_MS = 10_000
"""How long a message that waits for its key holds up its sender's later ones."""
MAX_WAITING = 5000


@dataclass(slots=True)
class News:
    """What a sync brings."""

    messages: list[Incoming] = field(default_factory=list)
    memberships: list[Membership] = field(default_factory=list)
    reachable: set[str] = field(default_factory=set)
    """The addresses of chats that may take messages again."""
    entered: list[Room] = field(default_factory=list)


class Timeline:
    """One room's part in one sync. It changes `room`, which the caller stores together with the news."""

    def __init__(self, client: Client, reader: Reader, room: Room, news: News) -> None:
        self._client, self._reader, self._room, self._news = client, reader, room, news
        self._now = client.gateway.clock.now_ms()

    async def take_in(self, update: Json, since: str, inviter: str | None, newer_than_ms: int | None) -> None:
        """Read the room's events. In the very first sync, only messages of less than that age count."""
        room, recent = self._room, list_at(update, "timeline", "events")
        state = list_at(update, "state", "events")
        missed = await self._missed(update, since) if since else []
        if room.joined:
            events = [*missed, *state, *recent]
        else:
            events = [*missed, *recent]
            start = max((at for at, event in enumerate(events, 1) if self._is_own_join(event)), default=0)
            await self._enter([*state, *events[:start]], inviter, is_new=bool(since))
            events = events[start:]
        answered = self._answered(events)
        for event in events:
            if "state_key" in event:
                await self._apply(event)
            elif room.joined and event["type"] == "m.room.redaction":
                room.waiting = [each for each in room.waiting if each.event != redacted_id(event)]
                await self._read(event, room.is_private)
            elif room.joined and event["sender"] != self._client.me and not is_from_a_bot(event):
                age = number_at(event, "unsigned", "age")
                is_new = newer_than_ms is None or (age is not None and age < newer_than_ms)
                if is_new and event["event_id"] not in answered:
                    await self._hear(event)

    async def release_waiting(self) -> None:
        """Read the waiting messages whose keys have come, and tell the senders of those that have waited in vain."""
        room, client = self._room, self._client
        waiting, room.waiting = room.waiting, []
        for each in waiting:
            is_overdue = abs(self._now - each.since) >= KEY_WAIT_MS
            lacks_key = each.key and not client.encryption.room_keys.has(room.id, each.sender, each.key)
            if self._is_held_up(each.sender) or (lacks_key and not is_overdue):
                room.waiting.append(each)
            elif not (event := await client.event(room.id, each.event)):
                continue
            elif opened := client.opened(room.id, event):
                await self._read(opened, each.private)
            elif is_overdue:
                await self._give_up(event, each.private)
            else:  # the key that the bot has begins at a later message
                room.waiting.append(each)

    async def _missed(self, update: Json, since: str) -> list[Json]:
        """The events that the sync left out, oldest first. In a room that is new, those since the bot joined."""
        timeline, missed = object_at(update, "timeline"), []
        has_join = not self._room.joined and any(map(self._is_own_join, list_at(timeline, "events")))
        if timeline.get("limited") and (start := text_at(timeline, "prev_batch")) and not has_join:
            async for event in self._client.history(self._room.id, **{"from": start, "to": since}):
                missed.append(event)
                if not self._room.joined and self._is_own_join(event):
                    break
        return missed[::-1]

    async def _enter(self, before: list[Json], inviter: str | None, is_new: bool) -> None:
        """Learn the room's state from what came up to the bot's joining. Nothing that was said then is read."""
        room, client = self._room, self._client
        own_join: Json = {}
        for event in (each for each in before if "state_key" in each):
            room.apply(event, client.me)
            own_join = event if (event["type"], event["state_key"]) == ("m.room.member", client.me) else own_join
        is_direct = room.last_private_message or object_at(own_join, "unsigned", "prev_content").get("is_direct")
        was_group = client.rooms.get(room.predecessor).shared_since is not None
        if was_group or (room.name and not is_direct):  # it is meant for others, who will be able to scroll back
            room.share(own_join)
        room.joined = True
        self._news.entered.append(room)
        self._may_be_reachable()
        if room.is_private:
            room.last_private_message = number_at(own_join, "origin_server_ts") or self._now
        elif is_new and own_join and room.shared_since is not None:  # one that the bot has just created is neither yet
            await self._report_joining(own_join, inviter or client.me, was_private=False)

    async def _apply(self, event: Json) -> None:
        room, me, was_private = self._room, self._client.me, self._room.is_private
        room.apply(event, me)
        membership = text_at(event, "content", "membership") if event["type"] == "m.room.member" else ""
        if membership:
            self._client.names.pop((room.id, event["state_key"]), None)
        if membership and event["state_key"] == me:
            room.joined = membership == "join"
        if room.is_private and not was_private:
            room.last_private_message = event["origin_server_ts"]
        if was_private and not room.is_private and room.joined:
            await self._report_joining(event, str(room.person), was_private=True)
        if event["type"] == "m.room.power_levels" or (membership == "join" and event["state_key"] in (me, room.person)):
            self._may_be_reachable()

    async def _hear(self, event: Json) -> None:
        room, sender, private = self._room, event["sender"], self._room.is_private
        if private:
            room.last_private_message = event["origin_server_ts"]
        opened = self._client.opened(room.id, event)
        if opened and not self._is_held_up(sender):
            await self._read(opened, private)
        elif len(room.waiting) >= MAX_WAITING:
            await (self._read(opened, private) if opened else self._give_up(event, private))
        else:
            key = None if opened else _key_of(event)
            if key and not any(each.key == key for each in room.waiting):
                await self._client.encryption.ask_for_key(room.id, event)
            room.waiting.append(
                Waiting(event=event["event_id"], sender=sender, since=self._now, private=private, key=key)
            )

    async def _read(self, event: Json, private: bool) -> None:
        try:
            self._news.messages += await self._reader.read(self._room, event, private)
        except (MatrixError, StoreError):
            raise
        except Exception as error:  # no event may block the rest. Only the type is logged: the text would quote it
            log.warning(
                "Skipped the Matrix event %s, which cannot be read (%s)", event["event_id"], type(error).__name__
            )

    async def _give_up(self, event: Json, private: bool) -> None:
        """Tell the sender, at most once a minute. In a group, where it may be mere talk, once for each key."""
        notice = await self._reader.unreadable(self._room, event, private)
        occasion = self._now // KEY_WAIT_MS if private else _key_of(event)
        self._news.messages.append(notice.model_copy(update={"id": f"{self._room.id} {event['sender']} {occasion}"}))

    async def _report_joining(self, event: Json, by: str, was_private: bool) -> None:
        room, client = self._room, self._client
        self._news.memberships.append(
            Membership(
                id=f"{event['event_id']} joined",
                group=client.address(room.id),
                title=room.name or room.id,
                by=await client.sender(room.id, by),
                was_private=was_private,
            )
        )

    def _answered(self, events: list[Json]) -> set[str]:
        """The ids of those events that the bot has already answered.

        A message is stored before it is answered, so one sync holds both only if the database has been turned back.
        An answer covers what its asker wrote before in that thread, unless it is to a command, which overtakes turns.
        """
        client, covered = self._client, set[tuple[str, str | None]]()
        answered = {text_at(event, "content", MARK, "answers") for event in events if event["sender"] == client.me}
        for event in reversed(events):
            if (who := (event["sender"], thread_of(event))) in covered:
                answered.add(event["event_id"])
            elif event["event_id"] in answered:
                body = text_at(client.opened(self._room.id, event), "content", "body")
                if not body.startswith(("!", "！", "/")):
                    covered.add(who)
        return answered

    def _may_be_reachable(self) -> None:
        room = self._room
        self._news.reachable.add(self._client.address(str(room.person) if room.is_private else room.id))

    def _is_held_up(self, sender: str) -> bool:
        waiting = (each for each in self._room.waiting if each.sender == sender)
        return any(abs(self._now - each.since) < ORDER_WAIT_MS for each in waiting)

    def _is_own_join(self, event: Json) -> bool:
        """Whether the bot entered the room here. A change of its name is a join too, but follows another."""
        is_own = (event["type"], event.get("state_key")) == ("m.room.member", self._client.me)
        before = text_at(event, "unsigned", "prev_content", "membership")
        return is_own and text_at(event, "content", "membership") == "join" and before != "join"


def _key_of(event: Json) -> str:
    return well_formed(text_at(event, "content", "session_id"))[:100] or "?"
