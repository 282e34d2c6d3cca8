"""Shows files and folders of any size within `room` characters."""

import codecs
import os
import stat
import time
from contextlib import suppress
from datetime import datetime, tzinfo
from itertools import islice
from typing import BinaryIO, NamedTuple

from bot import ToolError
from bot.features.workspace.folder import Workspace
from bot.features.workspace.matcher import SNIFFED_BYTES
from bot.kit.secrets import redact

HEX_BYTES = 256
CHUNK = 1 << 16
MAX_LINE_BYTES = 5 << 20
SEEK_SECONDS = 5
MAX_LISTED = 10_000
EMPTY = "The file is empty."
NOT_UTF8 = "[� stands for bytes that are not UTF-8. The file may have another encoding.]"


class Shown(NamedTuple):
    text: str
    lines: range | None = None
    """The file's lines that it holds, counted from 1 or backwards from -1. None if the file has no lines."""


def page(workspace: Workspace, path: str, first: int, limit: int, column: int, room: int) -> Shown:
    """Numbered lines, and how to get those that follow."""
    with workspace.open(path) as file:
        if description := _unless_text(file):
            return Shown(description)
        if not skip_lines(file, first - 1):
            raise ToolError(f"The file ends before line {first}. Use a lower offset.")
        shown: list[str] = []
        end = first
        for number in range(first, first + limit + 1):
            if not (raw := file.readline(MAX_LINE_BYTES)):
                break
            text = redact(raw.decode(errors="replace")).rstrip("\r\n")[0 if shown else column - 1 :]
            line, endless = f"{number}\t{text}", len(raw) == MAX_LINE_BYTES
            if shown and (len(line) > room or endless or len(shown) == limit):
                shown.append(f"[More follows: read_file with offset={number}.]")
                break
            end = number + 1
            if len(line) > room or endless:
                more = f"offset={number}, column={column + room}" if len(text) > room else f"offset={number + 1}"
                shown += [f"{number}\t{text[:room]}", f"[This line is cut short. Go on: read_file with {more}.]"]
                break
            shown.append(line)
            room -= len(line) + 1
    return Shown(_flagged("\n".join(shown)), range(first, end))


def whole(workspace: Workspace, path: str, max_bytes: int) -> str:
    """A text file's numbered lines. Empty if it is larger than this, or no text."""
    with workspace.open(path) as file:
        if os.fstat(file.fileno()).st_size > max_bytes or _unless_text(file):
            return ""
    return page(workspace, path, 1, max_bytes, 1, 8 * max_bytes).text


def tail(workspace: Workspace, path: str, count: int, room: int) -> Shown:
    with workspace.open(path) as file:
        if description := _unless_text(file):
            return Shown(description)
        wanted = 4 * room + CHUNK  # more than can be shown, so a line or a character cut at its start never is
        file.seek(max(file.tell(), os.fstat(file.fileno()).st_size - wanted))
        text = redact(file.read(wanted).decode(errors="replace"))
    text = "\n".join(text.replace("\r\n", "\n").removesuffix("\n").split("\n")[-count:])
    lines = range(-1 - text[-room:].count("\n"), 0)
    if len(text) > room:
        text = f"[Only the end fits. Use grep or read_file for the rest.]\n{text[-room:]}"
    return Shown(_flagged(text), lines)


def listing(workspace: Workspace, path: str, first: int, room: int) -> str:
    if not workspace.parts(path) and not workspace.path.exists():
        return "The folder is empty."
    with workspace.folder(path) as folder, os.scandir(folder) as found:
        entries = sorted(islice(found, MAX_LISTED), key=lambda entry: entry.name)
        shown = []
        for number, entry in enumerate(entries[first - 1 :], first):
            with suppress(FileNotFoundError):
                line = f"{entry.name}\t{_describe(entry.stat(follow_symlinks=False))}"
                if (room := room - len(line) - 1) < 0:
                    shown.append(f"[More follows: list with offset={number}.]")
                    break
                shown.append(line)
    if len(entries) == MAX_LISTED:
        shown.append(f"[Only {MAX_LISTED:,} of this folder's entries can be listed.]")
    return "\n".join(shown) or ("Nothing is left at that offset." if entries else "The folder is empty.")


def info(workspace: Workspace, path: str, zone: tzinfo) -> str:
    status = workspace.stat(path)
    modified = datetime.fromtimestamp(status.st_mtime, zone).isoformat(timespec="seconds")
    return f"{_describe(status)}, modified {modified}"


def skip_lines(file: BinaryIO, count: int) -> bool:
    """Move past `count` line ends, and say whether anything follows. Small reads keep the GIL moving."""
    deadline = time.monotonic() + SEEK_SECONDS
    while chunk := file.read(CHUNK):
        if (ends := chunk.count(b"\n")) >= count:
            start = file.seek(-len(chunk.split(b"\n", count)[-1]), os.SEEK_CUR)
            follows = bool(file.read(1))
            file.seek(start)
            return follows
        count -= ends
        if time.monotonic() > deadline:
            raise ToolError(f"That line is not reached within {SEEK_SECONDS} s. Use read_tail, or exec.")
    return False


def _unless_text(file: BinaryIO) -> str | None:
    """What to show of a binary or empty file. A text file is left at its first character."""
    start = file.read(SNIFFED_BYTES)
    if b"\0" in start:
        size = os.fstat(file.fileno()).st_size
        return f"Binary (or UTF-16), {size:,} bytes. It begins:\n{start[:HEX_BYTES].hex(' ', -16)}"
    text = start.removeprefix(codecs.BOM_UTF8)
    file.seek(len(start) - len(text))
    return None if text else EMPTY


def _flagged(text: str) -> str:
    return f"{text}\n{NOT_UTF8}" if "\ufffd" in text else text


def _describe(status: os.stat_result) -> str:
    kinds = {stat.S_IFREG: f"file, {status.st_size:,} bytes", stat.S_IFDIR: "folder", stat.S_IFLNK: "symbolic link"}
    return kinds.get(stat.S_IFMT(status.st_mode), "pipe, socket or device")
