"""The child process in which a model's patterns run: a request on stdin, its result on stdout, both JSON.

`re` holds the GIL and cannot be interrupted from another thread, so in the bot one bad pattern would stall every chat.
This imports little, to start quickly.
"""

import json
import os
import re
import resource
import signal
import stat
import sys
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatch
from types import SimpleNamespace
from typing import Literal

from bot.kit import charsets
from bot.kit.document_readers import is_document

MAX_FILE_BYTES = 5 << 20
MAX_MEMORY = 512 << 20
MAX_NAMED = 5
LINE_WIDTH = 300


def replace(request: SimpleNamespace) -> tuple[str, int]:
    text, count = re.subn(request.pattern, request.replacement, request.text, flags=re.MULTILINE)
    if len(text) > MAX_FILE_BYTES:
        raise MemoryError
    return text, count


def grep(request: SimpleNamespace) -> tuple[str, dict[str, list[int]], list[str]]:
    """The text to show, the numbers of the lines that it holds of each file, and the documents that it was not given.

    `request.documents` has, by path, each page's label and text, or the reason why a document is not searched.
    """
    pattern = re.compile(request.pattern, 0 if request.case_sensitive else re.IGNORECASE)
    shown: list[str] = []
    held: dict[str, list[int]] = {}
    unread, notes = [], []
    matches, skipped, room = 0, 0, request.room
    for path, folder, name in _files(request):
        labels: list[str] = []
        if (lines := _lines(folder, name)) is None:
            skipped += 1
            continue
        if lines == "document":
            if isinstance(sections := request.documents.get(path), str):
                notes.append(f"[{path} was not searched. {sections}]")
                room -= len(notes[-1]) + 1 if len(notes) <= MAX_NAMED else 0
                continue
            unread += [path] * (sections is None)
            labels = [f"[{label}] " for label, text in sections or () for _ in range(text.count("\n"))]
            lines = "".join(text for _, text in sections or ()).split("\n")[:-1]
        for block, numbers in _blocks(path, lines, labels, pattern, request.context):
            if matches == request.max_matches or (len(block) > room and shown):
                shown.append(f"[Stopped after {matches} matches. Narrow the pattern or the path.]")
                return "\n".join(shown), held, unread
            shown += [block[:room]] if block else []
            held.setdefault(path, []).extend(numbers)
            matches, room = matches + 1, room - len(block) - 1
    skipped += len(notes[MAX_NAMED:])
    note = [f"[Skipped {skipped}: binary, over 5 MB, unreadable or not a plain file.]"] if skipped else []
    return "\n".join([*(shown or ["No matches."]), *notes[:MAX_NAMED], *note]), held, unread


def _files(request: SimpleNamespace) -> Iterator[tuple[str, int, str]]:
    if request.name:
        yield request.prefix + request.name, request.folder, request.name
        return
    wanted = request.file_filter.lower()
    for parent, folders, names, folder in os.fwalk(dir_fd=request.folder):  # it never follows a link
        skipped = request.skipped if parent == "." else ()
        folders[:] = sorted(set(folders) - {".git", *skipped})
        for name in sorted(names):
            path = request.prefix + f"{parent}/{name}".removeprefix("./")
            if fnmatch(name.lower(), wanted.removeprefix("**/")) or fnmatch(path.lower(), wanted):
                yield path, folder, name


def _lines(folder: int, name: str) -> list[str] | Literal["document"] | None:
    with suppress(OSError), os.fdopen(os.open(name, os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder), "rb") as file:
        status = os.fstat(file.fileno())
        if not stat.S_ISREG(status.st_mode):
            return None
        if is_document(start := file.read(charsets.SNIFFED_BYTES), name):
            return "document"
        if status.st_size <= MAX_FILE_BYTES:
            data = start + file.read(status.st_size)
            if not charsets.is_binary(data, encoding := charsets.encoding_of(data)):
                text = charsets.decode(data, encoding).replace("\r\n", "\n")
                return text.removesuffix("\n").split("\n") if text else []
    return None


def _blocks(
    path: str, lines: list[str], labels: list[str], pattern: re.Pattern[str], context: int
) -> Iterator[tuple[str, range]]:
    """For each match, those lines around it that have not been shown yet, and their numbers."""
    done = 0
    for index, line in enumerate(lines):
        if pattern.search(line):
            start, done = max(done, index - context), min(len(lines), index + context + 1)
            block = (_show(path, n + 1, lines[n], labels[n] if labels else "", pattern) for n in range(start, done))
            yield "\n".join(block), range(start + 1, done + 1)


def _show(path: str, number: int, line: str, label: str, pattern: re.Pattern[str]) -> str:
    match = pattern.search(line)
    if len(line) > LINE_WIDTH:
        start = max(0, match.start() - LINE_WIDTH // 3) if match else 0
        line = f"[from column {start + 1}] {line[start : start + LINE_WIDTH]}…"
    return f"{path}:{number}:{label}{line}" if match else f"{path}-{number}-{label}{line}"


def main() -> None:
    request = SimpleNamespace(**json.load(sys.stdin))
    signal.setitimer(signal.ITIMER_REAL, request.seconds)  # its own, so that it ends even if the bot is killed
    os.nice(10)
    with suppress(ValueError):  # macOS has no such limit
        resource.setrlimit(resource.RLIMIT_AS, (MAX_MEMORY, MAX_MEMORY))
    try:
        print(json.dumps({"result": {"grep": grep, "replace": replace}[request.job](request)}))
    except (re.error, IndexError, OverflowError) as error:
        print(json.dumps({"error": f"The regular expression is not valid: {error}. Escape what is meant literally."}))
    except (MemoryError, RecursionError):
        print(json.dumps({"error": "The pattern, or its result, is too large or too deeply nested. Simplify it."}))


if __name__ == "__main__":
    main()
