"""Turns Telegram's updates into the bot's vocabulary."""

import logging
import re
from typing import Any, NamedTuple

from aiogram.types import CallbackQuery, ChatMemberUpdated, Message, MessageGenerationStopped, Update, User
from pydantic import ValidationError

from adapters.telegram import content
from adapters.telegram.api import Place
from bot.core.chat import Incoming, Sender
from bot.core.clock import Clock

log = logging.getLogger(__name__)

UPDATE_KINDS = ["message", "callback_query", "my_chat_member", "stopped_message_generation"]
_NAMED_COMMAND = re.compile(r"(/\w+)@(\w+)", re.ASCII)


class Moved(NamedTuple):
    old_address: str
    new_address: str


class Unblocked(NamedTuple):
    address: str


class Reader:
    def __init__(self, adapter: str, me: User, clock: Clock) -> None:
        self._adapter, self._clock = adapter, clock
        self._bot_id, self._username = me.id, (me.username or "").lower()

    def read(self, raw: dict[str, Any]) -> Incoming | Moved | Unblocked | None:
        """None for an update that means nothing to the bot. It never raises, so that no update blocks the rest."""
        try:
            update, key = _parse(raw), f"{self._bot_id}:{raw['update_id']}"
            if update.message:
                return self._migration(update.message) or self._message(key, update.message)
            if update.callback_query:
                return self._press(key, update.callback_query)
            if update.stopped_message_generation:
                return self._stop(key, update.stopped_message_generation)
            if update.my_chat_member:
                return self._membership(update.my_chat_member)
        except Exception as error:  # only its type is logged: its text would quote the message
            log.warning("Skipped Telegram update %s, which cannot be read (%s)", raw["update_id"], type(error).__name__)
        return None

    def _address(self, chat_or_user: int) -> str:
        return f"{self._adapter}:{chat_or_user}"

    def _migration(self, message: Message) -> Moved | None:
        old, new = message.migrate_from_chat_id or message.chat.id, message.migrate_to_chat_id or message.chat.id
        return Moved(self._address(old), self._address(new)) if old != new else None

    def _message(self, key: str, message: Message) -> Incoming | None:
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
        place = _place(message)
        return Incoming(
            id=key,
            address=place.address(self._adapter),
            group=place.group(self._adapter),
            sender=Sender(address=self._address(author.id), name=author.full_name),
            text=text,
            time=int(message.date.timestamp() * 1000),
            message_id=str(message.message_id),
            addressed=not place.is_group or named or replies_to_bot,
            quote=message.quote.text if message.quote else content.summary_of(replied) if replied else None,
            attachments=attachments,
            more_coming=message.media_group_id is not None,
            language=author.language_code if isinstance(author, User) else None,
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

    def _membership(self, change: ChatMemberUpdated) -> Unblocked | None:
        member = change.new_chat_member
        may_write = member.status not in ("left", "kicked") and getattr(member, "can_send_messages", True)
        return Unblocked(self._address(change.chat.id)) if may_write else None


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
