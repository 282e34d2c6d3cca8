"""The bot's own words. Each is declared, in every language, beside the code that says it."""

from dataclasses import dataclass
from typing import Literal

Language = Literal["en", "zh"]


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
