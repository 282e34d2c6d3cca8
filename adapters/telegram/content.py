"""What a Telegram message says and carries, as text and attachments."""

from typing import Any

from aiogram.types import (
    Message,
    MessageOriginChannel,
    MessageOriginChat,
    MessageOriginUnion,
    MessageOriginUser,
)

from bot import Attachment

# A message's field, and its kind of attachment. An animation comes with a `document` too, so order matters.
_MEDIA = {
    "photo": "photo",
    "animation": "video",
    "video": "video",
    "video_note": "video",
    "voice": "voice",
    "audio": "audio",
    "sticker": "sticker",
    "document": "file",
}
_RICH_WORDS = ("label", "summary", "text", "alternative_text", "expression")
_RICH_BLOCKS = ("blocks", "items", "caption", "credit")


def text_of(message: Message, username: str, bot_id: int) -> tuple[str, bool]:
    """Its text, without the bot's @-name and with hidden links spelled out; and whether it names the bot."""
    written = message.text or message.caption
    if not written:
        return _describe(message), False
    if not (entities := message.entities or message.caption_entities):
        return written, False
    named, data = False, bytearray(written.encode("utf-16-le", "surrogatepass"))
    for entity in sorted(entities, key=lambda entity: entity.offset + entity.length, reverse=True):
        start, end = entity.offset * 2, (entity.offset + entity.length) * 2
        if entity.type == "text_link":
            data[end:end] = f" ({entity.url})".encode("utf-16-le")
        elif entity.user and entity.user.id == bot_id:
            named = True
        elif entity.type == "mention" and data[start:end].decode("utf-16-le", "replace").lower() == f"@{username}":
            named = True
            del data[start : end + 2 if data[end : end + 2] == b" \0" else end]
    # The name alone is a greeting, and stays.
    return data.decode("utf-16-le", "replace").strip() or written, named


def attachments_of(message: Message) -> tuple[Attachment, ...]:
    for field, kind in _MEDIA.items():
        if media := getattr(message, field):
            file = media[-1] if field == "photo" else media  # a photo's sizes come smallest first
            attachment = Attachment(
                kind=kind,
                name=getattr(file, "file_name", None) or getattr(file, "emoji", None) or "",
                media_type="image/jpeg" if field == "photo" else getattr(file, "mime_type", None),
                size=file.file_size,
                ref=file.file_id,
            )
            return (attachment,)
    return ()


def summary_of(message: Message) -> str | None:
    """A message that is being replied to."""
    media = [f"[{file.kind}: {file.name}]" if file.name else f"[{file.kind}]" for file in attachments_of(message)]
    return " ".join([*media, message.text or message.caption or _describe(message)]).strip() or None


def origin_name(origin: MessageOriginUnion) -> str:
    match origin:
        case MessageOriginUser():
            return origin.sender_user.full_name
        case MessageOriginChat():
            return origin.sender_chat.full_name
        case MessageOriginChannel():
            return origin.chat.full_name
    return origin.sender_user_name


def make_plain(raw: dict[str, Any]) -> None:
    """Replace each rich message in an update's JSON with its text.

    aiogram's time to parse one grows exponentially with the nesting of its styles, and would stall every chat.
    """
    if rich := raw.pop("rich_message", None):
        raw["text"] = _flatten(rich).strip()
    for value in raw.values():
        if isinstance(value, dict):
            make_plain(value)


def _flatten(rich: object) -> str:
    """The words of a rich message's JSON, a line for each block or table row."""
    if isinstance(rich, list):
        return "".join(map(_flatten, rich))
    if not isinstance(rich, dict):
        return rich if isinstance(rich, str) else ""
    words = " ".join(_flatten(rich[key]) for key in _RICH_WORDS if key in rich)
    link = f" ({rich['url']})" if "url" in rich else ""
    rows = [" | ".join(map(_flatten, row)) for row in rich.get("cells", ())]
    blocks = [_flatten(block) for key in _RICH_BLOCKS if key in rich for block in _as_list(rich[key])]
    return "\n".join(filter(None, [words + link, *rows, *blocks]))


def _as_list(value: object) -> list[object]:
    return value if isinstance(value, list) else [value]


def _describe(message: Message) -> str:
    """Content that is neither text nor a file. Empty for a service message."""
    if venue := message.venue:
        return f"[Place: {venue.title}, {venue.address} ({venue.location.latitude}, {venue.location.longitude})]"
    if location := message.location:
        return f"[Location: {location.latitude}, {location.longitude}]"
    if contact := message.contact:
        return f"[Contact: {contact.full_name}, {contact.phone_number}]"
    if poll := message.poll:
        return "\n- ".join([f"[Poll: {poll.question}]", *(option.text for option in poll.options)])
    if checklist := message.checklist:
        return "\n- ".join([f"[Checklist: {checklist.title}]", *(task.text for task in checklist.tasks)])
    if dice := message.dice:
        return f"[Dice {dice.emoji}: {dice.value}]"
    return "[A story, which bots cannot see]" if message.story else ""
