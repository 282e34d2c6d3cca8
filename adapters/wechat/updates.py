"""Reads WeChat's messages, in which every field is optional."""

import base64
import json
import logging
import re
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from adapters.wechat.logins import fingerprint
from adapters.wechat.media import Media
from bot import Attachment
from bot.kit.text import well_formed

log = logging.getLogger(__name__)

UNREADABLE = "(A kind of WeChat message that cannot be read here.)"
_FROM_BOT = 2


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
        """Older apps send the words; newer ones only the id."""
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
    """None for what needs no answer. `scanner` is taken as the sender of a message that names none."""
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
