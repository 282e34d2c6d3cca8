"""Cuts an excerpt around a search's matches, and says which of its words they are."""

import re
from collections.abc import Collection, Iterator, Sequence

from bot.kit.terms import UNSPACED, all_terms, fold

EXCERPT_LENGTH = 280
LEAD = 60
SCANNED = 20_000
"""How much of a long text is split into words."""
_RUN = re.compile(f"([{UNSPACED}]+)|(?:[^\\W_{UNSPACED}]|[\u0300-\u036f\u0900-\u0963\u0966-\u0dff])+")

Span = tuple[int, int]


def marked_excerpt(text: str, terms: Sequence[str]) -> list[str]:
    """An excerpt in pieces, of which every second one is a match. It is one piece if no word of the text matches."""
    text = " ".join(text.split())
    spans = _spans(text, terms)
    at = max(spans[:50], key=lambda span: (_variety(text, spans[:100], span[0]), -span[0]), default=(0, 0))[0]
    start = at - LEAD if at > EXCERPT_LENGTH // 2 else 0
    end, pieces, done = start + EXCERPT_LENGTH, [], start
    for first, last in spans:
        if start <= first < end:
            pieces += [text[done:first], text[first : (done := min(last, end))]]
    pieces.append(text[done:end] + "…" * (end < len(text)))
    pieces[0] = "…" * (start > 0) + pieces[0]
    return pieces


def _variety(text: str, spans: Sequence[Span], at: int) -> int:
    """How many different matches an excerpt from there would show."""
    return len({fold(text[first:last]) for first, last in spans if at <= first < at + EXCERPT_LENGTH - LEAD})


def _spans(text: str, terms: Sequence[str]) -> list[Span]:
    """Where the terms are, with neighbours joined. A lone Chinese character counts only if no pair does."""
    start = 0
    if len(text) > SCANNED:
        lowered = text.lower()
        places = [at for term in terms if (at := lowered.find(term.removesuffix("i") or term)) >= 0]  # ferry is "ferri"
        start = max(min(places, default=0) - EXCERPT_LENGTH, 0)
    lone = {term for term in terms if len(term) == 1 and not any(term in other for other in terms if other != term)}
    telling = {term for term in terms if len(term) > 1 or term in lone or term.isascii()}
    spans: list[Span] = []
    for first, last in sorted(_matches(text, start, telling)) or sorted(_matches(text, start, set(terms))):
        if spans and first <= spans[-1][1]:
            spans[-1] = spans[-1][0], max(last, spans[-1][1])
        else:
            spans.append((first, last))
    return spans


def _matches(text: str, start: int, terms: Collection[str]) -> Iterator[Span]:
    for run in _RUN.finditer(text, start, start + SCANNED):
        if run[1]:
            pieces = ((at, at + size) for at in range(*run.span()) for size in (1, 2) if at + size <= run.end())
            yield from ((first, last) for first, last in pieces if fold(text[first:last]) in terms)
        elif any(term in terms for term in all_terms(run[0])):
            yield run.span()
