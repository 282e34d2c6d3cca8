"""Tells the words that anyone might write from those that nobody would write by chance."""

import re
from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from typing import NamedTuple

from bot.kit.terms import UNSPACED, all_terms, distinctive_terms, fold, telling_terms

LONG_WORD, LONG_CODE = 12, 6
CALENDAR = frozenset(
    """january february march april may june july august september october november december
    monday tuesday wednesday thursday friday saturday sunday""".split()  # noqa: SIM905
)

_BEFORE_A_YEAR = CALENDAR | {"in", "for", "since", "of", "by", "from", "until", "before", "after", "year"}
_YEAR = re.compile(r"(19|20)\d\d")
_PAIR = re.compile(f"[{UNSPACED}]{{2}}")
_RANDOM = re.compile(r"\d{4}|\d[a-z]+\d|[a-z]\d+[a-z]")


def is_code(word: str) -> bool:
    """Whether nobody would write it by chance: a number, a password, or a long word that is made up."""
    if any(map(str.isdigit, word)):
        return len(word) >= 4 and not _YEAR.fullmatch(word)
    # A real word of this length nearly always has an ending that the stemmer knows, as "prescription" has.
    return len(word) >= LONG_WORD and is_uncommon(word) and len(all_terms(word)[0]) >= len(word) - 1


def looks_random(word: str) -> bool:
    """Whether a word of the model's is a code. Stricter than `is_code`: it often writes "python3" and "sha256"."""
    return len(word) >= LONG_CODE and not word.endswith("000") and bool(_RANDOM.search(word))


def is_date(before: str, groups: Sequence[str], after: str) -> bool:
    """Whether digits between these two words are a date or a year. "My PIN is 1987" holds neither."""
    if not any(map(_YEAR.fullmatch, groups)):
        return False
    return len("".join(groups)) <= len("20270301") if len(groups) > 1 else before in _BEFORE_A_YEAR or after == "年"


def is_uncommon(word: str) -> bool:
    return len(word) > 2 and not _YEAR.fullmatch(word) and any(term not in _common() for term in telling_terms(word))


def is_uncommon_pair(characters: str) -> bool:
    """Whether two characters of Chinese or its like are an uncommon word."""
    return bool(_PAIR.fullmatch(characters) and distinctive_terms(characters)) and characters not in _common()


@cache
def _common() -> frozenset[str]:
    return frozenset(all_terms((files("bot") / "resources" / "common-words.txt").read_text(encoding="utf-8")))


_WORD = re.compile(rf"\\[nrt\\]|([{UNSPACED}]|(?:[^\W_{UNSPACED}]|[\u0300-\u036f\u0900-\u0963\u0966-\u0dff])+)")


class Word(NamedTuple):
    """A word without case or accents, and where it stands in its text."""

    folded: str
    start: int
    end: int


def words_of(text: str) -> list[str]:
    return [word.folded for word in find_words(text)]


def find_words(text: str) -> list[Word]:
    return [Word(fold(match[1]), *match.span()) for match in _WORD.finditer(text) if match[1]]
