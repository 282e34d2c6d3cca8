"""Shows files and folders of any size within `room` characters."""

import codecs
import os
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime, tzinfo
from io import BytesIO
from itertools import islice
from typing import BinaryIO, NamedTuple

from bot import ToolError
from bot.features.workspace.folder import Workspace
from bot.features.workspace.matcher import MAX_FILE_BYTES
from bot.kit import charsets
from bot.kit.documents import Document, is_document
from bot.kit.secrets import redact

HEX_BYTES = 256
CHUNK = 1 << 16
MAX_LINE_BYTES = 5 << 20
SEEK_SECONDS = 5
MAX_RECODED_BYTES = 50 << 20
MAX_LISTED = 10_000
EMPTY = "The file is empty."
NOT_TEXT = "[� stands for bytes that could not be read. The file may be damaged, or have an unusual encoding.]"


class Shown(NamedTuple):
    text: str
    lines: range | None = None
    """The file's lines that it holds, counted from 1 or backwards from -1. None if the file has no lines."""


def page(workspace: Workspace, path: str, first: int, limit: int, column: int, room: int) -> Shown:
    """Numbered lines, and how to get those that follow."""
    with _as_utf8(workspace, path) as file:
        return Shown(file) if isinstance(file, str) else _numbered(file, first, limit, column, room)


def of_document(document: Document, wanted: int | str | None, first: int, limit: int, column: int, room: int) -> Shown:
    """The same of a document, no earlier than the page `wanted`, under lines that say how to get about in it."""
    if wanted:
        first = max(first, document.text_before(wanted).count("\n") + 1)
    notes, end = [], 0
    if len(document.pages) > 1:
        inside = (page.label for page, text in document.sections() if (end := end + text.count("\n")) >= first)
        notes.append(f"[{document.contents()}. This starts in {next(inside, '')}. For another: read_file with page.]")
    if scans := document.scans:
        which = "It is a scan" if len(scans) == len(document.pages) else f"Scanned pages: {len(scans)}"
        notes.append(f"[{which}. To read a scan, use the vision tool with mode=ocr and this file_path.]")
    shown = _numbered(BytesIO(document.text().encode()), first, limit, column, max(room - len("".join(notes)), 100))
    return Shown("\n".join([*notes, shown.text]))


def _numbered(file: BinaryIO, first: int, limit: int, column: int, room: int) -> Shown:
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
    with workspace.open(path) as original:
        data = original.read(max_bytes + 1)
    if len(data) > max_bytes or is_document(data, path):
        return ""
    with _as_utf8(workspace, path) as file:
        return "" if isinstance(file, str) else _numbered(file, 1, max_bytes, 1, 8 * max_bytes).text


def tail(workspace: Workspace, path: str, count: int, room: int) -> Shown:
    with _as_utf8(workspace, path) as file:
        return Shown(file) if isinstance(file, str) else _last(file, count, room)


def tail_of_document(document: Document, count: int, room: int) -> Shown:
    return Shown(_last(BytesIO(document.text().encode()), count, room).text)


def _last(file: BinaryIO, count: int, room: int) -> Shown:
    wanted = 4 * room + CHUNK  # more than can be shown, so a line or a character cut at its start never is
    file.seek(max(file.tell(), file.seek(0, os.SEEK_END) - wanted))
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


@contextmanager
def _as_utf8(workspace: Workspace, path: str) -> Iterator[BinaryIO | str]:
    """Open a file as UTF-8, at its first character. For a binary or empty file, yield what to show instead."""
    with workspace.open(path) as file:
        start, size = file.read(MAX_FILE_BYTES), os.fstat(file.fileno()).st_size
        encoding = charsets.encoding_of(start)
        if charsets.is_binary(start, encoding):
            yield f"Binary, {size:,} bytes. It begins:\n{start[:HEX_BYTES].hex(' ', -16)}"
        elif not charsets.decode(start[:HEX_BYTES], encoding):
            yield EMPTY
        elif encoding == "utf-8":
            file.seek(len(codecs.BOM_UTF8) * start.startswith(codecs.BOM_UTF8))
            yield file
        elif size > MAX_RECODED_BYTES:
            raise ToolError(
                f"The file is in {encoding} and over {MAX_RECODED_BYTES >> 20} MB. Convert it to UTF-8 with exec first."
            )
        else:
            file.seek(0)
            yield _recoded(file, encoding)


def _recoded(file: BinaryIO, encoding: str) -> BinaryIO:
    recoded, chunks = BytesIO(), islice(iter(lambda: file.read(CHUNK), b""), MAX_RECODED_BYTES // CHUNK)
    for text in codecs.iterdecode(chunks, encoding, "replace"):
        recoded.write((text if recoded.tell() else text.removeprefix(charsets.BOM)).encode())
    recoded.seek(0)
    return recoded


def _flagged(text: str) -> str:
    return f"{text}\n{NOT_TEXT}" if "\ufffd" in text else text


def _describe(status: os.stat_result) -> str:
    kinds = {stat.S_IFREG: f"file, {status.st_size:,} bytes", stat.S_IFDIR: "folder", stat.S_IFLNK: "symbolic link"}
    return kinds.get(stat.S_IFMT(status.st_mode), "pipe, socket or device")
