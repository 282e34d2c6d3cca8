"""Shortens a text to its beginning and the passages that bear on a topic."""

import re

from bot.kit.tokens import estimate, head

_GAP = " … "
_PASSAGE = re.compile(r"[^\n]{1,400}?(?:[.!?](?=\s)|[。！？]|$)|[^\n]{1,400}", re.MULTILINE)
_TERM = re.compile(r"(?=([\u3040-\u9fff]{2}))|([^\W\u3040-\u9fff]{4,})")
_STEM = 5
_LONGEST_TOPIC = 2000


def excerpt(text: str, tokens: int, topic: str) -> str:
    """At most `tokens` of `text`, in its own order. With nothing about `topic` in it, that is its beginning."""
    if not (wanted := _terms(topic[:_LONGEST_TOPIC])):
        return head(text, tokens)
    start = len(head(text, tokens // 3))
    shared = {match.span(): _terms(match[0]) & wanted for match in _PASSAGE.finditer(text)}
    holders = {term: sum(term in terms for terms in shared.values()) for term in wanted}
    # A word that the text uses everywhere says little about any one passage.
    scores = {span: sum(1 / holders[term] for term in terms) for span, terms in shared.items() if terms}
    room, chosen = tokens - tokens // 3, []
    for begin, end in sorted(scores, key=scores.__getitem__, reverse=True):
        if end > start and (cost := estimate(_GAP + text[begin:end])) <= room:
            room -= cost
            chosen.append((begin, end))
    beginning = head(text, tokens // 3 + room)
    later = (text[max(begin, len(beginning)) : end].strip() for begin, end in sorted(chosen))
    return _GAP.join([beginning, *filter(None, later)])


def _terms(text: str) -> set[str]:
    """Pairs of Chinese or Japanese characters, and the first letters of other words."""
    return {pair or word[:_STEM] for pair, word in _TERM.findall(text.casefold())}
