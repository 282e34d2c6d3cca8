"""Splits text into the terms that are indexed and searched for."""

import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise

import Stemmer  # type: ignore[import-not-found]

MAX_TERM_LENGTH = 64

# Scripts that put no space between words: Thai, Lao, Myanmar, Khmer, kana and Han. Hangul joins its particles on.
UNSPACED = (
    "\u0e01-\u0eff\u1000-\u109f\u1780-\u17ff\u3041-\u30fa\u30fc-\u30ff\u3400-\u9fff\uac00-\ud7a3\U00020000-\U000323af"
)
_INDIC = "\u0900-\u0963\u0966-\u0dff"  # their vowel signs are no letters to `\w`
_RUN = re.compile(f"([{UNSPACED}]+)|((?:[^\\W_{UNSPACED}]|[{_INDIC}])+)")
_ACCENTS = re.compile("[\u0300-\u036f]")

_STOP_WORDS = frozenset(
    """a about after again all also am an and any are as at be because been before being both but by can could d did
    didn do does doesn doing don during each for from had has have having he her here hers him his how i if in into is
    isn it its just ll m many me might more most much my no nor not of on once only or other our ours re s shall she
    should so some such t than that the their theirs them then there these they this those to too us ve very was wasn we
    were what when where which while who whom whose why will with would you your yours""".split()  # noqa: SIM905
)
_STOP_CHARACTERS = frozenset("的了吗呢吧啊呀么我你您他她它们是在和这那哪")
_STOP_PHRASES = re.compile("为什么|什么|怎么样|怎么|哪些|哪里|曾经|记得|之前|提到过|提到|说过|一个|一下|一些|请问")

# Forms that no stemmer relates to their base, which comes first.
_IRREGULAR = {
    form: base
    for base, *forms in map(
        str.split,
        """begin began begun, break broke broken, bring brought, build built, buy bought, catch caught, child children,
        choose chose chosen, come came, draw drew drawn, drink drank, drive drove driven, eat ate eaten, fall fell,
        feel felt, find found, fly flew flown, forget forgot forgotten, get got gotten, give gave given, go went gone,
        grow grew grown, hear heard, hide hid hidden, hold held, keep kept, know knew known, lend lent, lose lost,
        make made, meet met, pay paid, ride rode, run ran, say said, see saw seen, sell sold, send sent, sing sang sung,
        sleep slept, speak spoke spoken, spend spent, steal stole stolen, swim swam, take took taken, teach taught,
        tell told, think thought, wear wore worn, win won, write wrote written""".split(","),  # noqa: SIM905
    )
    for form in forms
}


def fold(text: str) -> str:
    """The text without case, accents or full-width forms."""
    if text.isascii():
        return text.lower()
    return unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFKD", text).casefold()))


def all_terms(text: str) -> list[str]:
    """The text's terms, each once, in order of appearance."""
    return list(dict.fromkeys(_terms(fold(text), frozenset())))


def telling_terms(text: str) -> list[str]:
    """The text's terms, without the words that any question has."""
    terms = _terms(_STOP_PHRASES.sub(" ", fold(text)), _STOP_WORDS)
    return [term for term in dict.fromkeys(terms) if not _STOP_CHARACTERS.issuperset(term)]


def distinctive_terms(text: str) -> list[str]:
    """The telling terms, without lone characters and pairs that straddle a particle."""
    return [term for term in telling_terms(text) if len(term) > 1 and _STOP_CHARACTERS.isdisjoint(term)]


def _terms(folded: str, ignored: frozenset[str]) -> Iterator[str]:
    for unspaced, word in _RUN.findall(folded):
        if unspaced:
            yield from unspaced
            yield from map("".join, pairwise(unspaced))
        elif word not in ignored:
            yield _stem(word[:MAX_TERM_LENGTH])


@lru_cache(maxsize=4096)
def _stem(word: str) -> str:
    # A stemmer of its own for each word, because one must not be shared between threads.
    stemmer = Stemmer.Stemmer("russian" if "а" <= word[0] <= "я" else "english", 0)
    return str(stemmer.stemWord(_IRREGULAR.get(word, word)))
