"""Reads what a query asks for: the words to look for, whose they are, and from when."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from difflib import SequenceMatcher

from bot import EventType, Tx
from bot.builtin.search import Index, Scope
from bot.features.recall.periods import Period, named_periods
from bot.kit.terms import UNSPACED, all_terms, fold, telling_terms
from bot.kit.vocabulary import is_uncommon

MAX_QUERY = 2000
MAX_TERMS = 64
MAX_NAMES = 3
ALIKE = 0.74
"""How similar a misspelt name is to the right one."""
_CAPITALISED = re.compile(r"(?<=[\w,] )[A-Z][^\W\d_]{2,}")
_INTRODUCTION = r"\b(?:my name(?: is|['’]s)|i['’]?m|i am|call me|go by|this is) {name}\b(?!['’]s)"
_OWN = re.compile(r"\b(?:i|my|mine)\b|我(?!们)")
_THE_BOTS = re.compile(r"\byour?\b|[你您]")


@dataclass(frozen=True, slots=True)
class Query:
    """A query, taken apart."""

    terms: list[str]
    speakers: dict[str, float]
    """How much to favour each speaker. "Ana" may have been imported as "Ana Lima" too."""
    periods: list[Period]
    as_spoken: str
    """The query as that person would put it, which is nearer in meaning to what they wrote."""
    names_someone: bool
    speaker_counts: dict[str, int]
    """How many events of the conversation each speaker has."""

    @property
    def is_unspaced(self) -> bool:
        """Whether it has Chinese, or another script with no spaces between its words."""
        return bool(re.search(f"[{UNSPACED}]", self.as_spoken))


def understand(tx: Tx, scope: Scope, text: str, now: datetime, asker: str = "") -> Query:
    """Take a query apart. `asker` is the name of the person whom "my" and "I" mean."""
    [(first,)] = tx.execute("SELECT min(time) FROM events WHERE conversation_id = ?", (scope.conversation_id,))
    first_year = datetime.fromtimestamp(max(first or 0, 0) / 1000, now.tzinfo).year
    folded, counts = fold(text), Index(tx, scope).speakers()
    periods, words = named_periods(folded, now, first_year)
    called = _called(counts, words) or _nearly_called(tx, scope, counts, text, words)
    patterns = {word: _mention(word) for word in sorted(set(called.values()), key=len, reverse=True)}
    people = sorted({word.split()[0] for word in patterns}, key=words.find)
    # Of several people, the first is likelier to be the one who is asked about.
    speakers = {name: 2 if len(people) == 1 else 1.3 for name, word in called.items() if word.split()[0] == people[0]}
    if asker and not called and _OWN.search(words) and not _THE_BOTS.search(words):
        speakers = {asker: 2}
    without_names = words
    for pattern in patterns.values():
        without_names = pattern.sub(" ", without_names)
        if len(people) == 1:
            folded = pattern.sub(lambda match: "my" if match[1] else "i", folded)
    # A query that is nothing but a name, a date or small words means those very words.
    terms = telling_terms(without_names) or telling_terms(words) or all_terms(text)
    return Query(terms[:MAX_TERMS], speakers, periods, folded, bool(called), counts)


def names_in(text: str) -> list[str]:
    """The uncommon words that are capitalised within a sentence, folded."""
    return [word for word in map(fold, _CAPITALISED.findall(text)) if is_uncommon(word)]


def _mention(word: str) -> re.Pattern[str]:
    return re.compile(f"(?<![a-z0-9]){re.escape(word)}(?![a-z0-9])(['’]s)?")


def _called(speakers: Iterable[str], words: str) -> dict[str, str]:
    """The speakers whose whole name or its first word is among the words, each with that."""
    called = {}
    for name in speakers:
        whole = fold(name).split()
        if whole and whole[0] in words and len(whole[0]) > 1 and telling_terms(whole[0]):
            for form in whole[0], " ".join(whole):
                if _mention(form).search(words):
                    called[name] = form
    return called


def _nearly_called(tx: Tx, scope: Scope, speakers: Iterable[str], text: str, words: str) -> dict[str, str]:
    """The speakers whom the query calls by a surname, a short or misspelt name, or one that they gave themselves."""
    written = [word for word in names_in(text) if word in words]
    lowered = [word for word in re.findall("[a-z]{5,}", words) if is_uncommon(word)] if text.islower() else []
    called: dict[str, str] = {}
    for word in [*written, *lowered][:MAX_NAMES]:
        alike = [
            name for name in speakers if any(_is_alike(word, part, word in written) for part in fold(name).split())
        ]
        called |= dict.fromkeys(alike or _introduced_as(tx, scope, word), word)
    return called


def _is_alike(word: str, name: str, is_capitalised: bool) -> bool:
    if word[0] != name[0]:
        return False
    if is_capitalised and name.startswith(word):
        return True
    return min(len(word), len(name)) > 3 and SequenceMatcher(None, word, name).ratio() >= (
        ALIKE if is_capitalised else 0.85
    )


def _introduced_as(tx: Tx, scope: Scope, word: str) -> set[str]:
    [keys] = Index(tx, scope).holders([all_terms(word)], 200)
    introduction = re.compile(_INTRODUCTION.format(name=re.escape(word)))
    earliest = tx.history(scope.conversation_id).get(keys[-5:]).values() if keys else ()
    return {
        each.speaker for each in earliest if each.type is EventType.INPUT and introduction.search(fold(each.content))
    }
