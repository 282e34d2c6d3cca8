"""A program: a document on standard input, its pages as JSON on standard output. Its arguments are its limits."""

import json
import os
import resource
import signal
import sys
import warnings
from collections.abc import Iterator
from contextlib import suppress
from importlib import import_module
from io import BytesIO
from zipfile import ZipFile

from bot.kit.document_readers import OLE, PDF, ZIP, Page, Unreadable

MAX_PAGES = 10_000
_READERS = {"word": "word", "xl": "excel", "ppt": "slides"}
DAMAGED = "The document is damaged, or is not a PDF, Word, Excel or PowerPoint file. Ask for a new copy."


def _reader_for(data: bytes, max_unpacked: int) -> str:
    if not data:
        raise Unreadable("The file is empty. Ask for a new copy.")
    if data.startswith(OLE):
        if "EncryptedPackage".encode("utf-16-le") in data:
            raise Unreadable("The document is encrypted with a password. Ask for a copy without one.")
        raise Unreadable(
            "It is in an old Office format (.doc, .xls or .ppt), which cannot be read. "
            "Ask for it as .docx, .xlsx, .pptx or PDF."
        )
    if not data.startswith(ZIP):
        if PDF in data[:1024]:
            return "pdf"
        raise Unreadable(DAMAGED)
    members = ZipFile(BytesIO(data)).infolist()
    # zipfile never gives more of a member than its stated size, so a false one gains nothing.
    if sum(member.file_size for member in members) > max_unpacked:
        raise Unreadable(
            f"The document is too large: it unpacks to over {max_unpacked >> 20} MB. Ask for a part of it."
        )
    if any(member.flag_bits & 1 for member in members):
        raise Unreadable("The document is encrypted with a password. Ask for a copy without one.")
    for member in members:
        if reader := _READERS.get(member.filename.partition("/")[0]):
            return reader
    raise Unreadable(DAMAGED)


def _within(pages: Iterator[Page], room: int) -> dict[str, object]:
    kept = []
    for page in pages:
        kept.append(page._replace(text=page.text[:room]))
        if (room := room - len(page.text)) < 0:
            break
        if len(kept) > MAX_PAGES:
            raise Unreadable(f"The document is too large: it has over {MAX_PAGES:,} pages. Ask for a part of it.")
    if not kept:
        raise Unreadable("The document has no pages.")
    return {"pages": kept, "cut": room < 0}


def main(seconds: float, memory: int, max_unpacked: int, room: int) -> None:
    signal.setitimer(signal.ITIMER_REAL, seconds)
    os.nice(10)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(ValueError):  # macOS has no such limit
        resource.setrlimit(resource.RLIMIT_AS, (memory, memory))
    warnings.simplefilter("ignore")
    sys.modules["numpy"] = None  # type: ignore[assignment]  # the readers would load it, and its threads' memory
    try:
        data = sys.stdin.buffer.read()
        reader = import_module(f"{__package__}.{_reader_for(data, max_unpacked)}")
        reply = _within(reader.pages(data, room), room)
    except Unreadable as error:
        reply = {"error": str(error)}
    except MemoryError:
        reply = {
            "error": f"The document is too large: it needs over {memory >> 20} MB of memory. Ask for a part of it."
        }
    except Exception:  # each library has many ways to say so, and their messages may quote the file
        reply = {"error": DAMAGED}
    sys.stdout.buffer.write(json.dumps(reply, ensure_ascii=False).encode(errors="replace"))


if __name__ == "__main__":
    main(float(sys.argv[1]), *map(int, sys.argv[2:]))
