"""Turns Telegram's updates into the bot's messages, attachments and changes of membership."""

import logging
import re
from collections import deque
from typing import Any, NamedTuple

from aiogram.types import (
    CallbackQuery,
    ChatMemberUnion,
    ChatMemberUpdated,
    ExternalReplyInfo,
    Message,
    MessageGenerationStopped,
    MessageOriginChannel,
    MessageOriginChat,
    MessageOriginUnion,
    MessageOriginUser,
    Update,
    User,
)
from cachetools import LRUCache
from pydantic import ValidationError

from adapters.telegram.api import Place
from bot import Attachment, Clock, Incoming, Membership, Sender, Words

log = logging.getLogger(__name__)

UPDATE_KINDS = ["message", "edited_message", "callback_query", "my_chat_member", "stopped_message_generation"]
PRIVACY_MODE = Words(
    "Telegram's privacy mode shows me only commands and replies to me: no other talk, and perhaps no @-mentions. "
    "To change that, make me an admin here. Or my owner can turn it off with @BotFather's /setprivacy, "
    "then remove me and add me again.",
    "Telegram 的隐私模式只让我看到命令和对我的回复：看不到其他聊天，@我的消息也可能收不到。"
    "如需改变，请把我设为本群管理员；或由我的主人用 @BotFather 的 /setprivacy 关闭它，再把我移出并重新加入。",
)
SPLIT_FROM = 2048
"""The apps cut a long paste at a break in the second half of 4,096 characters, so a text this long may be a part."""
TOGETHER_SECONDS = 3
_NAMED_COMMAND = re.compile(r"(/\w+)@(\w+)", re.ASCII)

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


class Moved(NamedTuple):
    old_address: str
    new_address: str


class Unblocked(NamedTuple):
    address: str


class _Request(NamedTuple):
    """Someone's latest message to the bot in a chat."""

    time: float
    may_be_cut: bool


Item = Incoming | Membership | Moved | Unblocked | None


class UpdateReader:
    def __init__(self, adapter: str, me: User, clock: Clock) -> None:
        self._adapter, self.me, self._clock = adapter, me, clock
        self._bot_id, self._username = me.id, (me.username or "").lower()
        self._addressed_albums: deque[str] = deque(maxlen=100)
        self._requests: LRUCache[tuple[Place, int], _Request] = LRUCache(1000)

    def read(self, raw: dict[str, Any]) -> Item:
        """Translate an update, or return None if it means nothing to the bot.

        It never raises, so that no update blocks the rest.
        """
        try:
            update, key = _parse(raw), f"{self._bot_id}:{raw['update_id']}"
            if update.message:
                return self._migration(update.message) or self._message(key, update.message)
            if (edit := update.edited_message) and (edit.text or edit.caption):  # not a live location as it moves
                return self._message(key, edit, edited=True)
            if update.callback_query:
                return self._press(key, update.callback_query)
            if update.stopped_message_generation:
                return self._stop(key, update.stopped_message_generation)
            if update.my_chat_member:
                return self._membership(key, update.my_chat_member)
        except Exception as error:  # only its type is logged: its text would quote the message
            log.warning("Skipped Telegram update %s, which cannot be read (%s)", raw["update_id"], type(error).__name__)
        return None

    def _address(self, chat_or_user: int) -> str:
        return f"{self._adapter}:{chat_or_user}"

    def _migration(self, message: Message) -> Moved | None:
        old, new = message.migrate_from_chat_id or message.chat.id, message.migrate_to_chat_id or message.chat.id
        return Moved(self._address(old), self._address(new)) if old != new else None

    def _message(self, key: str, message: Message, edited: bool = False) -> Incoming | None:
        # With `sender_chat` set, `from` is a placeholder that all anonymous admins, or all channels, share.
        author = message.sender_chat or message.from_user
        text, named = _text_of(message, self._username, self._bot_id)
        attachments = _attachments_of(message)
        if not author or not (text or attachments):
            return None
        place, time = _place(message), message.date.timestamp()
        before = None if edited else self._requests.get((place, author.id))
        before = before if before and 0 <= time - before.time <= TOGETHER_SECONDS else None
        if before and before.may_be_cut and text.startswith("/") and "\n" in text and not message.forward_origin:
            text = f"[continued]\n{text}"  # a paste was cut before a path, say, which is no command
        if message.forward_origin:  # someone else's words, and so never a command
            text = f"[Forwarded from {_origin_name(message.forward_origin)}]\n{text}".strip()
        elif command := _NAMED_COMMAND.match(text):
            if command[2].lower() != self._username:
                return None
            text, named = command[1] + text[command.end() :], True
        replied = message.reply_to_message
        if topic := replied and replied.forum_topic_created:  # every message in a topic "replies" to its creation
            replied = None
        replies_to_bot = bool(replied and replied.from_user and replied.from_user.id == self._bot_id)
        if named and message.media_group_id:  # only one of an album's photos has the caption
            self._addressed_albums.append(message.media_group_id)
        # In a group, only the comment on a forward, or the first part of a paste, names the bot.
        follows = bool(before and (before.may_be_cut or message.forward_origin))
        is_in_album = message.media_group_id in self._addressed_albums
        addressed = not place.is_group or named or replies_to_bot or follows or is_in_album
        units = len((message.text or "").encode("utf-16-le", "surrogatepass")) // 2
        may_be_cut = units >= SPLIT_FROM and not message.forward_origin
        if addressed and not edited and not text.startswith("/"):
            self._requests[place, author.id] = _Request(time, may_be_cut)
        quoted = replied or message.external_reply
        quoted_files = _attachments_of(quoted) if quoted else ()
        return Incoming(
            id=key,
            address=place.address(self._adapter),
            group=place.group(self._adapter),
            sender=Sender(address=self._address(author.id), name=author.full_name, username=author.username or ""),
            text=text,
            time=int(message.date.timestamp() * 1000),
            message_id=str(message.message_id),
            addressed=addressed,
            quote=message.quote.text if message.quote else _summary_of(quoted, self._bot_id) if quoted else None,
            quotes_bot=replies_to_bot,
            quoted_time=int(replied.date.timestamp() * 1000) if replied else None,
            quoted_id=str(replied.message_id) if replied and quoted_files else None,
            quoted_attachments=tuple(file for file in quoted_files if file.kind in ("photo", "file")),
            attachments=attachments,
            more_coming=bool(message.media_group_id or message.forward_origin or may_be_cut),
            language=author.language_code if isinstance(author, User) else None,
            edited=edited,
            group_title=message.chat.title or "",
            topic_title=topic.name if topic else "",
        )

    def _press(self, key: str, query: CallbackQuery) -> Incoming | None:
        if not query.message or not query.data:
            return None
        place = _place(query.message) if isinstance(query.message, Message) else Place(query.message.chat.id)
        return Incoming(
            id=key,
            address=place.address(self._adapter),
            group=place.group(self._adapter),
            sender=Sender(address=self._address(query.from_user.id), name=query.from_user.full_name),
            text=query.data,
            time=self._clock.now_ms(),
            message_id=str(query.message.message_id),
            pressed=True,
            language=query.from_user.language_code,
        )

    def _stop(self, key: str, stopped: MessageGenerationStopped) -> Incoming:
        """Turn a press of a draft's stop button into /stop.

        Drafts exist only in private chats, whose id is the person's.
        """
        return Incoming(
            id=key,
            address=Place(stopped.chat.id, stopped.message_thread_id).address(self._adapter),
            sender=Sender(address=self._address(stopped.chat.id), name=stopped.chat.first_name or ""),
            text="/stop",
            time=self._clock.now_ms(),
        )

    def _membership(self, key: str, change: ChatMemberUpdated) -> Membership | Unblocked | None:
        """Translate a change in the bot's membership.

        Being removed or muted needs no word: the next send is refused, and parked.
        """
        member = change.new_chat_member
        if not is_present(member) or not getattr(member, "can_send_messages", True):
            return None
        if change.chat.type not in ("group", "supergroup"):
            return Unblocked(self._address(change.chat.id))
        return Membership(
            id=key,
            group=self._address(change.chat.id),
            title=change.chat.full_name,
            by=Sender(address=self._address(change.from_user.id), name=change.from_user.full_name),
            added=not is_present(change.old_chat_member),
            blind_spot=blind_spot(member),
            language=change.from_user.language_code,
        )


def blind_spot(member: ChatMemberUnion) -> Words | None:
    """What a bot in privacy mode should tell the group that it cannot see. An admin sees everything."""
    return None if member.status == "administrator" else PRIVACY_MODE


def is_present(member: ChatMemberUnion) -> bool:
    return member.status not in ("left", "kicked") and getattr(member, "is_member", True)


def _place(message: Message) -> Place:
    """The chat or topic that a message is in. An ordinary thread of replies has a `message_thread_id` too."""
    return Place(message.chat.id, message.message_thread_id if message.is_topic_message else None)


def _parse(raw: dict[str, Any]) -> Update:
    """Parse an update, leaving out a message's fields that aiogram cannot read: Telegram is often ahead of it."""
    _flatten_rich_messages(raw)
    try:
        return Update.model_validate(raw)
    except ValidationError as error:
        unreadable = {fault["loc"][:2] for fault in error.errors()}
        if "message" not in raw or unreadable & {("message", "sender_chat"), ("message", "forward_origin")}:
            raise  # without these it would pass for another person's words
        message = {name: value for name, value in raw["message"].items() if ("message", name) not in unreadable}
        return Update.model_validate(raw | {"message": message})


def _text_of(message: Message, username: str, bot_id: int) -> tuple[str, bool]:
    """A message's text, without the bot's @-name and with hidden links spelled out; and whether it names the bot."""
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


def _attachments_of(message: Message | ExternalReplyInfo) -> tuple[Attachment, ...]:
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


def _summary_of(message: Message | ExternalReplyInfo, bot_id: int) -> str | None:
    """The text and files of a message that is being replied to, as one quote."""
    media = [f"[{file.kind}: {file.name}]" if file.name else f"[{file.kind}]" for file in _attachments_of(message)]
    if isinstance(message, ExternalReplyInfo):  # it is in another chat, and Telegram gives none of its text
        words = ""
    elif message.from_user and message.from_user.id == bot_id:
        words = message.text or message.caption or _describe(message)
    else:
        words, _ = _text_of(message, "", bot_id)
    return " ".join([*media, words]).strip() or None


def _origin_name(origin: MessageOriginUnion) -> str:
    match origin:
        case MessageOriginUser():
            return origin.sender_user.full_name
        case MessageOriginChat():
            return origin.sender_chat.full_name
        case MessageOriginChannel():
            return origin.chat.full_name
    return origin.sender_user_name


def _flatten_rich_messages(raw: dict[str, Any]) -> None:
    """Replace each rich message in an update's JSON with its text.

    aiogram's time to parse one grows exponentially with the nesting of its styles, and would stall every chat.
    """
    if rich := raw.pop("rich_message", None):
        raw["text"] = _flatten(rich).strip()
    for value in raw.values():
        if isinstance(value, dict):
            _flatten_rich_messages(value)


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
    """Put into words content that is neither text nor a file. Empty for a service message."""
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
