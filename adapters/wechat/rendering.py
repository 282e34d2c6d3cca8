"""Turns an outgoing message into WeChat messages, with only the Markdown that WeChat shows."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from bot.core.adapter import buttons_as_text
from bot.core.chat import File, Outgoing

MAX_UNITS = 1800  # refusals are reported from about 2,000

_FENCE = re.compile(r"\s*(`{3,20}|~{3,20})[^`]{0,40}")
_CODE = re.compile(r"((?<!`)`++[^`]++`+)")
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
    lines = _simplified(text) if message.markdown else ((line, "") for line in text.replace("<", "＜").split("\n"))
    parts = [Part(piece.strip("\n"), message) for piece in _pack(lines) if piece.strip()]
    return [*parts, Part(message.file, message)] if message.file else parts


def _simplified(text: str) -> Iterator[tuple[str, str]]:
    """Each line, with the fence that is open after it."""
    fence = ""
    for line in text.split("\n"):
        marker = _FENCE.fullmatch(line)
        if fence:
            fence = "" if marker and line.strip().startswith(fence) and line.strip() == marker[1] else fence
        elif marker:
            fence = marker[1]
        else:
            line = "".join(span if index % 2 else _prose(span) for index, span in enumerate(_CODE.split(line)))
        yield line, fence


def _prose(text: str) -> str:
    for pattern, replacement in _UNSHOWN:
        text = pattern.sub(replacement, text)
    return text


def _pack(lines: Iterator[tuple[str, str]]) -> Iterator[str]:
    """As few pieces as will do, since each spends quota. A code block that is cut is closed and opened again."""
    piece, open_fence = "", ""
    for line, fence in lines:
        line += "\n"
        while _units(line[: MAX_UNITS + 1]) > (room := MAX_UNITS - _units(piece)):
            if open_fence and not fence:  # the closing fence itself may run over
                break
            cut = _cut(line, room) if room > MAX_UNITS // 4 else 0
            yield (piece + line[:cut]).removesuffix("\n") + f"\n{open_fence}"
            piece, line = f"{open_fence}\n" if open_fence else "", line[cut:]
        piece, open_fence = piece + line, fence
    yield piece


def _cut(line: str, room: int) -> int:
    """After the last space or punctuation that fits, if one is near."""
    fitting = line[:room].encode("utf-16-le")[: 2 * room].decode("utf-16-le", "ignore")
    pause = max(fitting.rfind(mark, len(fitting) // 2) for mark in " 。，；！？")
    return pause + 1 or len(fitting)


def _units(text: str) -> int:
    return len(text.encode("utf-16-le")) // 2
