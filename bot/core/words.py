"""The bot's own words. Each is declared, in every language, beside the code that says it."""

import re
from dataclasses import dataclass
from io import BytesIO
from typing import Literal

Language = Literal["en", "zh"]

_ESCAPE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)?|[ -/]*[0-~])|\x07")
_NOT_TEXT = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ufffd]+")


@dataclass(frozen=True, slots=True)
class Words:
    en: str
    zh: str

    def __call__(self, language: Language, /, **fields: object) -> str:
        template = self.zh if language == "zh" else self.en
        return template.format(**fields) if fields else template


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
