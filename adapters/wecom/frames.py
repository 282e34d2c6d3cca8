"""The shapes of what WeCom sends. Any field may be missing, and an id may come as a number."""

import json
import re
from collections.abc import Iterator
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    AliasPath,
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
)

from bot import Attachment
from bot.kit.text import well_formed

MEDIA_KINDS = {"image": "photo", "file": "file", "video": "video"}
# A mention opens or ends the text. Without the bot's name, only one word of it can be told from what follows.
_MENTION = re.compile(r"\A@\S+\s|(?<=\s)@\S+\Z")


def _or_none(value: object, validate: ValidatorFunctionWrapHandler) -> object:
    try:
        return validate(value)
    except ValidationError:
        return None


Lenient = WrapValidator(_or_none)
"""One malformed field should not cost the whole message."""
Text = Annotated[str, AfterValidator(well_formed)]
Id = Annotated[str, Field(pattern=r"^\S{1,200}$")]


class Shape(BaseModel):
    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True)


class Frame(Shape):
    cmd: str | None = None
    request_id: Text = Field("", validation_alias=AliasPath("headers", "req_id"))
    errcode: int | None = None
    body: Annotated[dict[str, Any] | None, Lenient] = None
    event: object = Field(None, validation_alias=AliasPath("body", "event", "eventtype"))

    @classmethod
    def parse(cls, data: str | bytes) -> Self:
        # Pydantic's own parser refuses half a surrogate pair, and the control characters that WeCom leaves unescaped.
        return cls.model_validate(json.loads(data, strict=False))

    @property
    def evicts(self) -> bool:
        return self.event == "disconnected_event"


class Payload(Shape):
    content: Annotated[Text | None, Lenient] = None
    url: Annotated[Text | None, Lenient] = None
    aeskey: Annotated[Text | None, Lenient] = None
    msg_item: list["Content"] = []


class Content(Shape):
    msgtype: Annotated[Text | None, Lenient] = None
    text: Annotated[Payload | None, Lenient] = None
    voice: Annotated[Payload | None, Lenient] = None
    image: Annotated[Payload | None, Lenient] = None
    file: Annotated[Payload | None, Lenient] = None
    video: Annotated[Payload | None, Lenient] = None
    mixed: Annotated[Payload | None, Lenient] = None

    def words(self) -> str:
        return "\n".join(filter(None, (item._own_words() for item in self._items())))

    def attachments(self) -> Iterator[Attachment]:
        for item in self._items():
            if item.msgtype in MEDIA_KINDS:
                media = getattr(item, item.msgtype) or Payload()
                yield Attachment(kind=MEDIA_KINDS[item.msgtype], ref=f"{media.aeskey or ''} {media.url or ''}")

    def _items(self) -> list["Content"]:
        return self.mixed.msg_item if self.mixed and self.mixed.msg_item else [self]

    def _own_words(self) -> str:
        if self.msgtype in MEDIA_KINDS:
            return ""
        if (payload := self.text or self.voice) and payload.content:
            return payload.content
        return f"[A message of type {(self.msgtype or 'unknown')[:40]} whose content cannot be read.]"


class Message(Content):
    msgid: Annotated[Id | None, Lenient] = None
    chattype: str | None = None
    chatid: Annotated[Id | None, Lenient] = None
    userid: Id = Field(validation_alias=AliasPath("from", "userid"))
    quote: Annotated[Content | None, Lenient] = None

    @property
    def in_group(self) -> bool:
        return self.chattype == "group" if self.chattype else self.chatid is not None

    def addressed_words(self, bot_name: str | None) -> str:
        """The text without the mention of the bot, unless that is all there is."""
        text = self.words().strip()
        if not self.in_group:
            return text
        if bot_name and (mention := f"@{bot_name.strip().removeprefix('@')}") in text:
            return text.replace(mention, "", 1).strip() or text
        return _MENTION.sub("", text, count=1).strip()
