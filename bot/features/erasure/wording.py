"""Recognises the words of erased texts inside other texts, and cuts them out."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from importlib.resources import files
from itertools import pairwise
from typing import NamedTuple

from bot.features.recall.terms import UNSPACED, all_terms, distinctive_terms, fold, telling_terms

ERASED = "[erased]"
PHRASE_WORDS, PHRASE_CHARACTERS = 4, 3
SHORT_TEXT = 60
"""In a text of more words than this, an ordinary word alone says too little."""
LONG_WORD = 12

Phrase = tuple[str, ...]
"""One word or a few in a row, without case or accents. In Chinese and its like, each character is a word."""

_WORD = re.compile(rf"\\[nrt\\]|([{UNSPACED}]|(?:[^\W_{UNSPACED}]|[\u0300-\u036f\u0900-\u0963\u0966-\u0dff])+)")
_CHARACTER = re.compile(f"[{UNSPACED}]")
_YEAR = re.compile(r"(19|20)\d\d")


class _Word(NamedTuple):
    folded: str
    start: int
    end: int


class Wording:
    """The telling words and phrases of some texts."""

    def __init__(self, texts: Iterable[str], *, verbatim: bool = False) -> None:
        """With `verbatim` the texts are known to have been copied, so any few words in a row count."""
        self.phrases: dict[Phrase, None] = {}
        self._pairs: set[tuple[str, str]] = set()
        self._words: set[str] = set()
        texts = [text for text in map(str.strip, texts) if text]
        self._signs = [text for text in texts if not words_of(text)] if verbatim else []
        for text in texts:
            self._learn(text, verbatim)
            if "\\" in text:  # inside JSON each is doubled, and no longer escapes the next letter
                self._learn(text.replace("\\", " "), verbatim)
        self._lengths = sorted({len(phrase) for phrase in self.phrases})

    def cut(self, text: str, counts: Callable[[Phrase], bool] = lambda _: True) -> str:
        """The text without each phrase that `counts`, and the run of the same words around it. JSON stays JSON."""
        if text.startswith(("{", "[")):
            try:
                value = json.loads(text)
                rest = self._cut_value(value, counts)
                return text if json.dumps(rest) == json.dumps(value) else json.dumps(rest, ensure_ascii=False)
            except (ValueError, RecursionError):
                pass
        return self._cut_text(text, counts)

    def _learn(self, text: str, verbatim: bool) -> None:
        found = _words(text)
        words = [word.folded for word in found]
        self._words.update(words)
        self._pairs.update(pairwise(words))
        for word in found:
            is_name = text[word.start].isupper() and text[max(word.start - 2, 0) : word.start].strip().isalnum()
            is_prominent = not verbatim and (len(words) <= SHORT_TEXT or is_name)
            if is_code(word.folded) or (is_prominent and _is_uncommon(word.folded)):
                self.phrases[word.folded,] = None
        for phrase in _runs(words, PHRASE_CHARACTERS):
            if verbatim or (all(map(_CHARACTER.match, phrase)) and len(distinctive_terms("".join(phrase))) == 2):
                self.phrases[phrase] = None
        for phrase in () if verbatim else _runs(words, PHRASE_WORDS):
            if sum(map(_is_telling, phrase)) >= 2 and not all(map(_CHARACTER.match, phrase)):
                self.phrases[phrase] = None
        if verbatim and 0 < len(words) < PHRASE_CHARACTERS:
            self.phrases[tuple(words)] = None

    def _cut_value(self, value: object, counts: Callable[[Phrase], bool]) -> object:
        match value:
            case dict():
                return {self._cut_name(name, counts): self._cut_value(item, counts) for name, item in value.items()}
            case list():
                return [self._cut_value(item, counts) for item in value]
            case str():
                return self.cut(value, counts)
            case int() | float() if self._cut_text(str(value), counts) != str(value):
                return ERASED
        return value

    def _cut_name(self, name: str, counts: Callable[[Phrase], bool]) -> str:
        return self._cut_text(name, lambda phrase: counts(phrase) and (len(phrase) > 1 or _is_uncommon(phrase[0])))

    def _cut_text(self, text: str, counts: Callable[[Phrase], bool]) -> str:
        found = _words(text)
        words = [word.folded for word in found]
        hit = [False] * len(words)
        for index, word in enumerate(words):
            for length in self._lengths if word in self._words else ():
                if (phrase := tuple(words[index : index + length])) in self.phrases and counts(phrase):
                    hit[index : index + len(phrase)] = [True] * len(phrase)
        self._spread(words, hit)
        parts, kept_from = [], 0
        for index, (_, start, end) in enumerate(found):
            if hit[index]:
                if not (index and hit[index - 1]):
                    parts += [text[kept_from:start], ERASED]
                kept_from = end
        text = "".join([*parts, text[kept_from:]])
        for signs in self._signs:
            text = text.replace(signs, ERASED)
        return text

    def _spread(self, words: list[str], hit: list[bool]) -> None:
        """To the neighbours that stood there in the original too, of which an excerpt may have kept only a part."""
        for index in range(1, len(words)):
            if hit[index - 1] and not hit[index]:
                before, word = words[index - 1], words[index]
                hit[index] = (before, word) in self._pairs or (
                    len(word) > 2 and any(a == before and b.startswith(word) for a, b in self._pairs)
                )
        for index in reversed(range(len(words) - 1)):
            if hit[index + 1] and not hit[index]:
                word, after = words[index], words[index + 1]
                hit[index] = (word, after) in self._pairs or (
                    len(word) > 2 and any(b == after and a.endswith(word) for a, b in self._pairs)
                )


def words_of(text: str) -> list[str]:
    return [word.folded for word in _words(text)]


def spelled(words: Iterable[str]) -> str:
    """Words in a form in which `in` finds a run of them."""
    return f" {' '.join(words)} "


def is_code(word: str) -> bool:
    """Whether nobody would write it by chance: a number, a password, or a long and uncommon word."""
    if any(map(str.isdigit, word)):
        return len(word) >= 4 and not _YEAR.fullmatch(word)
    return len(word) >= LONG_WORD and _is_uncommon(word)


def _words(text: str) -> list[_Word]:
    return [_Word(fold(match[1]), *match.span()) for match in _WORD.finditer(text) if match[1]]


def _runs(words: list[str], length: int) -> Iterator[Phrase]:
    return (tuple(words[index : index + length]) for index in range(len(words) - length + 1))


def _is_telling(word: str) -> bool:
    return bool(telling_terms(word))


def _is_uncommon(word: str) -> bool:
    return (
        len(word) > 2 and not _YEAR.fullmatch(word) and any(term not in _common_terms() for term in telling_terms(word))
    )


@cache
def _common_terms() -> frozenset[str]:
    return frozenset(all_terms((files("bot") / "resources" / "common-words.txt").read_text(encoding="utf-8")))
