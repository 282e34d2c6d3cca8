"""Packs files into zip archives that are small enough to send. Each archive opens by itself."""

import io
import zipfile
from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import count

from bot.core.errors import CardloopError
from bot.core.feature import ExportFile
from bot.kit.secrets import redact
from bot.kit.text import well_formed

LEFT_OUT = "not-included.txt"


def archives(files: Iterable[ExportFile], most_bytes: int, now: datetime, left_out: list[str]) -> Iterator[bytes]:
    """Build the archives one at a time, blocking. Unreadable files are named in `left_out`, and in the last."""
    buffer, index_bytes = io.BytesIO(), 0
    archive = zipfile.ZipFile(buffer, "w")
    for name, data in _entries(files, most_bytes * 9 // 10, left_out):
        header_bytes = 100 + len(name.encode())  # stored twice: before the data, and in the index
        if index_bytes and buffer.tell() + index_bytes + len(data) * 1.01 + 2 * header_bytes > most_bytes:
            archive.close()
            yield buffer.getvalue()
            buffer, index_bytes = io.BytesIO(), 0
            archive = zipfile.ZipFile(buffer, "w")
        archive.writestr(zipfile.ZipInfo(name, now.timetuple()[:6]), data, zipfile.ZIP_DEFLATED)
        index_bytes += header_bytes
    archive.close()
    if index_bytes:
        yield buffer.getvalue()


def _entries(files: Iterable[ExportFile], most_bytes: int, left_out: list[str]) -> Iterator[tuple[str, bytes]]:
    for file in files:
        try:
            yield from _pieces(file, most_bytes)
        except (OSError, CardloopError) as error:
            left_out.append(f"{_safe(file.name)}: {getattr(error, 'strerror', None) or error}")
    if left_out:
        yield from _pieces(ExportFile(LEFT_OUT, "\n".join(left_out)), most_bytes)


def _pieces(file: ExportFile, most_bytes: int) -> Iterator[tuple[str, bytes]]:
    """The file whole if it fits, or else as NAME.001, NAME.002 and so on."""
    name, content = _safe(file.name), file.content
    if isinstance(content, str):
        content = redact(well_formed(content)).encode()
    with io.BytesIO(content) if isinstance(content, bytes) else content() as opened:
        piece = opened.read(most_bytes)
        for number in count(1):
            following = opened.read(most_bytes)
            yield f"{name}.{number:03}" if following or number > 1 else name, piece
            if not (piece := following):
                return


def _safe(name: str) -> str:
    """A name that unpacks inside the chosen folder, on Windows too. Bytes that are not UTF-8 are spelt out."""
    parts = name.encode(errors="backslashreplace").decode().replace("\\", "_").split("/")
    return "/".join(part for part in parts if part not in ("", ".", ".."))
