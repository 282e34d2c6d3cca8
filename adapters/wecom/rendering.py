"""Turns an outgoing message into WeCom messages, all of which it shows as Markdown."""

import re
from dataclasses import dataclass, replace

from bot import File, Outgoing
from bot.kit.splitting import buttons_as_text, fenced, markdown_lines, pack, plain_lines, without_images

MAX_BYTES = 20_000  # of WeCom's 20,480, leaving room to close a code block
MAX_PLAIN_BYTES = MAX_BYTES // 3  # each of its fences may be as long as the text
_MARKUP = re.compile(r"[*`\\]|~~|<\S|\]\(|\]:|&#?\w+;|(?<!\w)_|^\s*#", re.MULTILINE)


@dataclass(frozen=True, slots=True)
class Part:
    text: str = ""
    file: File | None = None
    reply_to: str | None = None
    answers_turn: int | None = None
    late: bool = False


def split(message: Outgoing) -> list[Part]:
    text = buttons_as_text(message).text
    if message.markdown:
        pieces = [piece for whole in pack(markdown_lines(text), MAX_BYTES, "utf-8") for piece in safe_pieces(whole)]
    else:
        pieces = [_verbatim(piece) for piece in pack(plain_lines(text), MAX_PLAIN_BYTES, "utf-8")]
    parts = [Part(piece, late=message.late) for piece in pieces]
    if parts:
        parts[0] = replace(parts[0], reply_to=message.reply_to, answers_turn=message.turn if message.markdown else None)
    return [*parts, Part(file=message.file, late=message.late)] if message.file else parts


def safe_pieces(markdown: str) -> list[str]:
    """One message's Markdown with no images. The signs that replace theirs are longer, so it may become several."""
    safe = without_images(markdown)
    if safe == markdown or len(safe.encode()) <= MAX_BYTES:
        return [safe]
    return [piece for half in pack(markdown_lines(safe), MAX_BYTES // 2, "utf-8") for piece in safe_pieces(half)]


def _verbatim(text: str) -> str:
    """The text, in a code block if Markdown would hide any of it: a command that awaits approval must be seen whole."""
    return fenced(text) if _MARKUP.search(text) else text
