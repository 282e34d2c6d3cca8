"""Reads Telegram Desktop's result.json: one chat, or a whole account."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any

import ijson  # type: ignore[import-untyped]

from bot import Attachment, CardloopError, InputDetails, Json
from bot.builtin.transfer.records import Said, Times, cleaned, from_record
from bot.builtin.transfer.telegram_text import main_text, other_lines

Tokens = Iterator[tuple[str, str, Any]]
"""ijson's stream: the path, the kind of token and its value."""

MAX_LISTED = 30
_CHATS = ("chats.list.item", "left_chats.list.item")
_KINDS = {"voice_message": "voice", "video_file": "video", "video_message": "video", "audio_file": "audio"}


@dataclass(slots=True)
class _Chat:
    id: str = ""
    name: str = ""

    def __str__(self) -> str:
        return f"  {self.id}  {self.name}"


def choose_chat(tokens: Tokens, wanted: str | None) -> int:
    """The position of the chat with that id or name in a whole account's export."""
    chats: list[_Chat] = []
    for path, kind, value in tokens:
        parent, _, field = path.rpartition(".")
        if path in _CHATS and kind == "start_map":
            chats.append(_Chat())
        elif parent in _CHATS and field in ("id", "name"):
            setattr(chats[-1], field, str(value or ""))
    sought = (wanted or "").strip().casefold()
    found = [n for n, chat in enumerate(chats) if not sought or sought in (chat.id, chat.name.casefold())]
    if len(found) == 1:
        return found[0]
    listed = [chats[n] for n in found] or chats
    why = f"{len(found)} of its chats match {wanted!r}" if wanted else f"it has {len(chats)} chats"
    more = [f"  and {len(listed) - MAX_LISTED} more"] if len(listed) > MAX_LISTED else []
    lines = [f"This is a whole account's export, and {why}. Choose one with --chat ID or --chat NAME:"]
    raise CardloopError("\n".join([*lines, *map(str, listed[:MAX_LISTED]), *more]))


def messages_of_chat(tokens: Tokens, position: int) -> Iterator[Any]:
    starts = (path for path, kind, _ in tokens if path in _CHATS and kind == "start_map")
    chat = next(path for n, path in enumerate(starts) if n == position)
    yield from ijson.items(takewhile(lambda token: token[:2] != (chat, "end_map"), tokens), f"{chat}.messages.item")


def from_message(message: Any, times: Times, namespace: str, adapter: str) -> Said | None:
    """Read the message, or give None for a join, a pin or the like. Raises `ValueError` for a bad one."""
    if not isinstance(message, dict):
        raise ValueError("it is not an object. Export the chat again")
    if message.get("type") == "service":
        return None
    message = cleaned(message)
    # `date` is in the zone of the computer that made the export, which the file does not name.
    time = message.get("date_unixtime") or message.get("date")
    record = {"id": message.get("id"), "time": time, "speaker": message.get("from"), "text": main_text(message)}
    event = from_record({name: value for name, value in record.items() if value is not None}, times, namespace)
    author = re.fullmatch(r"(user|channel)?(\d+)", str(message.get("from_id")))
    # The Bot API numbers channels and supergroups, and so anonymous admins, downwards from minus a trillion.
    sender = author and f"{adapter}:{-(10**12 + int(author[2])) if author[1] == 'channel' else author[2]}"
    text = "\n".join(filter(None, [event.content, *other_lines(message)]))
    # With a peer, the id counts another chat's messages.
    replies_to = None if message.get("reply_to_peer_id") else message.get("reply_to_message_id")
    whole = replace(event, content=text, sender=sender or "", details=_details(message))
    return Said(whole, event.content, str(replies_to) if replies_to else None)


def _details(message: Json) -> InputDetails:
    files: tuple[Attachment, ...] = ()
    if "photo" in message:
        files = (Attachment(kind="photo"),)
    elif "file" in message:
        kind = str(message.get("media_type", "file"))
        files = (Attachment(kind=_KINDS.get(kind, kind), name=str(message.get("file_name", ""))),)
    author = message.get("forwarded_from")
    return InputDetails(attachments=files, metadata={"forwarded_from": str(author)} if author else {})
