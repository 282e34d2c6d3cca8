"""Turns an outgoing message into the content of Matrix events, with nothing lost."""

import json
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from markdown_it import MarkdownIt

from bot import Button, File, Json, Language, Outgoing, SendId, Words
from bot.kit.splitting import markdown_lines, pack, plain_lines
from bot.kit.text import clip

BUTTONS = "cardloop.buttons"
"""In a message's content: the command that each reaction to it stands for."""
MAX_TEXT_BYTES = 8000
# An event may have 65,536 bytes. Encryption adds a third, after JSON has written all but ASCII as escapes.
MAX_ESCAPED_TEXT = 25_000
MAX_ESCAPED_CONTENT = 36_000
FALLBACK_LENGTH = 500

HOW_TO_PRESS = Words("React to this message, or type the command:", "对这条消息添加表情回应，或输入命令：")
HOW_TO_TYPE = Words("(Here, type ! in place of /.)", "（在这里请用 ! 代替 /。）")
_NUMBERS = (*(f"{digit}\ufe0f\u20e3" for digit in "123456789"), "🔟")
_VARIANTS = re.compile("[\ufe0e\ufe0f\U0001f3fb-\U0001f3ff]")
_ALIKE = {"✅": "👍", "✔": "👍", "☑": "👍", "❌": "👎", "✖": "👎", "😴": "💤", "⏰": "💤"}
_COMMAND = re.compile(r"(?<![\w/:.])/([a-z_]+)(?![\w/])", re.ASCII)
# HTML in an answer stays visible as text, and an image becomes a link, so that no app loads anything from it.
_MARKDOWN = MarkdownIt("commonmark", {"html": False, "breaks": True}).enable(["table", "strikethrough"])
_MARKDOWN.disable("image")


@dataclass(frozen=True, slots=True)
class Part:
    text: str = ""
    markdown: bool = False
    file: File | None = None
    buttons: Sequence[Button] = ()
    mentions: Sequence[str] = ()
    reply_to: str | None = None
    edits: str | None = None
    near: str | None = None
    """An event in the room where it belongs, for a person who has several private rooms."""
    turn: int | None = None
    send_id: SendId | None = None


def split(message: Outgoing) -> list[Part]:
    parts = [Part(file=message.file)] if message.file else []
    for text in pieces(message.text, message.markdown):
        named = [person.address.partition(":")[2] for person in message.mentions if person.mention in text]
        parts.append(Part(text, message.markdown, mentions=[user for user in named if user.startswith("@")]))
    if buttons := [button for row in message.buttons for button in row]:
        last = parts.pop() if parts and not parts[-1].file else Part()
        parts.append(replace(last, buttons=buttons))
    if parts:
        # Nobody can react to a message twice in the same way, so new buttons need a new message.
        edits = None if message.file or buttons else message.edits
        parts[0] = replace(parts[0], reply_to=message.reply_to, edits=edits)
    return [replace(part, turn=message.turn, near=message.edits or message.reply_to) for part in parts]


def pieces(text: str, markdown: bool) -> list[str]:
    lines = list(markdown_lines(text) if markdown else plain_lines(text))
    usual = pack(lines, MAX_TEXT_BYTES, "utf-8")
    fits = all(len(json.dumps(piece)) <= MAX_ESCAPED_TEXT for piece in usual)
    return usual if fits else pack(lines, MAX_TEXT_BYTES // 2, "utf-8")


def text_content(part: Part, language: Language = "en", commands: Collection[str] = ()) -> Json:
    body, keyed = part.text, _keyed(part.buttons)
    if keyed:
        legend = [f"{key} {button.label}: !{button.command[1:]}".strip() for key, button in keyed]
        body = "\n".join([body, "", HOW_TO_PRESS(language), *legend]).lstrip("\n")
    elif not part.markdown and any(name in commands for name in _COMMAND.findall(body)):
        body += f"\n\n{HOW_TO_TYPE(language)}"
    # Without m.mentions, apps would look for names and for @room in the text, and notify those people.
    content: Json = {"msgtype": "m.text", "body": body, "m.mentions": {"user_ids": list(part.mentions)}}
    if keyed:
        content[BUTTONS] = {key: button.command for key, button in keyed if key}
    if part.markdown and (html := _MARKDOWN.render(body).strip()) != f"<p>{body}</p>":
        formatted = content | {"format": "org.matrix.custom.html", "formatted_body": html}
        return formatted if len(json.dumps(formatted)) <= MAX_ESCAPED_CONTENT else content
    return content


def related(content: Json, thread: str | None, reply_to: str | None) -> Json:
    """The content, placed in a thread, as a reply, or both."""
    relation: Json = {"m.in_reply_to": {"event_id": reply_to or thread}} if reply_to or thread else {}
    if thread:
        relation |= {"rel_type": "m.thread", "event_id": thread, "is_falling_back": not reply_to}
    return content | {"m.relates_to": relation} if relation else content


def replacing(event_id: str, content: Json) -> Json:
    """An edit that gives the event this content."""
    return {
        "msgtype": "m.text",
        "body": f"* {clip(content['body'], FALLBACK_LENGTH)}",
        "m.mentions": content["m.mentions"],
        "m.new_content": content,
        "m.relates_to": {"rel_type": "m.replace", "event_id": event_id},
    }


def pressed_command(buttons: Json, reaction: str) -> str:
    """The command that a reaction stands for, in any skin tone. A tick counts as a thumb, and the other way round."""
    return next((str(command) for key, command in buttons.items() if _plain(key) == _plain(reaction)), "")


def _plain(reaction: str) -> str:
    return _ALIKE.get(bare := _VARIANTS.sub("", reaction), bare)


def _keyed(buttons: Sequence[Button]) -> list[tuple[str, Button]]:
    """Each button with its reaction. Past the tenth that has none of its own, they can only be typed."""
    numbers = iter(_NUMBERS)
    return [(button.emoji or next(numbers, ""), button) for button in buttons]
