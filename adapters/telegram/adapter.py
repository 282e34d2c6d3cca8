"""The Telegram adapter, which joins the receiving, sending and preview parts."""

import logging
from collections.abc import Sequence
from contextlib import aclosing

from aiogram.exceptions import TelegramAPIError, TelegramNotFound, TelegramUnauthorizedError
from aiogram.methods import GetChatAdministrators, GetChatMember, GetMe, GetWebhookInfo

from adapters.telegram.api import Api, Place, TelegramConfig
from adapters.telegram.previews import Previews
from adapters.telegram.receiving import BOT_NAME, Poller, Receiver
from adapters.telegram.rendering import Part, split
from adapters.telegram.sending import MessageSender, Pacer
from adapters.telegram.updates import is_present
from bot import Adapter, Attachment, ConfigError, Conversation, Gateway, Outgoing, Sender, Undeliverable
from bot import Config as BotConfig
from bot.kit.stream import StreamEvent

log = logging.getLogger(__name__)

ADMIN_CHECK_SECONDS = 10


class TelegramAdapter(Adapter[Part]):
    Config = TelegramConfig
    sends_files = True
    platform = "Telegram"

    def __init__(self, config: TelegramConfig, gateway: Gateway) -> None:
        super().__init__(config, gateway)
        self._api = Api(config)
        pacer = Pacer(gateway.clock, enabled=config.rate_limit)
        self._sender = MessageSender(self._api, gateway, pacer)
        self._previews = Previews(self._api, gateway.clock, pacer)
        self._receiver: Receiver | None = None

    @classmethod
    async def probe(cls, config: BotConfig, name: str, section: TelegramConfig, running: bool) -> str:
        api = Api(section)
        try:
            me, webhook = await api(GetMe()), await api(GetWebhookInfo())
        except (TelegramUnauthorizedError, TelegramNotFound):
            remedy = "Get the current one from @BotFather, and check api_base if you have set it."
            raise ConfigError(f"Telegram rejected the token in {section.token_env}. {remedy}") from None
        except TelegramAPIError as error:
            remedy = f"Check the network, or set adapters.{name}.proxy."
            raise ConfigError(f"Cannot reach Telegram ({error.message}). {remedy}") from None
        finally:
            await api.close()
        if webhook.url and not section.webhook_url:
            raise ConfigError(
                "Telegram sends this bot's messages to a webhook. If Cardloop set it, the next start removes it. If "
                "not, open https://api.telegram.org/bot<token>/deleteWebhook once, or give Cardloop its own bot."
            )
        return f"Telegram knows the bot as @{me.username}."

    async def listen(self) -> None:
        async with aclosing(Receiver(self._api, self.gateway)) as receiver:
            self._receiver = receiver
            if url := self._api.config.webhook_url:
                from adapters.telegram.webhook import Webhook  # brings in a web server

                await Webhook(self._api, self.gateway, receiver, url).run()
            else:
                await Poller(self._api, self.gateway, receiver).run()

    def split(self, message: Outgoing) -> Sequence[Part]:
        return split(message)

    async def send(self, conversation: Conversation, part: Part) -> None:
        if not (place := Place.parse(conversation.chat)):
            raise Undeliverable(f"{conversation.address} is not a Telegram chat. Use the number that /whoami shows.")
        await self._sender.send(place, part)

    async def fetch(self, attachment: Attachment) -> bytes:
        return await self._api.download(self.gateway.clock, attachment)

    def observe(self, conversation: Conversation, event: StreamEvent) -> None:
        self._previews.observe(conversation, event)

    async def bot_name(self) -> str:
        """The bot's name, or the last one stored: a turn that a restart takes up may run before Telegram answers."""
        return (self._receiver and self._receiver.bot_name) or str(await self.gateway.state.get(BOT_NAME) or "")

    async def is_admin(self, conversation: Conversation, sender: Sender) -> bool:
        place = Place.parse(conversation.chat)
        if not place or not place.is_group:
            return False
        if sender.address == conversation.group:  # only an anonymous admin can speak as the group
            return True
        try:
            # Unlike getChatMember, this works where the bot is no admin itself.
            admins = await self._api(GetChatAdministrators(chat_id=place.chat_id), ADMIN_CHECK_SECONDS)
        except TelegramAPIError as error:
            log.warning("Cannot list the admins of %s: %s", conversation.group, error.message)
            return False
        return any(sender.address == f"{self.gateway.name}:{admin.user.id}" for admin in admins)

    async def is_member(self, group: str, person: str) -> bool:
        place, user = (Place.parse(address.partition(":")[2]) for address in (group, person))
        if not (place and place.is_group and user) or user.is_group:
            return False
        try:
            asking = GetChatMember(chat_id=place.chat_id, user_id=user.chat_id)
            return is_present(await self._api(asking, ADMIN_CHECK_SECONDS))
        except TelegramAPIError as error:  # also the answer where the bot was removed, or may not see the members
            log.info("Cannot tell who is in %s: %s", group, error.message)
            return False

    async def close(self) -> None:
        await self._previews.close()
        await self._api.close()
