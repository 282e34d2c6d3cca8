"""Accepts invitations, but only from people who have access. The others wait, in case their sender is let in."""

import logging

from adapters.matrix.api import MatrixError, list_at, path, text_at
from adapters.matrix.client import Client
from bot import Conversation, Incoming, Json, Tx

log = logging.getLogger(__name__)

INVITATIONS = "invitations"
"""The sender of each open invitation by its room, oldest first."""
MAX_INVITATIONS = 200
RETRY_MS = 60_000


class Invitations:
    def __init__(self, client: Client) -> None:
        self._client, self._store, self._clock = client, client.gateway.host.store, client.gateway.clock
        self._retry_at: dict[str, int] = {}

    @property
    def stored(self) -> dict[str, str]:
        return self._client.state.get(INVITATIONS) or {}

    async def read(self, invited_to: Json) -> tuple[dict[str, str], list[Incoming]]:
        """The open invitations with a sync's new ones, and a /start from each stranger, which earns a pairing code."""
        client, now, new, senders = self._client, self._clock.now_ms(), {}, {}
        for room, shown in invited_to.items():
            events = list_at(shown, "invite_state", "events")
            members = {text_at(each, "state_key"): each for each in events if text_at(each, "type") == "m.room.member"}
            if inviter := text_at(members.get(client.me), "sender"):
                new[room] = inviter
                senders[room] = client.named(inviter, text_at(members.get(inviter), "content", "displayname"))
        allowed = await self._store.read(self._allowed, new) if new else []
        knocks = [
            Incoming(id=f"{room} {now}", address=sender.address, sender=sender, text="/start", time=now)
            for room, sender in senders.items()
            if room not in allowed
        ]
        # Strangers' invitations go first, so that a flood of them cannot push out one that will be accepted.
        ranked = sorted((self.stored | new).items(), key=lambda each: each[0] in allowed)
        return dict(ranked[-MAX_INVITATIONS:]), knocks

    async def accept_allowed(self) -> None:
        """Join the rooms. An invitation is removed by the sync that shows the bot in its room."""
        now = self._clock.now_ms()
        self._retry_at = {room: at for room, at in self._retry_at.items() if now < at}
        due = {room: inviter for room, inviter in self.stored.items() if room not in self._retry_at}
        for room in await self._store.read(self._allowed, due) if due else ():
            try:
                await self._client.api("POST", path("rooms", room, "join"), {})
            except MatrixError as error:
                log.warning("Cannot join %s, to which %s invited the bot: %s", room, due[room], error)
                self._retry_at[room] = now + round((error.after or 0) * 1000 or RETRY_MS)
                if error.is_refusal:
                    self._client.state.put(INVITATIONS, {each: by for each, by in self.stored.items() if each != room})

    def _allowed(self, tx: Tx, invitations: dict[str, str]) -> list[str]:
        """The rooms whose inviter has access: their own, or that of the room."""
        client = self._client
        return [
            room
            for room, inviter in invitations.items()
            if any(
                tx.role(client.named(inviter), Conversation(id=0, address="", group=group)) is not None
                for group in (None, client.address(room))
            )
        ]
