"""Finds the later messages that may have changed a fact, though they match the question less well than it does."""

import re
from dataclasses import replace

from bot import Event, Tx
from bot.builtin.search import Index, Scope
from bot.features.recall import ranking
from bot.features.recall.concepts import Concept

MOST = 2
READ = 8
RARE = 12
_CHANGE = re.compile(
    r"\b(?:now|actually|correction|changed?|new|moved|instead|no longer|any ?more|reset|updated?|switched|meant"
    r"|cancell?ed|postponed|rescheduled)\b|改[成到为了]|换[成到了]|现在|更正|取消|搬[到去了]|推迟|提前|其实|不是|新的"
)
_NUMBER = re.compile(r"(?<![a-z0-9])[0-9]{3,}(?![a-z0-9])")


def corrections(tx: Tx, scope: Scope, facts: list[Event], concepts: list[Concept]) -> list[Event]:
    """The latest messages that speak of a change, and share a fact's rarest words or one of its numbers."""
    about = set[int]()
    for fact in facts:
        held = sorted((each for each in concepts if fact.key in each.keys), key=lambda each: -each.weight)
        about.update(key for each in held[:2] if len(each.keys) <= RARE for key in each.keys)
        about.update(set(held[0].keys).intersection(held[1].keys) if len(held) > 1 else ())
    if numbers := [[number] for fact in facts for number in _NUMBER.findall(fact.content[:1000].lower())]:
        about.update(key for keys in Index(tx, scope).holders(numbers[:3], RARE) if len(keys) < RARE for key in keys)
    if not (about := about - {fact.key for fact in facts}):
        return []
    later = Index(tx, replace(scope, since=min(fact.time for fact in facts))).among(sorted(about, reverse=True), READ)
    events = ranking.load(tx, scope, sorted(later, key=lambda found: found.time, reverse=True))
    return [event for event in events if _CHANGE.search(event.content[:1000].lower())][:MOST]
