"""Long polling that confirms an update to Telegram only after the bot has stored it."""

from typing import Any

from aiogram.exceptions import TelegramAPIError, TelegramConflictError
from aiogram.methods import DeleteWebhook, GetWebhookInfo

from adapters.telegram.api import OWN_WEBHOOK, Api, RawMethod
from adapters.telegram.receiving import Receiver, is_update
from adapters.telegram.updates import UPDATE_KINDS
from bot import Gateway, StoreError

POLL_SECONDS = 25
GRACE_SECONDS = 10


class GetRawUpdates(RawMethod[list[Any]]):
    """aiogram's own method refuses a whole batch if it cannot parse one update."""

    __api_method__ = "getUpdates"

    offset: int | None
    timeout: int
    allowed_updates: list[str] = UPDATE_KINDS


class Poller:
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
        """Whether an earlier run had left one. The updates that wait for it are kept."""
        ours = await self._gateway.state.get(OWN_WEBHOOK)
        if not ours or (await self._api(GetWebhookInfo())).url != ours:
            return False
        await self._api(DeleteWebhook())
        await self._gateway.state.set(OWN_WEBHOOK, None)
        return True
