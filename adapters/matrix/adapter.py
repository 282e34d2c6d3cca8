"""The Matrix adapter, which joins the receiving, sending and preview parts."""

import logging
import secrets
from collections.abc import Sequence
from dataclasses import replace
from importlib.util import find_spec

from adapters.matrix.api import Api, MatrixError, number_at, text_at
from adapters.matrix.config import MatrixConfig, Place
from adapters.matrix.login import try_credentials
from adapters.matrix.rendering import Part, split
from bot import (
    Adapter,
    Attachment,
    CardloopError,
    ConfigError,
    Conversation,
    Gateway,
    Outgoing,
    Sender,
    SendId,
    Undeliverable,
)
from bot import Config as BotConfig
from bot.kit.extras import install_command
from bot.kit.stream import StreamEvent, TurnStarted

log = logging.getLogger(__name__)

ADMIN_LEVEL = 50  # what Matrix apps call a moderator


class MatrixAdapter(Adapter[Part]):
    Config = MatrixConfig
    sends_files = True
    platform = "Matrix, where a command is typed with ! in place of /"

    def __init__(self, config: MatrixConfig, gateway: Gateway) -> None:
        super().__init__(config, gateway)
        _require_extra()
        config.secret()  # a missing one should stop the start
        # These bring in nio, which `cardloop init` and the schema must do without.
        from adapters.matrix.client import Client
        from adapters.matrix.destinations import Destinations
        from adapters.matrix.drafts import Drafts
        from adapters.matrix.previews import Previews
        from adapters.matrix.receiving import Receiver
        from adapters.matrix.sending import MessageSender

        commands = {name for command in gateway.commands for name in (command.name, *command.aliases)}
        self._client = client = Client(config, gateway)
        destinations, drafts = Destinations(client), Drafts(client)
        self._receiver = Receiver(client, commands)
        self._previews = Previews(client, destinations, drafts)
        self._sender = MessageSender(client, destinations, drafts, commands, self._previews.rest)
        self._asked_in: dict[int, tuple[int, str]] = {}  # each conversation's latest turn, and the event that began it

    @classmethod
    async def probe(cls, config: BotConfig, name: str, section: MatrixConfig, running: bool) -> str:
        _require_extra()
        api = Api(section)
        try:
            await try_credentials(api)
        except MatrixError as error:
            raise ConfigError(f"{section.homeserver}: {error.explained()}") from None
        finally:
            await api.close()
        return f"The homeserver knows the bot as {section.user}."

    async def listen(self) -> None:
        self._previews.tidy_up()
        await self._receiver.run()

    def split(self, message: Outgoing) -> Sequence[Part]:
        return split(message)

    def stamp(self, part: Part, send_id: SendId) -> Part:
        return replace(part, send_id=send_id)

    async def send(self, conversation: Conversation, part: Part) -> None:
        if not (place := Place.parse(conversation.chat)):
            raise Undeliverable(f"{conversation.address} is not a Matrix chat. Use the address that /whoami shows.")
        send_id = part.send_id or SendId(secrets.token_hex(16), self.gateway.clock.now_ms())
        turn, asked_in = self._asked_in.get(conversation.id, (None, None))
        if not part.near and part.turn == turn:
            part = replace(part, near=asked_in)
        await self._sender.send(conversation, place, part, send_id)

    async def fetch(self, attachment: Attachment) -> bytes:
        from adapters.matrix.media import download

        try:
            await self._client.wait_until_connected()
        except MatrixError as error:
            raise CardloopError(error.explained()) from None
        return await download(self._client.api, self.gateway.clock, attachment)

    def observe(self, conversation: Conversation, event: StreamEvent) -> None:
        if isinstance(event, TurnStarted) and event.message_ids:
            self._asked_in[conversation.id] = event.turn, event.message_ids[-1]
        self._previews.observe(conversation, event)

    async def bot_name(self) -> str:
        return self._client.me

    async def is_admin(self, conversation: Conversation, sender: Sender) -> bool:
        if not conversation.group or not await self.is_member(conversation.group, sender.address):
            return False
        room, user = (address.partition(":")[2] for address in (conversation.group, sender.address))
        try:
            levels = await self._client.room_state(room, "m.room.power_levels")
        except MatrixError as error:
            log.warning("Cannot read the power levels of %s: %s", room, error)
            return False
        own = number_at(levels, "users", user)
        level = (number_at(levels, "users_default") or 0) if own is None else own
        return level >= ADMIN_LEVEL or user in self._client.rooms.get(room).creators

    async def is_member(self, group: str, person: str) -> bool:
        room, (adapter, _, user) = group.partition(":")[2], person.partition(":")
        if adapter != self.gateway.name:
            return False
        try:
            await self._client.wait_until_connected()
            # Of a room that the bot has left, the homeserver gives the members as they were then.
            members = [await self._client.room_state(room, "m.room.member", each) for each in (user, self._client.me)]
        except MatrixError as error:
            log.warning("Cannot ask who is in %s: %s", room, error)
            return False
        return all(text_at(member, "membership") == "join" for member in members)

    async def close(self) -> None:
        await self._previews.close()
        await self._client.api.close()


def _require_extra() -> None:
    if not (find_spec("nio") and find_spec("vodozemac")):
        raise ConfigError(f"Matrix needs the `matrix` extra. Run: {install_command('matrix')}")
