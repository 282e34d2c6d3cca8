"""Cuts long text into messages and makes them safe, for platforms that take Markdown as it is written."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import TYPE_CHECKING

from bot.core.chat import Outgoing

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

_FENCE = re.compile(r"\s{0,20}(`{3,20}|~{3,20})[^`]{0,40}")

Line = tuple[str, str]
"""A line, and the code fence that is open after it."""

_CODE = re.compile(r"((?<!`)`++[^`]++`+)")
_IMAGE = re.compile(r"(?<!!)!++\[")
_TAG = re.compile(r"<(?=[A-Za-z][\w-]*+[\s/]|style)", re.IGNORECASE)  # with attributes: List<T> loads nothing


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt  # a megabyte that a bot on Telegram alone never needs

    return MarkdownIt("commonmark").enable("table")


def plain_lines(text: str) -> Iterator[Line]:
    return ((line, "") for line in text.split("\n"))


def markdown_lines(text: str, prose: Callable[[str], str] = str) -> Iterator[Line]:
    """The lines of a Markdown text, for `pack`. `prose` rewrites each line that is outside a code block."""
    fence = ""
    for line in text.split("\n"):
        marker = _FENCE.fullmatch(line)
        if fence:
            fence = "" if marker and line.strip().startswith(fence) and line.strip() == marker[1] else fence
        elif marker:
            fence = marker[1]
        else:
            line = prose(line)
        yield line, fence


def pack(lines: Iterable[Line], max_bytes: int, encoding: str) -> list[str]:
    """Join the lines into as few pieces of `max_bytes` as will do.

    A code block that is cut is closed and opened again, which may add 100 characters.
    """
    pieces, piece, open_fence, room = [], "", "", max_bytes
    for line, fence in lines:
        line += "\n"
        while len(line[: max_bytes + 1].encode(encoding)) > room:
            if open_fence and not fence:  # the closing fence itself may run over
                break
            cut = _cut(line, room, encoding) if room > max_bytes // 4 else 0
            pieces.append((piece + line[:cut]).removesuffix("\n") + f"\n{open_fence}")
            piece, line = f"{open_fence}\n" if open_fence else "", line[cut:]
            room = max_bytes - len(piece.encode(encoding))
        piece, open_fence, room = piece + line, fence, room - len(line.encode(encoding))
    return [piece.strip("\n") for piece in [*pieces, piece] if piece.strip()]


def _cut(line: str, room: int, encoding: str) -> int:
    """Where to cut a line: after the last space or punctuation that fits, if one is near."""
    fitting = line[:room].encode(encoding)[:room].decode(encoding, "ignore")
    pause = max(fitting.rfind(mark, len(fitting) // 2) for mark in " 。，；！？")
    return pause + 1 or len(fitting)


def without_images(markdown: str) -> str:
    """Remove from one whole message its Markdown images, and any HTML that could load anything. Code stays."""
    if not (_IMAGE.search(markdown) or _TAG.search(markdown)):
        return markdown
    text = "\n".join(line for line, _ in markdown_lines(markdown, _line_without_images))
    return _disarmed(text, "！[") if _may_load(text) else text  # what looked like code may be none to a parser


def outside_code(line: str, rewrite: Callable[[str], str]) -> str:
    """Apply `rewrite` to the parts of a line that are not inline code."""
    return "".join(span if index % 2 else rewrite(span) for index, span in enumerate(_CODE.split(line)))


def _line_without_images(line: str) -> str:
    return outside_code(line, lambda prose: _disarmed(prose, "["))


def _disarmed(text: str, opening: str) -> str:
    return _TAG.sub("＜", _IMAGE.sub(opening, text))


def _may_load(markdown: str) -> bool:
    tokens = (token for block in _parser().parse(markdown) for token in (block, *(block.children or ())))
    return any(token.type == "image" or ("html" in token.type and _TAG.search(token.content)) for token in tokens)


def fenced(text: str) -> str:
    """Put the text in a code block, with a fence that nothing in it can close."""
    fence = "`" + max(["``", *re.findall("`+", text)], key=len)
    return f"{fence}\n{text}\n{fence}"


def buttons_as_text(message: Outgoing) -> Outgoing:
    """Turn each button into a line with the command to type, unless the text gives that command already."""
    lines = [
        f"{button.label}: {button.command}"
        for row in message.buttons
        for button in row
        if not re.search(rf"{re.escape(button.command)}(?![\w-])", message.text, re.ASCII)
    ]
    text = "\n\n".join(filter(None, [message.text, "\n".join(lines)]))
    return message.model_copy(update={"text": text, "buttons": ()})
