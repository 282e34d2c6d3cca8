"""The bot's own words. Each is declared, in every language, beside the code that says it."""

from dataclasses import dataclass
from typing import Literal

Language = Literal["en", "zh"]


@dataclass(frozen=True, slots=True)
class Words:
    """One of the bot's own sentences, in each language."""

    en: str
    zh: str

    def __call__(self, language: Language, /, **fields: object) -> str:
        template = self.zh if language == "zh" else self.en
        return template.format(**fields) if fields else template
