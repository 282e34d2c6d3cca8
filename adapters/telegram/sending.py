"""Delivers messages within Telegram's rate limits, and says what each refusal means."""

import re
from collections import OrderedDict
from dataclasses import replace
from typing import Any, NamedTuple

from aiogram.exceptions import (
    TelegramAPIError,
    TelegramBadRequest,
    TelegramEntityTooLarge,
    TelegramForbiddenError,
    TelegramMigrateToChat,
    TelegramRetryAfter,
)
from aiogram.methods import TelegramMethod
from aiogram.types import BufferedInputFile, InputFile
from pydantic import Field

from adapters.telegram.api import REQUEST_SECONDS, Api, Place, RawMethod
from adapters.telegram.rendering import Part, without_formatting
from bot import Blocked, Clock, FileRefused, Gateway, RetryLater, StoreError, Undeliverable, Unreachable, Words
from bot.kit.adapters import TRANSFER_SECONDS

_EVERY_CHAT = 0  # no chat has this id

# Refusals with status 400 that someone in the chat can lift.
_CLOSED = ("chat not found", "not enough rights", "have no rights", "chat_write_forbidden", "topic_closed")
# A group can forbid each kind of media separately, and still take text.
_MEDIA_FORBIDDEN = re.compile(r"rights to send (?!text|a message|messages)|chat_send_(?!plain)\w+_forbidden", re.I)
NO_FILES = Words(
    "This group does not let me send files. An admin can allow them in the group's permissions, or make me an admin. "
    "Then ask for it again.",
    "本群不允许我发送文件。管理员可以在群权限中允许发送文件，或把我设为管理员，之后请再向我要一次。",
)
TOO_LARGE = Words("Telegram finds it too large. Ask for it in parts.", "Telegram 认为它太大了，请让我分成几份发送。")


class Rate(NamedTuple):
    interval_ms: int
    burst: int


# A burst counts towards the limit, so the steady rates are a little below it.
PRIVATE = Rate(1000, 3)
GROUP = Rate(3500, 3)
OVERALL = Rate(40, 5)


class Pacer:
    """Keeps sends within Telegram's limits: about one a second per chat, 20 a minute per group, 30 a second in all."""

    def __init__(self, clock: Clock, *, enabled: bool) -> None:
        self._clock, self._enabled = clock, enabled
        self._rested_at: OrderedDict[int, int] = OrderedDict()  # when each chat has its whole burst again
        self._previews_from = 0
        self._latest = 0

    async def wait(self, place: Place) -> None:
        """Take the next turn to send."""
        if self._enabled:
            for key, rate in ((place.chat_id, GROUP if place.is_group else PRIVATE), (_EVERY_CHAT, OVERALL)):
                if (delay := self._reserve(key, rate)) > 0:
                    await self._clock.sleep(delay / 1000)

    def allows_preview(self, place: Place) -> bool:
        """Take a turn for a preview, if one is free. It never waits, and uses only what real messages leave over."""
        now = self._now()
        if now < self._previews_from:
            return False
        if not self._enabled:
            return True
        spare_ms = OVERALL.interval_ms * (OVERALL.burst // 2)
        if self._rested_at.get(place.chat_id, 0) > now or self._rested_at.get(_EVERY_CHAT, 0) > now + spare_ms:
            return False
        self._reserve(_EVERY_CHAT, OVERALL)
        return True

    def hold_previews(self, seconds: float) -> None:
        """Stop previews after a 429, in every chat, since Telegram does not say which limit was hit."""
        now = self._now()
        self._previews_from = max(self._previews_from, now + int(seconds * 1000))

    def _reserve(self, key: int, rate: Rate) -> int:
        """Reserve the next turn, and return the milliseconds until it."""
        now = self._now()
        while self._rested_at and next(iter(self._rested_at.values())) <= now:
            self._rested_at.popitem(last=False)
        self._rested_at[key] = max(self._rested_at.pop(key, now), now) + rate.interval_ms
        return self._rested_at[key] - rate.burst * rate.interval_ms - now

    def _now(self) -> int:
        now = self._clock.now_ms()
        if now < self._latest:  # the clock was set back, and nobody should wait for it to catch up
            self._rested_at.clear()
            self._previews_from = 0
        self._latest = now
        return now


class Send(TelegramMethod[Any]):
    """A request that sends a message.

    The result stays unparsed: failing to read it would make a message that has arrived be sent again.
    """

    __returning__ = Any

    chat_id: int
    message_thread_id: int | None = None
    reply_markup: dict[str, Any] | None = None
    reply_parameters: dict[str, Any] | None = None


class SendText(Send, RawMethod[Any]):
    __api_method__ = "sendMessage"

    text: str
    entities: list[dict[str, Any]] | None = None
    # For a preview, Telegram requests the address with nobody's click, and an address can carry the chat's words.
    link_preview_options: dict[str, bool] = Field(default_factory=lambda: {"is_disabled": True})


class EditText(SendText):
    __api_method__ = "editMessageText"

    message_id: int


class SendFile(Send):
    caption: str | None = None
    caption_entities: list[dict[str, Any]] | None = None


class SendDocument(SendFile):
    __api_method__ = "sendDocument"

    document: InputFile


class SendPhoto(SendFile):
    __api_method__ = "sendPhoto"

    photo: InputFile


class MessageSender:
    def __init__(self, api: Api, gateway: Gateway, pacer: Pacer) -> None:
        self._api, self._gateway, self._pacer = api, gateway, pacer

    async def send(self, place: Place, part: Part) -> None:
        await self._pacer.wait(place)
        try:
            await self._api(_request(place, part), TRANSFER_SECONDS if part.file else REQUEST_SECONDS)
        except TelegramRetryAfter as error:
            self._pacer.hold_previews(error.retry_after)
            raise RetryLater(f"Telegram asked for a pause of {error.retry_after} s", error.retry_after) from None
        except TelegramMigrateToChat as error:
            await self._send_to_new_id(place, place._replace(chat_id=error.migrate_to_chat_id), part)
        except TelegramBadRequest as error:
            await self._send_simpler(place, part, error.message)
        except TelegramForbiddenError as error:
            if not (part.file and _MEDIA_FORBIDDEN.search(error.message)):
                raise Blocked(error.message) from None
            await self._send_simpler(place, part, error.message)
        except TelegramEntityTooLarge as error:
            raise (FileRefused(error.message, TOO_LARGE) if part.file else Undeliverable(error.message)) from None
        except TelegramAPIError as error:  # a rejected token too: the message waits for a restart with a good one
            raise RetryLater(f"Cannot send to Telegram ({error.message})") from None

    async def _send_to_new_id(self, old: Place, new: Place, part: Part) -> None:
        name = self._gateway.name
        if new == old:
            raise Undeliverable("Telegram says that this group has moved, but not where to")
        try:
            await self._gateway.moved(f"{name}:{old.chat_id}", f"{name}:{new.chat_id}")
        except StoreError as error:
            raise RetryLater(str(error)) from None
        await self.send(new, replace(part, reply_to=None, edits=None))  # a supergroup numbers its messages afresh

    async def _send_simpler(self, place: Place, part: Part, refusal: str) -> None:
        """Send it again without what was refused. Every attempt has less to it, so this ends."""
        why = refusal.lower()
        if "message is not modified" in why:
            return
        if part.file and _MEDIA_FORBIDDEN.search(why):
            if not part.as_photo:
                raise FileRefused(refusal, NO_FILES)
            await self.send(place, replace(part, as_photo=False))
        elif any(phrase in why for phrase in _CLOSED):
            raise Unreachable(refusal)
        elif place.topic and ("thread not found" in why or "topic_deleted" in why):
            await self.send(Place(place.chat_id), part)
        elif part.reply_to and "replied" in why:
            await self.send(place, replace(part, reply_to=None))
        elif part.buttons and ("button" in why or "markup" in why):
            await self.send(place, replace(part, buttons=()))
        elif part.edits and "edit" in why:
            await self.send(place, replace(part, edits=None))
        elif part.as_photo:  # too long and thin, say, or no image at all
            await self.send(place, replace(part, as_photo=False))
        elif part.entities:  # Telegram has many wordings for these refusals
            for plain in without_formatting(part):
                await self.send(place, plain)
        elif part.edits:
            await self.send(place, replace(part, edits=None))
        else:
            raise Undeliverable(refusal)


def _request(place: Place, part: Part) -> Send:
    fields: dict[str, Any] = {"chat_id": place.chat_id}
    entities = [entity.to_dict() for entity in part.entities] or None
    if part.buttons:
        rows = [[{"text": button.label, "callback_data": button.command} for button in row] for row in part.buttons]
        fields["reply_markup"] = {"inline_keyboard": rows}
    if part.edits:
        return EditText(message_id=part.edits, text=part.text, entities=entities, **fields)
    if part.reply_to and place.is_group:
        fields["reply_parameters"] = {"message_id": part.reply_to, "allow_sending_without_reply": True}
    fields["message_thread_id"] = place.topic
    if not part.file:
        return SendText(text=part.text, entities=entities, **fields)
    upload = BufferedInputFile(part.file.data, part.file.name)
    fields |= {"caption": part.text or None, "caption_entities": entities}
    return SendPhoto(photo=upload, **fields) if part.as_photo else SendDocument(document=upload, **fields)
