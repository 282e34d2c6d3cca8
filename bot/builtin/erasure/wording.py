"""Recognises the words of erased texts inside other texts, and cuts them out."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from enum import IntEnum
from functools import partial
from itertools import pairwise

from bot.kit import vocabulary
from bot.kit.terms import UNSPACED, distinctive_terms, telling_terms
from bot.kit.text import ERASED
from bot.kit.vocabulary import Word, find_words, is_code, is_uncommon, words_of

PHRASE_WORDS, PHRASE_CHARACTERS = 4, 3
SHORT_TEXT = 60
"""In a text of more words than this, an ordinary word alone says too little."""
MIN_GROUPED_DIGITS, MAX_GROUPS = 5, 10

Phrase = tuple[str, ...]
"""One word or a few in a row, without case or accents. In Chinese and its like, each character is a word."""


class Reach(IntEnum):
    """Where a phrase counts as a copy. The likelier it is to be written by chance, the later it comes here."""

    ANY_TURN = 0
    CONTEXT = 1
    """In whatever was written with the message in the context."""
    ANSWERS = 2
    """There, but only in what the model said: not in a file, a reminder, a job or a draft."""
    OWN_ANSWERS = 3
    """There, but only in what it said to the message's sender."""
    LOOKUP = 4
    """Only in a turn that was handed the message."""


Counts = Callable[[Phrase, Reach], bool]

_CHARACTER = re.compile(f"[{UNSPACED}]")
_BETWEEN_DIGITS = re.compile(r"[ \u00a0\u202f.,-]|\) ?| ?\(")
_MID_SENTENCE = re.compile(r"[\w,;] $")
_JSON_VALUE = re.compile(r'("[^"\\]*(?:\\.[^"\\]*)*")(\s*:)?|-?\d[\d.eE+-]*')


class Wording:
    """The telling words and phrases of some texts."""

    def __init__(self, texts: Iterable[str], *, verbatim: bool = False, answers: Iterable[str] = ()) -> None:
        """With `verbatim` the texts are known to have been copied, so any few words in a row count.

        Of `answers` only the codes count: the model would put the rest in the same way again.
        """
        self.phrases: dict[Phrase, Reach] = {}
        self.grouped: dict[Phrase, Phrase] = {}
        """Numbers that were written in groups of digits, each with its groups."""
        self._pairs: set[tuple[str, str]] = set()
        self._words: set[str] = set()
        self._capitalised: dict[str, bool] = {}
        """Words that may be names, and whether that is sure."""
        texts = [text for text in map(str.strip, texts) if text]
        self._signs = [text for text in texts if not words_of(text)] if verbatim else []
        for text in texts:
            self._learn(text, verbatim)
            if "\\" in text:  # inside JSON each is doubled, and no longer escapes the next letter
                self._learn(text.replace("\\", " "), verbatim)
        for text in answers:
            self._learn_answer(text)
        self._lengths = sorted({len(phrase) for phrase in self.phrases})

    def cut(self, text: str, counts: Counts = lambda *_: True) -> str:
        """The text without each phrase that `counts`, and the same words around it. JSON keeps its form and layout."""
        if _is_json(text):
            return _JSON_VALUE.sub(partial(self._cut_value, counts), text)
        return self._cut_text(text, counts)

    def find(self, text: str) -> list[tuple[int, int]]:
        """Where in the text any of its phrases begin and end, with the same words around them."""
        return self._spans(text, lambda *_: True)

    def _add(self, phrase: Phrase, reach: Reach) -> None:
        self.phrases[phrase] = min(reach, self.phrases.get(phrase, reach))
        self._words.update(phrase)

    def _learn(self, text: str, verbatim: bool) -> None:
        found = find_words(text)
        words = [word.folded for word in found]
        self._pairs.update(pairwise(words))
        for word in filter(is_code, words):
            self._add((word,), Reach.ANY_TURN)
        if verbatim:
            for phrase in _runs(words, min(len(words), PHRASE_CHARACTERS)) if words else ():
                self._add(phrase, Reach.CONTEXT)
            return
        self._learn_numbers(text, found, Reach.CONTEXT)
        self._learn_single_words(text, found)
        for phrase in _runs(words, PHRASE_CHARACTERS):
            if all(map(_CHARACTER.match, phrase)) and len(distinctive_terms("".join(phrase))) == 2:
                self._add(phrase, Reach.CONTEXT)
        for phrase in _runs(words, PHRASE_WORDS):
            if sum(bool(telling_terms(word)) for word in phrase) >= 2 and not all(map(_CHARACTER.match, phrase)):
                self._add(phrase, Reach.CONTEXT)

    def _learn_single_words(self, text: str, found: list[Word]) -> None:
        is_short = len(found) <= SHORT_TEXT
        uncommon = [word for word in found if is_uncommon(word.folded) and not word.folded.isdigit()]
        # Nothing marks where a Chinese word ends, so any two characters may be one, and a word of three gives two.
        pairs = [(a.folded, b.folded) for a, b in pairwise(found) if is_short and a.end == b.start]
        pairs = [pair for pair in pairs if vocabulary.is_uncommon_pair("".join(pair))]
        # "I have lupus" says all that it has to say in one word.
        is_only_one = 2 * len({word.folded for word in uncommon}) + len(set(pairs)) <= 2
        reach = Reach.OWN_ANSWERS if is_only_one else Reach.LOOKUP
        for pair in pairs:
            self._add(pair, reach)
        for word in uncommon:
            is_name = _may_be_name(text, word) and _is_mid_sentence(text, word)
            if is_short or is_name:
                self._add((word.folded,), reach)
                if _may_be_name(text, word):
                    self._capitalised[word.folded] = is_name or self._capitalised.get(word.folded, False)

    def _learn_numbers(self, text: str, found: list[Word], grouped_reach: Reach) -> None:
        index = 0
        while index < len(found):
            groups = _digit_groups(text, found, index)
            before = found[index - 1].folded if index else ""
            index += len(groups) or 1
            after = found[index].folded if index < len(found) else ""
            if not groups or vocabulary.is_date(before, groups, after):
                continue
            if len(number := "".join(groups)) >= MIN_GROUPED_DIGITS:
                self._add((number,), grouped_reach)
                self.grouped[number,] = groups
            elif len(groups) == 1 and len(number) > 2 and len(found) <= SHORT_TEXT:
                self._add(groups, Reach.LOOKUP if number.endswith("00") else Reach.ANSWERS)

    def _learn_answer(self, text: str) -> None:
        found = find_words(text)
        self._learn_numbers(text, found, Reach.ANSWERS)
        for word in found:
            if vocabulary.looks_random(word.folded):
                self._add((word.folded,), Reach.CONTEXT)

    def _cut_value(self, counts: Counts, match: re.Match[str]) -> str:
        """One string or number of a JSON text."""
        string, colon = match.groups()
        if not string:
            return match[0] if self._cut_text(match[0], counts) == match[0] else json.dumps(ERASED)
        value = json.loads(string)
        rest = self._cut_name(value, counts) if colon else self.cut(value, counts)
        return match[0] if rest == value else json.dumps(rest, ensure_ascii=False) + (colon or "")

    def _cut_name(self, name: str, counts: Counts) -> str:
        return self._cut_text(
            name, lambda words, reach: counts(words, reach) and (len(words) > 1 or is_uncommon(*words))
        )

    def _cut_text(self, text: str, counts: Counts) -> str:
        parts, kept_from = [], 0
        for start, end in self._spans(text, counts):
            parts += [text[kept_from:start], ERASED]
            kept_from = end
        text = "".join([*parts, text[kept_from:]])
        for signs in self._signs:
            text = text.replace(signs, ERASED)
        return text

    def _spans(self, text: str, counts: Counts) -> list[tuple[int, int]]:
        found = find_words(text)
        words = [word.folded for word in found]
        hit = [False] * len(words)
        for index, word in enumerate(words):
            for length in self._lengths if word in self._words else ():
                phrase = tuple(words[index : index + length])
                if phrase in self.phrases and counts(phrase, self._reach(phrase, text, found[index])):
                    hit[index : index + len(phrase)] = [True] * len(phrase)
            groups = _digit_groups(text, found, index) if self.grouped else ()
            for length in range(2, len(groups) + 1):
                if (number := ("".join(groups[:length]),)) in self.grouped and counts(number, self.phrases[number]):
                    hit[index : index + length] = [True] * length
        self._spread(words, hit)
        spans: list[tuple[int, int]] = []
        for index, (_, start, end) in enumerate(found):
            if hit[index]:
                spans.append((spans.pop()[0] if index and hit[index - 1] else start, end))
        return spans

    def _reach(self, phrase: Phrase, text: str, word: Word) -> Reach:
        """A name has a capital in both texts, and in one of them it does not begin a sentence."""
        is_capitalised = len(phrase) == 1 and word.folded in self._capitalised and _may_be_name(text, word)
        if is_capitalised and (self._capitalised[word.folded] or _is_mid_sentence(text, word)):
            return min(self.phrases[phrase], Reach.CONTEXT)
        return self.phrases[phrase]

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


def spelled(words: Iterable[str]) -> str:
    """Words in a form in which `in` finds a run of them."""
    return f" {' '.join(words)} "


def strings_in(text: str) -> list[str]:
    """The values of a JSON text that are strings."""
    found = _JSON_VALUE.findall(text) if _is_json(text) else []
    return [json.loads(string) for string, colon in found if string and not colon]


def _runs(words: list[str], length: int) -> Iterator[Phrase]:
    return (tuple(words[index : index + length]) for index in range(len(words) - length + 1))


def _digit_groups(text: str, found: list[Word], index: int) -> Phrase:
    """The parts of the number that starts at this word, such as a phone number's."""
    groups: list[Word] = []
    for word in found[index : index + MAX_GROUPS]:
        if not word.folded.isdigit() or (groups and not _BETWEEN_DIGITS.fullmatch(text, groups[-1].end, word.start)):
            break
        groups.append(word)
    return tuple(word.folded for word in groups)


def _may_be_name(text: str, word: Word) -> bool:
    return text[word.start].isupper() and word.folded not in vocabulary.CALENDAR


def _is_mid_sentence(text: str, word: Word) -> bool:
    return bool(_MID_SENTENCE.search(text[max(word.start - 2, 0) : word.start]))


def _is_json(text: str) -> bool:
    try:
        return text.lstrip().startswith(("{", "[")) and json.loads(text) is not None
    except (ValueError, RecursionError):
        return False
