"""Shortens and cleans text, and reads the keys, commands and addresses that people and models type."""

import re
from datetime import datetime, tzinfo
from difflib import get_close_matches
from io import BytesIO

_ESCAPE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)?|[ -/]*[0-~])|\x07")
_NOT_TEXT = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ufffd]+")


def clip(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


def well_formed(text: str) -> str:
    """JSON can carry half a surrogate pair, which UTF-8, and so SQLite and HTTP, cannot."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def readable(printed: bytes) -> str:
    """Without terminal escapes and redrawn progress lines. Each run of what is not text becomes one �."""
    # In pieces, because `re` holds the GIL: megabytes at once would stall every chat, even from a thread.
    source = BytesIO(printed)
    return "".join(map(_readable_lines, iter(lambda: source.read(1 << 14) + source.readline(), b"")))


def _readable_lines(printed: bytes) -> str:
    text = _ESCAPE.sub("", printed.decode(errors="replace"))
    if "\r" in text:
        text = "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in text.split("\n"))
    return _NOT_TEXT.sub("\ufffd", text)


def nearest(word: str, valid: list[str], cutoff: float = 0.5) -> str | None:
    return next(iter(get_close_matches(word.lower(), valid, n=1, cutoff=cutoff)), None)


def first_line(text: str, length: int = 80) -> str:
    return clip(" ".join(text.lstrip()[: 8 * length].partition("\n")[0].split()), length)


_WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")


def stamp(time: int, zone: tzinfo) -> str:
    moment = datetime.fromtimestamp(time / 1000, zone)
    iso = moment.isoformat(timespec="minutes")
    return f"{iso[:10]} {_WEEKDAYS[moment.weekday()]} {iso[11:16]} {iso[16:]}"


ERASED = "[erased]"

_KEY = re.compile(r"\[?\s*(?:evt_)?(?:0x)?([0-9a-f]{1,16})(?:\|[^\]\n]*)?\s*\]?")


def format_key(key: int) -> str:
    return f"{key:x}"


def parse_key(text: str) -> int | None:
    """Reads a key as models and people copy it: `1a2b`, `0x1A2B`, or a whole heading, `[evt_1a2b|…]`."""
    match = _KEY.fullmatch(text.strip().lower())
    return key if match and 0 < (key := int(match[1], 16)) < 2**63 else None


# The full-width slash and space are what a Chinese keyboard types. A path such as /etc/hosts is no command.
_COMMAND = re.compile(r"\s*[/／]([A-Za-z][A-Za-z0-9_]{0,31})(?:\s+(.*))?", re.DOTALL)


def parse_command(text: str) -> tuple[str, str] | None:
    """The name and the rest, if `text` has the form of a command."""
    match = _COMMAND.fullmatch(text)
    return (match[1].lower(), (match[2] or "").strip()) if match else None


_ADDRESS = re.compile(r"([A-Za-z][\w-]*):\s*(\S{1,200})")


def parse_address(text: str) -> str:
    """An address names a conversation or a person: `telegram:1`, `telegram:-100123/7`, `terminal:main`."""
    if not (match := _ADDRESS.fullmatch(text.strip())):
        raise ValueError(f"{text!r} is not an address. Write the adapter's name, a colon and the id: telegram:12345")
    return f"{match[1].lower()}:{match[2]}"
