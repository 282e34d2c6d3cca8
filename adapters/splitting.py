"""Cuts long text into messages, for platforms that take Markdown as it is written."""

import re
from collections.abc import Callable, Iterable, Iterator

_FENCE = re.compile(r"\s{0,20}(`{3,20}|~{3,20})[^`]{0,40}")

Line = tuple[str, str]
"""A line, and the code fence that is open after it."""


def plain_lines(text: str) -> Iterator[Line]:
    return ((line, "") for line in text.split("\n"))


def markdown_lines(text: str, prose: Callable[[str], str] = str) -> Iterator[Line]:
    """`prose` rewrites each line that is outside a code block."""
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


def pack(lines: Iterable[Line], most_bytes: int, encoding: str) -> list[str]:
    """As few pieces as will do. A code block that is cut is closed and opened again, which may add 100 characters."""
    pieces, piece, open_fence, room = [], "", "", most_bytes
    for line, fence in lines:
        line += "\n"
        while len(line[: most_bytes + 1].encode(encoding)) > room:
            if open_fence and not fence:  # the closing fence itself may run over
                break
            cut = _cut(line, room, encoding) if room > most_bytes // 4 else 0
            pieces.append((piece + line[:cut]).removesuffix("\n") + f"\n{open_fence}")
            piece, line = f"{open_fence}\n" if open_fence else "", line[cut:]
            room = most_bytes - len(piece.encode(encoding))
        piece, open_fence, room = piece + line, fence, room - len(line.encode(encoding))
    return [piece.strip("\n") for piece in [*pieces, piece] if piece.strip()]


def _cut(line: str, room: int, encoding: str) -> int:
    """After the last space or punctuation that fits, if one is near."""
    fitting = line[:room].encode(encoding)[:room].decode(encoding, "ignore")
    pause = max(fitting.rfind(mark, len(fitting) // 2) for mark in " 。，；！？")
    return pause + 1 or len(fitting)
