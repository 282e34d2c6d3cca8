"""The child process in which a model's patterns run: a request on stdin, its result on stdout, both JSON.

`re` holds the GIL and cannot be interrupted from another thread, so in the bot one bad pattern would stall every chat.
This imports only the standard library, to start quickly.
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

MAX_FILE_BYTES = 5 << 20
MAX_MEMORY = 512 << 20
SNIFFED_BYTES = 8192
LINE_WIDTH = 300


def replace(request: SimpleNamespace) -> tuple[str, int]:
    text, count = re.subn(request.pattern, request.replacement, request.text, flags=re.MULTILINE)
    if len(text) > MAX_FILE_BYTES:
        raise MemoryError
    return text, count


def grep(request: SimpleNamespace) -> tuple[str, dict[str, list[int]]]:
    """The text to show, and the numbers of the lines that it holds of each file."""
    pattern = re.compile(request.pattern, 0 if request.case_sensitive else re.IGNORECASE)
    shown: list[str] = []
    held: dict[str, list[int]] = {}
    matches, skipped, room = 0, 0, request.room
    for path, folder, name in _files(request):
        if (lines := _lines(folder, name)) is None:
            skipped += 1
            continue
        for block, numbers in _blocks(path, lines, pattern, request.context):
            if matches == request.max_matches or (len(block) > room and shown):
                return "\n".join([*shown, f"[Stopped after {matches} matches. Narrow the pattern or the path.]"]), held
            shown += [block[:room]] if block else []
            held.setdefault(path, []).extend(numbers)
            matches, room = matches + 1, room - len(block) - 1
    note = [f"[Skipped {skipped}: binary, over 5 MB, unreadable or not a plain file.]"] if skipped else []
    return "\n".join([*(shown or ["No matches."]), *note]), held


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


def _lines(folder: int, name: str) -> list[str] | None:
    with suppress(OSError), os.fdopen(os.open(name, os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder), "rb") as file:
        status = os.fstat(file.fileno())
        if stat.S_ISREG(status.st_mode) and status.st_size <= MAX_FILE_BYTES:
            data = file.read(status.st_size)
            if b"\0" not in data[:SNIFFED_BYTES]:
                text = data.decode("utf-8-sig", "replace").replace("\r\n", "\n")
                return text.removesuffix("\n").split("\n") if text else []
    return None


def _blocks(path: str, lines: list[str], pattern: re.Pattern[str], context: int) -> Iterator[tuple[str, range]]:
    """For each match, those lines around it that have not been shown yet, and their numbers."""
    done = 0
    for index, line in enumerate(lines):
        if pattern.search(line):
            start, done = max(done, index - context), min(len(lines), index + context + 1)
            numbers = range(start + 1, done + 1)
            yield "\n".join(_show(path, number, lines[number - 1], pattern) for number in numbers), numbers


def _show(path: str, number: int, line: str, pattern: re.Pattern[str]) -> str:
    match = pattern.search(line)
    if len(line) > LINE_WIDTH:
        start = max(0, match.start() - LINE_WIDTH // 3) if match else 0
        line = f"[from column {start + 1}] {line[start : start + LINE_WIDTH]}…"
    return f"{path}:{number}:{line}" if match else f"{path}-{number}-{line}"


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
