"""Polls for updates and hands them to the bot. An update is confirmed to Telegram only after it is stored."""

import logging
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from aiogram.exceptions import (
    TelegramAPIError,
    TelegramConflictError,
    TelegramNotFound,
    TelegramRetryAfter,
    TelegramUnauthorizedError,
)
from aiogram.methods import AnswerCallbackQuery, DeleteWebhook, GetChatMember, GetMe, GetWebhookInfo, SetMyCommands
from aiogram.types import BotCommand

from adapters.telegram.api import OWN_WEBHOOK, Api, Place, RawMethod
from adapters.telegram.updates import UPDATE_KINDS, Item, Moved, Unblocked, UpdateReader, blind_spot
from bot import ConfigError, Gateway, Incoming, Language, Membership, Role, StoreError
from bot.kit.adapters import TaskSet, cancel_all
from bot.kit.background import backoff
from bot.kit.text import clip

log = logging.getLogger(__name__)

BOT_NAME = "bot_name"
MAX_BACKOFF_SECONDS = 10
MAX_MENU_COMMANDS = 100
RIGHTS_CHECK_SECONDS = 5

POLL_SECONDS = 25
GRACE_SECONDS = 10


def is_update(raw: object) -> bool:
    return isinstance(raw, dict) and type(raw.get("update_id")) is int


class Receiver:
    """Hands updates to the bot, whether they were polled for or came by webhook."""

    def __init__(self, api: Api, gateway: Gateway) -> None:
        self._api, self._gateway = api, gateway
        self._reader: UpdateReader | None = None
        self.bot_name = ""
        self._tasks = TaskSet()
        self._rights_known: deque[str] = deque(maxlen=1000)  # groups

    async def connect(self) -> UpdateReader:
        """Learn who the bot is and publish its menu, the first time that this is called."""
        if not self._reader:
            me = await self._api(GetMe())
            log.info("Connected to Telegram as @%s", me.username)
            self.bot_name = f"{me.full_name} (@{me.username})"
            with suppress(StoreError):
                if await self._gateway.state.get(BOT_NAME) != self.bot_name:
                    await self._gateway.state.set(BOT_NAME, self.bot_name)
            self._tasks.start(self._publish_menu())
            self._reader = UpdateReader(self._gateway.name, me, self._gateway.clock)
        return self._reader

    async def store(self, updates: list[dict[str, Any]]) -> None:
        """Store the updates. Once this returns, they may be confirmed to Telegram."""
        reader = await self.connect()
        messages: list[Incoming] = []
        for item in _moves_first(list(map(reader.read, updates))):
            if isinstance(item, Incoming):
                if item.text.startswith("/") and not reader.me.can_read_all_group_messages:
                    await self._learn_rights(item, reader.me.id)
                messages.append(item)
            elif item:
                if messages:  # they came before the change, and may bear the old address
                    await self._gateway.accept(messages)
                    messages = []
                await self._apply(item)
        if messages:
            await self._gateway.accept(messages)
        for update in updates:
            match update:
                case {"callback_query": {"id": str(query_id)}}:
                    self._tasks.start(self._stop_spinner(query_id))

    async def _apply(self, change: Membership | Moved | Unblocked) -> None:
        match change:
            case Unblocked(address):
                await self._gateway.reachable(address)
            case Moved(old_address, new_address):
                await self._gateway.moved(old_address, new_address)
            case Membership():
                # Asked afresh, because people turn privacy mode off and then add the bot again.
                if change.blind_spot and (await self._api(GetMe())).can_read_all_group_messages:
                    change = change.model_copy(update={"blind_spot": None})
                await self._gateway.reachable(change.group)
                await self._gateway.joined(change)
                self._rights_known.append(change.group)

    async def _learn_rights(self, command: Incoming, bot_id: int) -> None:
        """Ask what the bot may see in a group.

        Telegram tells of that only when it changes, which may have been before the bot first ran.
        """
        group = command.group
        if not group or group in self._rights_known or not (place := Place.parse(group.partition(":")[2])):
            return
        with suppress(TelegramAPIError):  # the group's next command asks again
            member = await self._api(GetChatMember(chat_id=place.chat_id, user_id=bot_id), RIGHTS_CHECK_SECONDS)
            rights = Membership(
                id=f"{command.id}:rights",
                group=group,
                by=command.sender,
                added=False,
                blind_spot=blind_spot(member),
                language=command.language,
            )
            await self._gateway.joined(rights)
            self._rights_known.append(group)

    async def wait_out(self, error: TelegramAPIError | StoreError, failures: int) -> None:
        """Report a failure and pause before the next attempt."""
        self._gateway.report(self._explain(error))
        asked = error.retry_after if isinstance(error, TelegramRetryAfter) else None
        await self._gateway.clock.sleep(asked or backoff(failures, MAX_BACKOFF_SECONDS))

    async def aclose(self) -> None:
        await cancel_all(self._tasks)

    def _explain(self, error: TelegramAPIError | StoreError) -> str:
        """What to report while waiting. A fault that waiting cannot mend is raised instead."""
        config = self._api.config
        match error:
            case StoreError():
                return f"New messages cannot be stored, so they wait at Telegram (for up to 24 hours). {error}"
            case TelegramUnauthorizedError():
                raise ConfigError(
                    f"Telegram rejected the token in {config.token_env} (HTTP 401). "
                    f"Get the current one from @BotFather, set {config.token_env} and restart."
                ) from None
            case TelegramNotFound() if not self._reader:
                raise ConfigError(
                    f"Telegram knows no such bot (HTTP 404). Check the token in {config.token_env}, and api_base."
                ) from None
            case TelegramConflictError() if "webhook" in error.message.lower():
                return (
                    "Telegram sends this bot's messages to another program's webhook. If that is no longer used, open "
                    "https://api.telegram.org/bot<token>/deleteWebhook once; otherwise give Cardloop its own bot."
                )
            case TelegramConflictError():
                return "Another program is polling Telegram with this token. Stop it, or give each its own bot."
            case TelegramRetryAfter():
                return f"Telegram asked for a pause of {error.retry_after} s."
        return f"Cannot reach Telegram ({error.message}). Trying again; if this lasts, check the network and the proxy."

    async def _stop_spinner(self, query_id: str) -> None:
        with suppress(TelegramAPIError):  # a press made while the bot was off is too old to answer
            await self._api(AnswerCallbackQuery(callback_query_id=query_id))

    async def _publish_menu(self) -> None:
        commands = [command for command in self._gateway.commands if command.role < Role.OWNER][:MAX_MENU_COMMANDS]
        languages: dict[Language, str | None] = {"zh": "zh", "en": None}  # English is also everyone else's menu
        try:
            for language, code in languages.items():
                menu = [
                    BotCommand(command=command.name, description=clip(command.description(language), 256) or "…")
                    for command in commands
                ]
                await self._api(SetMyCommands(commands=menu, language_code=code))
        except TelegramAPIError as error:
            log.warning("Telegram's command menu stays as it was until the next start: %s", error.message)


def _moves_first(batch: list[Item]) -> Iterator[Item]:
    """Put a group's upgrade before the bot's joining of the supergroup, which Telegram may report first."""
    moves = {item.new_address: item for item in batch if isinstance(item, Moved)}
    for item in batch:
        if isinstance(item, Membership) and item.group in moves:
            yield moves[item.group]
            yield item.model_copy(update={"added": False})
        else:
            yield item


class GetRawUpdates(RawMethod[list[Any]]):
    """`getUpdates` without parsing, since aiogram refuses a whole batch if it cannot parse one update."""

    __api_method__ = "getUpdates"

    offset: int | None
    timeout: int
    allowed_updates: list[str] = UPDATE_KINDS


class Poller:
    """The long poll."""

    def __init__(self, api: Api, gateway: Gateway, receiver: Receiver) -> None:
        self._api, self._gateway, self._receiver = api, gateway, receiver
        self._offset: int | None = None

    async def run(self) -> None:
        failures, wait = 0, POLL_SECONDS
        while True:
            try:
                await self._poll(wait)
            except (TelegramAPIError, StoreError) as error:
                # A poll that returns at once shows the recovery at once. It would hide a rival poller, though.
                wait = POLL_SECONDS if isinstance(error, TelegramConflictError) else 0
                await self._receiver.wait_out(error, failures := failures + 1)
            else:
                if failures:
                    self._gateway.report(None)
                failures, wait = 0, POLL_SECONDS

    async def _poll(self, wait: int) -> None:
        await self._receiver.connect()
        try:
            updates = await self._api(GetRawUpdates(offset=self._offset, timeout=wait), wait + GRACE_SECONDS)
        except TelegramConflictError:
            if await self._remove_own_webhook():
                return
            raise
        updates = list(filter(is_update, updates)) if isinstance(updates, list) else []
        await self._receiver.store(updates)
        # No offset outlives its use: after a quiet week Telegram numbers updates afresh, possibly lower.
        self._offset = updates[-1]["update_id"] + 1 if updates else None

    async def _remove_own_webhook(self) -> bool:
        """Remove a webhook that an earlier run left, and say whether there was one. Its waiting updates are kept."""
        ours = await self._gateway.state.get(OWN_WEBHOOK)
        if not ours or (await self._api(GetWebhookInfo())).url != ours:
            return False
        await self._api(DeleteWebhook())
        await self._gateway.state.set(OWN_WEBHOOK, None)
        return True
