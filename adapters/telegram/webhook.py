"""A webhook that answers 200 only after the bot has stored the update."""

import json
import logging
import re
import secrets

from aiogram.exceptions import TelegramAPIError, TelegramBadRequest
from aiogram.methods import GetWebhookInfo, SetWebhook
from aiohttp import web

from adapters.telegram.api import OWN_WEBHOOK, Api
from adapters.telegram.receiving import Receiver, is_update
from adapters.telegram.updates import UPDATE_KINDS
from bot import ConfigError, Gateway, StoreError
from bot.kit.secrets import protect, read_secret

log = logging.getLogger(__name__)

SECRET_HEADER = "X-Telegram-Bot-Api-Secret-Token"
MAX_BODY = 1024 * 1024
CHECK_SECONDS = 60


class Webhook:
    def __init__(self, api: Api, gateway: Gateway, receiver: Receiver, url: str) -> None:
        self._api, self._gateway, self._receiver, self._url = api, gateway, receiver, url
        self._secret = _secret(api.config.webhook_secret_env)
        self._registered = False

    async def run(self) -> None:
        app = web.Application(client_max_size=MAX_BODY)
        app.router.add_post("/{path:.*}", self._handle)  # a proxy may have rewritten the path
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
        await runner.setup()
        try:
            await self._bind(runner)
            await self._watch()
        finally:
            await runner.cleanup()

    async def _bind(self, runner: web.AppRunner) -> None:
        address = self._api.config.webhook_listen
        host, _, port = address.rpartition(":")
        try:
            await web.TCPSite(runner, host.strip("[]"), int(port)).start()
        except OSError as error:
            raise ConfigError(
                f"Telegram's webhook cannot listen on {address} ({error.strerror}). Choose another webhook_listen."
            ) from None

    async def _watch(self) -> None:
        failures = 0
        while True:
            try:
                self._gateway.report(await self._problem() if self._registered else await self._register())
            except (TelegramAPIError, StoreError) as error:
                await self._receiver.wait_out(error, failures := failures + 1)
            else:
                failures = 0
                await self._gateway.clock.sleep(CHECK_SECONDS)

    async def _register(self) -> str | None:
        await self._receiver.connect()
        await self._gateway.state.set(OWN_WEBHOOK, self._url)
        # With one connection, an update is stored before the next is sent, which keeps their order.
        request = SetWebhook(url=self._url, secret_token=self._secret, allowed_updates=UPDATE_KINDS, max_connections=1)
        try:
            await self._api(request)
        except TelegramBadRequest as error:  # not fatal: a new name may only be slow to resolve
            return (
                f"Telegram refused webhook_url ({error.message}). "
                "It needs a public https:// address on port 443, 80, 88 or 8443."
            )
        self._registered = True
        return None

    async def _problem(self) -> str | None:
        """Ask Telegram what is wrong with the webhook, since only it knows of the deliveries that never arrive."""
        info = await self._api(GetWebhookInfo())
        if info.url != self._url:
            return "Another program has changed this bot's webhook. Stop it or give it its own bot, then restart."
        failed_at = info.last_error_date.timestamp() if info.last_error_date else 0
        if info.pending_update_count and self._gateway.clock.now_ms() / 1000 - failed_at < 5 * CHECK_SECONDS:
            return (
                f"Telegram cannot deliver to the webhook ({info.last_error_message}), and keeps messages for 24 hours. "
                f"Check that webhook_url leads to {self._api.config.webhook_listen}."
            )
        return None

    async def _handle(self, request: web.Request) -> web.Response:
        given = request.headers.get(SECRET_HEADER, "")
        if not (given.isascii() and secrets.compare_digest(given, self._secret)):
            return web.Response(status=403)
        try:
            update = json.loads(await request.read())
        except (ValueError, RecursionError):
            update = None
        if not is_update(update):
            log.warning("Skipped a webhook request that holds no Telegram update")
            return web.Response()  # after any other answer it would come again, and hold up the rest
        try:
            await self._receiver.store([update])
        except (TelegramAPIError, StoreError) as error:
            log.warning("An update was not stored, so Telegram will send it again: %s", error)
            return web.Response(status=503)
        return web.Response()


def _secret(variable: str) -> str:
    secret = read_secret(variable) or secrets.token_urlsafe(32)
    if not re.fullmatch(r"[A-Za-z0-9_-]{16,256}", secret):
        raise ConfigError(f"{variable} must be 16 to 256 letters, digits, _ or -. Unset it to have one generated.")
    protect(secret)
    return secret
