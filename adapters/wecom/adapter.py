"""The WeCom adapter, which joins the connection and the receiving, sending and streaming parts."""

import asyncio
from collections.abc import Sequence

from aiohttp import ClientSession

from adapters.wecom.connection import Connection, Pacer, WeComConfig, try_credentials
from adapters.wecom.downloads import Downloads
from adapters.wecom.receiving import Receiver
from adapters.wecom.rendering import Part, split
from adapters.wecom.sending import MessageSender
from adapters.wecom.streams import Streams
from bot import Adapter, Attachment, Conversation, Gateway, Outgoing, Sender
from bot import Config as BotConfig
from bot.kit.adapters import cancel_all
from bot.kit.secrets import require_secret
from bot.kit.stream import StreamEvent

CLOSING_SECONDS = 2


class WeComAdapter(Adapter[Part]):
    Config = WeComConfig
    shows_buttons = False
    sends_files = True
    platform = "WeCom"

    def __init__(self, config: WeComConfig, gateway: Gateway) -> None:
        super().__init__(config, gateway)
        secret = require_secret(config.secret_env, "the Secret of the WeCom bot")
        self._name = config.name or ""
        self._admins = {admin.rpartition(":")[2].strip().lower() for admin in config.admins}
        self._session = ClientSession(trust_env=True)
        self._connection = Connection(config, secret, gateway, self._session)
        self._downloads = Downloads(self._session, gateway.clock)
        self._receiver = Receiver(gateway, self._downloads, config.name)
        pacer = Pacer(gateway.clock, enabled=config.rate_limit)
        self._streams = Streams(self._connection, gateway, pacer)
        self._sender = MessageSender(self._connection, self._streams, pacer)
        self._connected: asyncio.Task[None] | None = None
        self._storing: asyncio.Task[None] | None = None

    @classmethod
    async def probe(cls, config: BotConfig, name: str, section: WeComConfig, running: bool) -> str | None:
        secret = require_secret(section.secret_env, "the Secret of the WeCom bot")
        if running:  # the only way to try them is to subscribe, which would evict it
            return None
        await try_credentials(section, secret)
        return "WeCom accepts bot_id and the secret."

    async def listen(self) -> None:
        # Both outlive this call, because the last sends need the connection after listening has been cancelled.
        self._storing = self._storing or asyncio.create_task(self._receiver.run())
        if not self._connected or self._connected.done():
            self._connected = asyncio.create_task(self._connection.run(self._receiver.receive))
        await asyncio.gather(asyncio.shield(self._connected), self._streams.finish_leftovers())

    def split(self, message: Outgoing) -> Sequence[Part]:
        return split(message)

    async def send(self, conversation: Conversation, part: Part) -> None:
        await self._sender.send(conversation, part)

    async def fetch(self, attachment: Attachment) -> bytes:
        return await self._downloads.fetch(attachment)

    def observe(self, conversation: Conversation, event: StreamEvent) -> None:
        self._streams.observe(conversation, event)

    async def bot_name(self) -> str:
        return self._name

    async def is_admin(self, conversation: Conversation, sender: Sender) -> bool:
        adapter, _, user = sender.address.partition(":")
        return adapter == self.gateway.name and user.lower() in self._admins

    async def close(self) -> None:
        await self._streams.close(CLOSING_SECONDS)
        await cancel_all([self._connected])
        await self._receiver.drain(CLOSING_SECONDS)
        await cancel_all([self._storing])
        await self._downloads.close()
        await self._session.close()
