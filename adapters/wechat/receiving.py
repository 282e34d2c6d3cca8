"""Polls each account for messages, and reads them. Every field of a message is optional."""

import asyncio
import base64
import json
import logging
import re
from contextlib import suppress
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from adapters.wechat.api import STALE, Api, ApiError, Login, TimedOut, fingerprint
from adapters.wechat.media import Media
from adapters.wechat.sending import Window, Windows
from bot import Attachment, CardloopError, Gateway, Incoming, Json, Sender, Words
from bot.kit.background import backoff
from bot.kit.text import well_formed

log = logging.getLogger(__name__)

UNREADABLE = "(A kind of WeChat message that cannot be read here.)"
_FROM_BOT = 2

POLL_SECONDS = 35
STALE_PAUSE_SECONDS = 3600
UNKNOWN_QUOTE = "(An earlier message, whose words WeChat did not pass on.)"
EXPIRED = Words(
    "The WeChat login of {who} has expired. On the bot's machine, run `cardloop login {name}` and scan again.",
    "{who} 的微信登录已过期。请在机器人所在的机器上运行 `cardloop login {name}` 并重新扫码。",
)


class _Wire(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)  # ids have 64 bits, without a sign

    @model_validator(mode="before")
    @classmethod
    def _null_is_absent(cls, given: Any) -> Any:
        return {key: value for key, value in given.items() if value is not None} if isinstance(given, dict) else given


class _Media(_Wire, Media):
    pass


class Content(_Wire):
    text: str = ""
    media: _Media | None = None
    aeskey: str = ""
    file_name: str = ""
    len: str = ""
    video_size: str = ""

    def attachment(self, kind: str, media_type: str | None = None) -> Attachment:
        ref, size = None, self.len or self.video_size
        if (media := self.media) and (media.full_url or media.encrypt_query_param):
            key = base64.b64encode(self.aeskey.encode()).decode() or media.aes_key
            ref = media.model_copy(update={"aes_key": key}).model_dump_json(exclude_defaults=True)
        known_size = int(size) if re.fullmatch("[0-9]{1,18}", size) else None
        return Attachment(kind=kind, name=self.file_name, media_type=media_type, size=known_size, ref=ref)


class Quote(_Wire):
    svr_id: str = ""
    title: str = ""
    message_item: "Item | None" = None

    @property
    def embedded(self) -> str:
        """The quoted words, which older apps send. Newer ones send only the id."""
        return (self.message_item.words if self.message_item else "") or self.title

    @property
    def id(self) -> str:
        return self.svr_id or (self.message_item.msg_id if self.message_item else "")

    @property
    def attachment(self) -> Attachment | None:
        return self.message_item.attachment if self.message_item else None


class Item(_Wire):
    msg_id: str = ""
    text_item: Content | None = None
    image_item: Content | None = None
    voice_item: Content | None = None
    file_item: Content | None = None
    video_item: Content | None = None
    ref_msg: Quote | None = None

    @property
    def words(self) -> str:
        return content.text if (content := self.text_item or self.voice_item) else ""

    @property
    def attachment(self) -> Attachment | None:
        if self.image_item:
            return self.image_item.attachment("photo", "image/jpeg")
        if self.file_item:
            return self.file_item.attachment("file")
        if self.video_item:
            return self.video_item.attachment("video", "video/mp4")
        return self.voice_item.attachment("voice", "audio/silk") if self.voice_item and not self.words else None


class Update(_Wire):
    message_id: str = ""
    from_user_id: str = ""
    group_id: str = ""
    create_time_ms: int = 0
    message_type: int = 1
    context_token: str = ""
    item_list: list[Item] = []

    @property
    def attachments(self) -> tuple[Attachment, ...]:
        own = [item.attachment for item in self.item_list]
        return tuple(filter(None, [*own, self.quote.attachment if self.quote else None]))

    @property
    def text(self) -> str:
        words = "\n".join(item.words for item in self.item_list if item.words)
        return words if words.strip() or self.attachments else UNREADABLE

    @property
    def quote(self) -> Quote | None:
        return next((item.ref_msg for item in self.item_list if item.ref_msg), None)


def read_update(raw: object, scanner: str) -> Update | None:
    """Parse a message, or return None if it needs no answer. `scanner` is the sender of one that names none."""
    if not isinstance(raw, dict):
        log.warning("WeChat sent something that is not a message. It was skipped.")
        return None
    spelt = well_formed(json.dumps(raw, ensure_ascii=False, sort_keys=True))
    fields = json.loads(spelt)
    try:
        update = Update.model_validate(fields)
    except ValidationError as error:
        broken = {fault["loc"][0] for fault in error.errors()}
        log.warning("A WeChat message was read without its malformed %s.", ", ".join(map(str, broken)))
        update = Update.model_validate({key: value for key, value in fields.items() if key not in broken})
    update.from_user_id = update.from_user_id or scanner
    ids = [update.message_id, *(item.msg_id for item in update.item_list), fingerprint(spelt)]
    update.message_id = next(found for found in ids if found not in ("", "0"))
    if update.group_id or not re.fullmatch(r"\S{1,200}", update.from_user_id):
        log.warning("A WeChat message from a group, or from nobody, was skipped.")
        return None
    return None if update.message_type == _FROM_BOT else update


class Progress(BaseModel):
    """What is stored of one account's poll."""

    cursor: str = ""
    user: str = ""
    told_of_expiry: str = ""
    """The fingerprint of the token that the owners were told about."""


async def stored_progress(gateway: Gateway, login: Login) -> Progress:
    return Progress.model_validate(await gateway.state.get(f"account:{login.id}") or {"user": login.user})


class Poller:
    """One account's long poll."""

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
            quoted_id=update.quote.id if update.quote and not update.quote.attachment else None,
            attachments=update.attachments,
            language="zh",
        )

    async def _quoted(self, update: Update, address: str, window: Window) -> str | None:
        if not (quote := update.quote):
            return None
        said = quote.embedded or await self._gateway.quoted(address, quote.id, window.turns.get(quote.id))
        if said == "" and not quote.attachment:  # it is stored, but has only files
            return "[file]"
        return said or (None if quote.attachment else UNKNOWN_QUOTE)
