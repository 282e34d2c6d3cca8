"""Long polling that confirms an update to Telegram only after the bot has stored it."""

import asyncio
import logging
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any

from aiogram.exceptions import (
    TelegramAPIError,
    TelegramConflictError,
    TelegramNotFound,
    TelegramRetryAfter,
    TelegramUnauthorizedError,
)
from aiogram.methods import AnswerCallbackQuery, GetMe, SetMyCommands, TelegramMethod
from aiogram.types import BotCommand

from adapters.telegram.api import Api
from adapters.telegram.updates import UPDATE_KINDS, Moved, Reader, Unblocked
from bot.core.adapter import Gateway
from bot.core.chat import Incoming, Role
from bot.core.clock import backoff
from bot.core.errors import ConfigError, StoreError
from bot.core.words import Language, clip

log = logging.getLogger(__name__)

POLL_SECONDS = 25
GRACE_SECONDS = 10
LONGEST_BACKOFF = 10
MENU_LENGTH = 100


class GetRawUpdates(TelegramMethod[list[Any]]):
    """aiogram's own method refuses a whole batch if it cannot parse one update."""

    __returning__ = list[Any]
    __api_method__ = "getUpdates"

    offset: int | None
    timeout: int
    allowed_updates: list[str] = UPDATE_KINDS


class Poller:
    def __init__(self, api: Api, gateway: Gateway) -> None:
        self._api, self._gateway = api, gateway
        self._reader: Reader | None = None
        self._offset: int | None = None
        self._errands: set[asyncio.Task[None]] = set()

    async def run(self) -> None:
        failures, wait = 0, POLL_SECONDS
        try:
            while True:
                try:
                    await self._poll(wait)
                except (TelegramAPIError, StoreError) as error:
                    failures += 1
                    self._gateway.report(self._explain(error))
                    # A poll that returns at once shows the recovery at once. It would hide a rival poller, though.
                    wait = POLL_SECONDS if isinstance(error, TelegramConflictError) else 0
                    asked = error.retry_after if isinstance(error, TelegramRetryAfter) else None
                    await self._gateway.clock.sleep(asked or backoff(failures, LONGEST_BACKOFF))
                else:
                    if failures:
                        self._gateway.report(None)
                    failures, wait = 0, POLL_SECONDS
        finally:
            for errand in self._errands:
                errand.cancel()
            await asyncio.gather(*self._errands, return_exceptions=True)

    async def _poll(self, wait: int) -> None:
        self._reader = self._reader or await self._connect()
        updates = await self._api(GetRawUpdates(offset=self._offset, timeout=wait), wait + GRACE_SECONDS) or []
        updates = [update for update in updates if isinstance(update, dict) and type(update.get("update_id")) is int]
        await self._store(self._reader, updates)
        # No offset outlives its use: after a quiet week Telegram numbers updates afresh, possibly lower.
        self._offset = updates[-1]["update_id"] + 1 if updates else None
        for update in updates:
            match update:
                case {"callback_query": {"id": str(query_id)}}:
                    self._start(self._stop_spinner(query_id))

    async def _connect(self) -> Reader:
        me = await self._api(GetMe())
        log.info("Connected to Telegram as @%s", me.username)
        self._start(self._publish_menu())
        return Reader(self._gateway.name, me, self._gateway.clock)

    async def _store(self, reader: Reader, updates: list[dict[str, Any]]) -> None:
        messages: list[Incoming] = []
        for update in updates:
            match reader.read(update):
                case Incoming() as message:
                    messages.append(message)
                case Unblocked(address):
                    await self._gateway.reachable(address)
                case Moved(old_address, new_address):
                    if messages:  # they may still bear the old address
                        await self._gateway.accept(messages)
                        messages = []
                    await self._gateway.moved(old_address, new_address)
        if messages:
            await self._gateway.accept(messages)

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
                    "Telegram sends this bot's messages to a webhook. If nothing needs that any more, open "
                    "https://api.telegram.org/bot<token>/deleteWebhook once; otherwise give Cardloop its own bot."
                )
            case TelegramConflictError():
                return "Another program is polling Telegram with this token. Stop it, or give each its own bot."
            case TelegramRetryAfter():
                return f"Telegram asked for a pause of {error.retry_after} s."
        return f"Cannot reach Telegram ({error.message}). Trying again; if this lasts, check the network and the proxy."

    def _start(self, errand: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(errand)
        self._errands.add(task)
        task.add_done_callback(self._errands.discard)

    async def _stop_spinner(self, query_id: str) -> None:
        with suppress(TelegramAPIError):  # a press made while the bot was off is too old to answer
            await self._api(AnswerCallbackQuery(callback_query_id=query_id))

    async def _publish_menu(self) -> None:
        commands = [command for command in self._gateway.commands if command.role < Role.OWNER][:MENU_LENGTH]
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
