"""One account's long poll."""

import asyncio
import logging
from contextlib import suppress

from pydantic import BaseModel

from adapters.wechat.api import STALE, Api, ApiError, TimedOut
from adapters.wechat.logins import Login, fingerprint
from adapters.wechat.updates import Update, read_update
from adapters.wechat.window import Window, Windows
from bot import CardloopError, Gateway, Incoming, Json, Sender, Words
from bot.kit.background import backoff

log = logging.getLogger(__name__)

POLL_SECONDS = 35
STALE_PAUSE_SECONDS = 3600
UNKNOWN_QUOTE = "(An earlier message, whose words WeChat did not pass on.)"
EXPIRED = Words(
    "The WeChat login of {who} has expired. On the bot's machine, run `cardloop login {name}` and scan again.",
    "{who} 的微信登录已过期。请在机器人所在的机器上运行 `cardloop login {name}` 并重新扫码。",
)


class Progress(BaseModel):
    cursor: str = ""
    user: str = ""
    told_of_expiry: str = ""
    """The fingerprint of the token that the owners were told about."""


async def stored_progress(gateway: Gateway, login: Login) -> Progress:
    return Progress.model_validate(await gateway.state.get(f"account:{login.id}") or {"user": login.user})


class Poller:
    def __init__(self, api: Api, gateway: Gateway, windows: Windows, login: Login) -> None:
        self._api, self._gateway, self._windows, self.login = api, gateway, windows, login
        self.problem: str | None = None
        self._hold_seconds: float = POLL_SECONDS

    async def run(self) -> None:
        with suppress(ApiError):
            await self._api.call(self.login.base, self.login.token, "msg/notifystart", {})
        failures = 0
        while True:
            try:
                await self._poll_until_failure()
            except Exception as error:  # one account's trouble must not stop the others
                failures = failures + 1 if self.problem else 1
                if not isinstance(error, CardloopError):
                    log.exception("A WeChat poll failed.")
                self.problem = f"Receiving fails and is being retried: {error}"
                await self._gateway.clock.sleep(backoff(failures, longest=30))

    async def _poll_until_failure(self) -> None:
        progress = await stored_progress(self._gateway, self.login)
        while True:
            try:
                body, seconds = {"get_updates_buf": progress.cursor}, self._hold_seconds + 5
                reply = await self._api.call(self.login.base, self.login.token, "getupdates", body, seconds)
            except TimedOut:  # the same as an empty poll
                self.problem = None
            except ApiError as error:
                if error.code != STALE:
                    raise
                await self._wait_out_expiry(progress)
            else:
                await self._accept(reply, progress)
                self.problem = None

    async def _wait_out_expiry(self, progress: Progress) -> None:
        name, token = self._gateway.name, fingerprint(self.login.token)
        who = f"{name}:{progress.user}" if progress.user else f"${self._api.config.token_env}"
        self.problem = EXPIRED("en", who=who, name=name)
        if progress.told_of_expiry != token:
            await self._gateway.tell_owners(lambda language: EXPIRED(language, who=who, name=name), but=who)
            progress.told_of_expiry = token
            await self._gateway.state.set(f"account:{self.login.id}", progress.model_dump())
        await self._gateway.clock.sleep(STALE_PAUSE_SECONDS)

    async def _accept(self, reply: Json, progress: Progress) -> None:
        if isinstance(hold_ms := reply.get("longpolling_timeout_ms"), int) and hold_ms > 0:
            self._hold_seconds = min(hold_ms / 1000, 300)
        batch = reply["msgs"] if isinstance(reply.get("msgs"), list) else []
        updates = [update for raw in batch if (update := read_update(raw, progress.user))]
        cursor = str(reply.get("get_updates_buf") or progress.cursor)
        if not updates and cursor == progress.cursor:
            await asyncio.sleep(0.2)  # or a server that does not hold the poll would be flooded
            return
        messages = [await self._translate(update) for update in updates]
        progress.cursor, progress.told_of_expiry = cursor, ""
        state: Json = {}
        now = self._gateway.clock.now_ms()
        for update, message in zip(updates, messages, strict=True):
            # Before the commit, which sets off the sends that need it.
            window = await self._windows.of(update.from_user_id)
            window.reopen(self.login.id, message.time, update.message_id, update.context_token, now)
            state |= self._windows.as_state(update.from_user_id)
            progress.user = progress.user or update.from_user_id
        await self._gateway.accept(messages, state | {f"account:{self.login.id}": progress.model_dump()})

    async def _translate(self, update: Update) -> Incoming:
        address, now = f"{self._gateway.name}:{update.from_user_id}", self._gateway.clock.now_ms()
        return Incoming(
            id=f"{update.from_user_id}/{update.message_id}",
            address=address,
            sender=Sender(address=address),
            text=update.text,
            time=update.create_time_ms if 0 < update.create_time_ms < now else now,
            message_id=update.message_id,
            quote=await self._quoted(update, address, await self._windows.of(update.from_user_id)),
            attachments=update.attachments,
            language="zh",
        )

    async def _quoted(self, update: Update, address: str, window: Window) -> str | None:
        if not (quote := update.quote):
            return None
        said = quote.embedded or await self._gateway.quoted(address, quote.id, window.turns.get(quote.id))
        return said or (None if quote.attachment else UNKNOWN_QUOTE)
