"""Turns Telegram's updates into the bot's vocabulary."""

import logging
import re
from collections import deque
from typing import Any, NamedTuple

from aiogram.types import (
    CallbackQuery,
    ChatMemberUnion,
    ChatMemberUpdated,
    Message,
    MessageGenerationStopped,
    Update,
    User,
)
from pydantic import ValidationError

from adapters.telegram import content
from adapters.telegram.api import Place
from bot import Clock, Incoming, Membership, Sender, Words

log = logging.getLogger(__name__)

UPDATE_KINDS = ["message", "edited_message", "callback_query", "my_chat_member", "stopped_message_generation"]
PRIVACY_MODE = Words(
    "Telegram's privacy mode shows me only commands and replies to me: no other talk, and perhaps no @-mentions. "
    "To change that, make me an admin here. Or my owner can turn it off with @BotFather's /setprivacy, "
    "then remove me and add me again.",
    "Telegram 的隐私模式只让我看到命令和对我的回复：看不到其他聊天，@我的消息也可能收不到。"
    "如需改变，请把我设为本群管理员；或由我的主人用 @BotFather 的 /setprivacy 关闭它，再把我移出并重新加入。",
)
_NAMED_COMMAND = re.compile(r"(/\w+)@(\w+)", re.ASCII)


class Moved(NamedTuple):
    old_address: str
    new_address: str


class Unblocked(NamedTuple):
    address: str


News = Incoming | Membership | Moved | Unblocked | None


class Reader:
    def __init__(self, adapter: str, me: User, clock: Clock) -> None:
        self._adapter, self.me, self._clock = adapter, me, clock
        self._bot_id, self._username = me.id, (me.username or "").lower()
        self._addressed_albums: deque[str] = deque(maxlen=100)

    def read(self, raw: dict[str, Any]) -> News:
        """None for an update that means nothing to the bot. It never raises, so that no update blocks the rest."""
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
        text, named = content.text_of(message, self._username, self._bot_id)
        attachments = content.attachments_of(message)
        if not author or not (text or attachments):
            return None
        if message.forward_origin:  # someone else's words, and so never a command
            text = f"[Forwarded from {content.origin_name(message.forward_origin)}]\n{text}".strip()
        elif command := _NAMED_COMMAND.match(text):
            if command[2].lower() != self._username:
                return None
            text, named = command[1] + text[command.end() :], True
        replied = message.reply_to_message
        if replied and replied.forum_topic_created:  # every message in a topic "replies" to its creation
            replied = None
        replies_to_bot = bool(replied and replied.from_user and replied.from_user.id == self._bot_id)
        if named and message.media_group_id:  # only one of an album's photos has the caption
            self._addressed_albums.append(message.media_group_id)
        place = _place(message)
        if place.is_group and named and replied and not (attachments or replies_to_bot):
            # "What is this?" about something that the bot at most overheard, and so never downloaded.
            attachments = tuple(file for file in content.attachments_of(replied) if file.kind in ("photo", "file"))
        return Incoming(
            id=key,
            address=place.address(self._adapter),
            group=place.group(self._adapter),
            sender=Sender(address=self._address(author.id), name=author.full_name, username=author.username or ""),
            text=text,
            time=int(message.date.timestamp() * 1000),
            message_id=str(message.message_id),
            addressed=not place.is_group or named or replies_to_bot or message.media_group_id in self._addressed_albums,
            quote=message.quote.text if message.quote else content.summary_of(replied) if replied else None,
            quotes_bot=replies_to_bot,
            attachments=attachments,
            more_coming=message.media_group_id is not None,
            language=author.language_code if isinstance(author, User) else None,
            edited=edited,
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
        """Drafts exist only in private chats, whose id is the person's."""
        return Incoming(
            id=key,
            address=Place(stopped.chat.id, stopped.message_thread_id).address(self._adapter),
            sender=Sender(address=self._address(stopped.chat.id), name=stopped.chat.first_name or ""),
            text="/stop",
            time=self._clock.now_ms(),
        )

    def _membership(self, key: str, change: ChatMemberUpdated) -> Membership | Unblocked | None:
        """Being removed or muted needs no word: the next send is refused, and parked."""
        member = change.new_chat_member
        if not _is_present(member) or not getattr(member, "can_send_messages", True):
            return None
        if change.chat.type not in ("group", "supergroup"):
            return Unblocked(self._address(change.chat.id))
        return Membership(
            id=key,
            group=self._address(change.chat.id),
            title=change.chat.full_name,
            by=Sender(address=self._address(change.from_user.id), name=change.from_user.full_name),
            added=not _is_present(change.old_chat_member),
            blind_spot=blind_spot(member),
            language=change.from_user.language_code,
        )


def blind_spot(member: ChatMemberUnion) -> Words | None:
    """For a bot in privacy mode."""
    return None if member.status == "administrator" else PRIVACY_MODE


def _is_present(member: ChatMemberUnion) -> bool:
    return member.status not in ("left", "kicked") and getattr(member, "is_member", True)


def _place(message: Message) -> Place:
    """An ordinary thread of replies has a `message_thread_id` too."""
    return Place(message.chat.id, message.message_thread_id if message.is_topic_message else None)


def _parse(raw: dict[str, Any]) -> Update:
    """Telegram is often ahead of aiogram. A message with a field that aiogram cannot read is kept without it."""
    content.make_plain(raw)
    try:
        return Update.model_validate(raw)
    except ValidationError as error:
        unreadable = {fault["loc"][:2] for fault in error.errors()}
        if "message" not in raw or unreadable & {("message", "sender_chat"), ("message", "forward_origin")}:
            raise  # without these it would pass for another person's words
        message = {name: value for name, value in raw["message"].items() if ("message", name) not in unreadable}
        return Update.model_validate(raw | {"message": message})
