"""Turns an outgoing message into WeChat messages, with only the Markdown that WeChat shows."""

import re
from dataclasses import dataclass

from bot import File, Outgoing
from bot.kit.splitting import buttons_as_text, markdown_lines, outside_code, pack, plain_lines, without_images

MAX_UNITS = 1800  # refusals are reported from about 2,000

_CJK = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_UNSHOWN = [
    (re.compile(r"!\[([^\[\]]*)\]\(([^()\s]++)[^()]*\)"), r"\1 \2"),  # an image
    (re.compile(r"<(https?://[^<>\s]+)>"), r"\1"),
    (re.compile(r"^ {0,3}#{5,6} +"), ""),
    (re.compile(rf"(?<![*0-9A-Za-z])\*(?=[^*\s])(?=[^*]*[{_CJK}])([^*]*[^*\s])\*(?!\*)"), r"\1"),
    (re.compile(rf"(?<!\w)_(?=[^_]*[{_CJK}])([^_]+)_(?!\w)"), r"\1"),
    (re.compile(r"~~([^~]+)~~"), r"\1"),
    (re.compile("<"), "＜"),  # it would hide what follows
]


@dataclass(frozen=True, slots=True)
class Part:
    content: str | File
    message: Outgoing


def split(message: Outgoing) -> list[Part]:
    text = buttons_as_text(message).text
    if message.markdown:
        lines = markdown_lines(text, lambda line: outside_code(line, _simplify))
    else:  # WeChat reads every message as Markdown
        lines = plain_lines(text.replace("<", "＜").replace("![", "！["))
    parts = [Part(without_images(piece), message) for piece in pack(lines, 2 * MAX_UNITS, "utf-16-le")]
    return [*parts, Part(message.file, message)] if message.file else parts


def _simplify(text: str) -> str:
    for pattern, replacement in _UNSHOWN:
        text = pattern.sub(replacement, text)
    return text
