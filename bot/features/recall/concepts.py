"""Looks up a query's terms, each with its other wordings, and weighs them."""

import math
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

from bot.builtin.search import Index
from bot.kit.terms import all_terms, distinctive_terms

LEAST_EVENTS = 100
"""A shorter history counts as this long, or no word of it would seem rare."""
MAX_RESPELT = 2
RARE = 50
_VAGUE = frozenset(
    all_terms(
        """kind type sort thing name mention say tell share describe like likely recently activity event take part
        participate get go make use mine remember remind know please recommend attribute 具体 主要 内容 进行 事情"""
    )
)


@dataclass(frozen=True, slots=True)
class Concept:
    """One thing that a query asks for."""

    term: str
    weight: float
    keys: list[int]
    is_asked: bool = True
    """False for what is only related, such as "piano" for "instrument"."""


def look_up(index: Index, terms: list[str], total: int, max_postings: int, respell: bool = True) -> list[Concept]:
    """The terms' concepts. Of `total` events, about `max_postings` are read at most, whatever the history's size."""
    same, kinds = _related()
    if total > max_postings and any(len(term) > 1 for term in terms):
        terms = [term for term in terms if not _is_character(term)]  # they cost the most, and pairs say the same
    wanted = [(term, same.get(term, (term,)), True) for term in terms]
    wanted += [(term, kinds[term], False) for term in terms if term in kinds]
    if total * len(wanted) > 10 * max_postings:
        wanted = _rarest(index, wanted, max_postings)
    found = index.holders([choice for _, choice, _ in wanted], max_postings)
    concepts, respelt = [], 0
    for (term, _, is_asked), keys in zip(wanted, found, strict=True):
        share = _share(term) if is_asked else 0.5
        if respell and not keys and respelt < MAX_RESPELT and len(term) > 3 and term.isascii() and term.isalpha():
            [keys], share, respelt = index.holders([_misspellings(term)], max_postings // 10), 0.6, respelt + 1
        concepts.append(Concept(term, share * _rarity(len(keys), max(total, LEAST_EVENTS)) ** 1.15, keys, is_asked))
    return concepts


def shared_with(index: Index, texts: list[str], asked: list[str], total: int) -> list[Concept]:
    """The rarest words of the best matches that other events hold too, since those may tell of the same thing."""
    terms = [term for term in distinctive_terms(" ".join(text[:100] for text in texts)) if term not in asked]
    found = zip(terms, index.holders([[term] for term in terms], RARE), strict=True)
    shared = sorted((len(keys), term, keys) for term, keys in found if 1 < len(keys) < min(RARE, total / 60))
    return [Concept(term, 0.3 * _rarity(count, total) ** 1.15, keys, False) for count, term, keys in shared[:15]]


_Wanted = tuple[str, tuple[str, ...], bool]


def _rarest(index: Index, wanted: list[_Wanted], max_postings: int) -> list[_Wanted]:
    """Leave out the commonest, which cost the most and tell the least."""
    counts = index.counts([choice for _, choice, _ in wanted], max_postings // 2)
    kept, postings = [], 0
    for count, each in sorted(zip(counts, wanted, strict=True)):
        if postings and (postings + count > max_postings or count >= max_postings // 2 > postings):
            break
        kept.append(each)
        postings += count
    return kept


def _rarity(holding: int, total: int) -> float:
    """BM25's inverse document frequency, within one conversation."""
    return math.log(1 + (max(total - holding, 0) + 0.5) / (max(holding, 1) + 0.5))


def _share(term: str) -> float:
    return 0.4 if term in _VAGUE or _is_character(term) else 1


def _is_character(term: str) -> bool:
    return len(term) == 1 and not term.isascii()


def _misspellings(term: str) -> list[str]:
    """The likeliest slips: a letter dropped, doubled or swapped, or another vowel. The first letter is seldom wrong."""
    slips = set()
    for at in range(1, len(term)):
        before, letter, after = term[:at], term[at], term[at + 1 :]
        slips |= {before + after, before + 2 * letter + after, before + after[:1] + letter + after[1:]}
        slips |= {before + vowel + after for vowel in "aeiou" if letter in "aeiouy"}
        slips |= {before + letter + extra + after for extra in "aeh"}
    return sorted(slip for slip in slips if len(slip) > 3)


@cache
def _related() -> tuple[dict[str, tuple[str, ...]], dict[str, tuple[str, ...]]]:
    """For each term, those that mean the same, and its kinds."""
    same: dict[str, tuple[str, ...]] = {}
    kinds: dict[str, tuple[str, ...]] = {}
    for line in (files("bot") / "resources" / "related-words.txt").read_text(encoding="utf-8").splitlines()[1:]:
        alike, _, narrower = line.partition(":")
        terms = tuple(term for term in all_terms(alike) if not _is_character(term))
        same |= dict.fromkeys(terms, terms)
        kinds |= dict.fromkeys(terms if narrower else (), tuple(all_terms(narrower)))
    return same, kinds
