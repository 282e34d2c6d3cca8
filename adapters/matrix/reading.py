"""Turns a room's events into the bot's messages: text and files, edits, presses of buttons, and deletions."""

import re
from collections.abc import Collection
from urllib.parse import unquote

from adapters.matrix.api import list_at, object_at, text_at
from adapters.matrix.client import MARK, Client
from adapters.matrix.config import Place
from adapters.matrix.media import attachment_of
from adapters.matrix.rendering import BUTTONS, pressed_command
from adapters.matrix.rooms import Room
from bot import Attachment, Incoming, Json, Words
from bot.kit.text import first_line

NO_KEY = Words(
    "⚠️ I could not decrypt your message, because its key has not reached me. Please send it again. If that fails too, "
    "type /discardsession in Element, and check that your app sends to unverified sessions.",
    "⚠️ 我没有收到密钥，无法解密你的消息，请再发一次。如果仍然不行，请在 Element 中输入 /discardsession，"
    "并确认你的应用允许向未验证的会话发送消息。",
)
_QUOTED_LINES = re.compile(r"> (?:\* )?<@[^\n]*\n(?:>[^\n]*\n)*\n")  # what older apps put before a reply
_QUOTED_HTML = re.compile(r"<mx-reply>.*</mx-reply>", re.DOTALL)
_BANG = re.compile(r"[!！]([A-Za-z]\w*)(?=\s|$)")


class Reader:
    def __init__(self, client: Client, commands: Collection[str]) -> None:
        self._client, self._commands, self._me = client, commands, client.me

    async def read(self, room: Room, event: Json, private: bool) -> list[Incoming]:
        """Translate a decrypted event. `private` says whether the room was so when it was written."""
        content, relation = object_at(event, "content"), object_at(event, "content", "m.relates_to")
        target = text_at(relation, "event_id")
        if event["type"] == "m.room.redaction":
            return await self._deletions(room, event)
        if event["type"] == "m.reaction":
            found = await self._press(room, event, target, private)
        elif event["type"] not in ("m.room.message", "m.sticker") or content.get("msgtype") == "m.notice":
            found = None  # notices are what other bots write, and answering one could start a loop
        elif relation.get("rel_type") == "m.replace":
            found = await self._edit(room, event, target, private)
        else:
            found = await self._message(room, event, private)
        return [found] if found else []

    async def unreadable(self, room: Room, event: Json, private: bool) -> Incoming:
        return (await self._blank(room, event, private)).model_copy(update={"unreadable": NO_KEY})

    async def _blank(self, room: Room, event: Json, private: bool) -> Incoming:
        """The event's place, sender and time."""
        place, name = Place(event["sender"] if private else room.id, thread_of(event)), self._client.gateway.name
        return Incoming(
            id=event["event_id"],
            address=place.address(name),
            group=place.group(name),
            group_title="" if private else room.name,
            sender=await self._client.sender(room.id, event["sender"]),
            text="",
            time=event["origin_server_ts"],
            message_id=event["event_id"],
        )

    async def _message(self, room: Room, event: Json, private: bool) -> Incoming:
        blank, (text, files) = await self._blank(room, event, private), _words_and_files(event)
        text, named = await self._without_own_name(room, text, event["content"])
        replied_id = _replied_id(event)
        replied = await self._earlier(room, replied_id, private) if replied_id else None
        replied = replied and self._as_last_edited(room, replied)
        quote, quoted_files = _words_and_files(replied) if replied else ("", ())
        quote = " ".join([*(f"[{file.kind}: {file.name}]" for file in quoted_files), quote]).strip()
        quotes_bot = bool(replied and replied["sender"] == self._me)
        fields = {
            "text": self._as_command(text),
            "attachments": files,
            "addressed": private or named or quotes_bot,
            "quote": quote or None,
            "quotes_bot": quotes_bot,
            "quoted_time": replied and replied["origin_server_ts"],
            "quoted_id": replied_id if quoted_files else None,
            "quoted_attachments": tuple(file for file in quoted_files if file.kind in ("photo", "file")),
        }
        return Incoming.model_validate(dict(blank) | fields)

    async def _edit(self, room: Room, edit: Json, target: str, private: bool) -> Incoming | None:
        original = await self._earlier(room, target, private)
        if not original or original["sender"] != edit["sender"]:  # the homeserver lets anybody send such an edit
            return None
        room.note_edit(edit["event_id"], target)
        message = await self._message(room, _with_new_content(original, edit), private)
        return message.model_copy(update={"id": edit["event_id"], "edited": True})

    async def _press(self, room: Room, reaction: Json, target: str, private: bool) -> Incoming | None:
        carrier = await self._earlier(room, target, private)
        if not carrier or carrier["sender"] != self._me:
            return None
        buttons = object_at(self._as_last_edited(room, carrier), "content", BUTTONS)
        if not (command := pressed_command(buttons, text_at(reaction, "content", "m.relates_to", "key"))):
            return None
        blank = await self._blank(room, reaction | {"content": carrier["content"]}, private)  # in the carrier's thread
        return blank.model_copy(update={"text": command, "message_id": target, "pressed": True})

    async def _deletions(self, room: Room, redaction: Json) -> list[Incoming]:
        """The deleted message, in each chat that may hold it: the room may have been private when it was written."""
        target = redacted_id(redaction)
        event = await self._client.event(room.id, target)
        if not object_at(event, "unsigned", "redacted_because"):  # anybody can encrypt what looks like a redaction
            return []
        if target in room.edits:
            event = await self._client.event(room.id, room.edits[target])
        if not event or event["sender"] == self._me:
            return []
        places = {room.is_private, room.last_private_message > 0 and event["sender"] == room.person, False}
        blanks = [await self._blank(room, event | {"content": {}}, private) for private in places]
        return [blank.model_copy(update={"id": redaction["event_id"], "deleted": True}) for blank in blanks]

    async def _earlier(self, room: Room, event_id: str, private: bool) -> Json | None:
        """An earlier event, decrypted if possible. A group is never handed what was said while the room was private."""
        if not (event := await self._client.event(room.id, event_id)):
            return None
        was_private = room.last_private_message and event["origin_server_ts"] <= (room.shared_since or 0)
        return None if was_private and not private else self._client.opened(room.id, event) or event

    def _as_last_edited(self, room: Room, event: Json) -> Json:
        edit = object_at(event, "unsigned", "m.relations", "m.replace")
        if edit.get("sender") != event["sender"] or "content" not in edit:
            return event
        return _with_new_content(event, self._client.opened(room.id, edit) or {})

    async def _without_own_name(self, room: Room, text: str, content: Json) -> tuple[str, bool]:
        """The text without the bot's name at its start, and whether the message names the bot."""
        html = _QUOTED_HTML.sub("", text_at(content, "formatted_body"))
        named = self._me in list_at(content, "m.mentions", "user_ids") or bool(
            re.search(rf"{re.escape(self._me)}(?![\w-]|\.\w)", f"{text} {unquote(html)}")
        )
        name = (await self._client.sender(room.id, self._me)).name
        names = "|".join(map(re.escape, (self._me, name, self._me[1:].partition(":")[0])))
        # "Bot: hello" is how apps write a mention in plain text. A bare name calls the bot only if it is marked as one.
        pattern = (
            rf"(?:@(?:{names})|(?:{names})(?=[:,：，]){f'|(?:{names})' if named else ''})(?:[:,：，](?!\w+\.)\s*|\s+)"
        )
        if called := re.match(pattern, text, re.IGNORECASE):
            return text[called.end() :] or text, True
        return text, named

    def _as_command(self, text: str) -> str:
        """Read `!status` as `/status`. Any other word after a `!` is talk, or another bot's command."""
        typed = _BANG.match(text)
        return f"/{text[1:]}" if typed and typed[1].lower() in self._commands else text


def is_from_a_bot(event: Json) -> bool:
    """Whether a Cardloop wrote it. Two of them in one room would answer each other for ever."""
    return MARK in object_at(event, "content")


def redacted_id(redaction: Json) -> str:
    return text_at(redaction, "redacts") or text_at(redaction, "content", "redacts")


def thread_of(event: Json) -> str | None:
    relation = object_at(event, "content", "m.relates_to")
    root = text_at(relation, "event_id") if relation.get("rel_type") == "m.thread" else ""
    return root if re.fullmatch(r"\$[!-~]{1,100}", root) else None


def _replied_id(event: Json) -> str:
    """What a message replies to. Each one in a thread names the one before, which counts only if that is the root."""
    relation = object_at(event, "content", "m.relates_to")
    replied = text_at(relation, "m.in_reply_to", "event_id")
    return "" if relation.get("is_falling_back") and replied != thread_of(event) else replied


def _with_new_content(original: Json, edit: Json) -> Json:
    relation = {"m.relates_to": object_at(original, "content", "m.relates_to")}
    kind = "m.room.message" if original["type"] == "m.room.encrypted" else original["type"]
    return original | {"type": kind, "content": object_at(edit, "content", "m.new_content") | relation}


def _words_and_files(event: Json) -> tuple[str, tuple[Attachment, ...]]:
    content = object_at(event, "content")
    kind, body = "m.sticker" if event["type"] == "m.sticker" else text_at(content, "msgtype"), text_at(content, "body")
    if object_at(content, "m.relates_to", "m.in_reply_to") and (quoted := _QUOTED_LINES.match(body)):
        body = body[quoted.end() :]
    if file := attachment_of(kind, content):
        return "" if body == file.name else body, (file,)  # a body that is not the file's name is its caption
    if kind == "m.location":
        return f"[Location: {first_line(body, 200)} ({text_at(content, 'geo_uri')})]", ()
    return f"* {body}" if kind == "m.emote" else body.strip(), ()
