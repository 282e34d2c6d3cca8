"""Ranks a conversation's events for a query.

In a chat the answer often lies next to the words that match, so a hit lends some of its score to its neighbours.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from heapq import nlargest

from bot import Event, EventType, Tx
from bot.builtin.search import Candidate, Index, Scope
from bot.features.recall.concepts import Concept
from bot.features.recall.periods import Period
from bot.features.recall.query import Query

EPISODE_MS = 2 * 3_600_000
WEEK_MS = 7 * 86_400_000
TYPICAL_LENGTH = 150
_TELLS_WHEN = re.compile(
    r"\b(?:yesterday|ago|last|next|tomorrow|recently|since|today|tonight|weekend|just|years|months)\b"
)
_ASKS_WHEN = re.compile(r"when\b|how long\b")
_QUESTION = re.compile(r"[^.!。！\n]*[?？]\s*")

Scores = dict[Candidate, float]


@dataclass(frozen=True, slots=True)
class Effort:
    """How far a search goes."""

    postings: int = 30_000
    hits: int = 50
    lenders: int = 40
    """How many of the best hits have their neighbours read."""
    results: int = 30


def rank(
    tx: Tx, scope: Scope, query: Query, concepts: list[Concept], similar: Mapping[int, float], effort: Effort
) -> list[tuple[Event, float]]:
    """The best events with their scores, best first. `similar` has the keys nearest in meaning, scored up to 1."""
    index = Index(tx, scope)
    dated = [part for period in query.periods if (part := _during(scope, period)).since <= part.until]
    hits = _keyword_hits(tx, scope, dated, concepts, 3 * effort.hits)
    if similar:
        meaning = {found: similar[found.key] for found in index.among(similar)}
        hits = {found: (hits.get(found, 0) + meaning.get(found, 0)) / 2 for found in {*hits, *meaning}}
    best = nlargest(effort.hits, hits, key=lambda hit: (hits[hit] * _boost(hit, query), hit.time, hit.key))
    scores = defaultdict(float, hits := {hit: hits[hit] for hit in best})
    episodes = _episodes(hits, concepts)
    for found, hit, share in _neighbours(index, best[: effort.lenders]):
        scores[found] += share * hits[hit]
        episodes.setdefault(found, episodes[hit])
    for part in dated:
        for found in Index(tx, part).newest(effort.hits):
            scores.setdefault(found, 0)
    # Up to a sentence, a longer message has more to tell than an "ok". In Chinese that is far fewer characters.
    sentence = 30 if query.is_unspaced else 200
    for found, score in scores.items():
        score += episodes.get(found, 0) + 0.2 * _nearness(found.time, query.periods)
        scores[found] = score * _boost(found, query) * min(found.length, sentence) ** 0.15
    best = nlargest(effort.results, scores, key=lambda found: (scores[found], found.time, found.key))
    when = 1.4 if _ASKS_WHEN.match(query.as_spoken) else 1.15
    ranked = [
        (event, scores[found] * _telling(event, when)) for found, event in zip(best, load(tx, scope, best), strict=True)
    ]
    return sorted(ranked, key=lambda each: each[1], reverse=True)


def fused(rankings: list[list[tuple[Event, float]]]) -> list[Event]:
    """One order for several phrasings' rankings, by reciprocal rank."""
    events = {event.key: event for ranking in rankings for event, _ in ranking}
    scores = dict.fromkeys(events, 0.0)
    for ranking in rankings:
        for place, (event, _) in enumerate(ranking):
            scores[event.key] += 1 / (5 + place)
    return sorted(events.values(), key=lambda event: scores[event.key], reverse=True)


def load(tx: Tx, scope: Scope, candidates: list[Candidate]) -> list[Event]:
    stored = tx.history(scope.conversation_id).get(found.key for found in candidates)
    return [stored[found.key] for found in candidates]


def weights(concepts: Iterable[Concept]) -> dict[int, float]:
    """For each event, the weight of the concepts that it holds."""
    held: defaultdict[int, float] = defaultdict(float)
    for concept in concepts:
        for key in concept.keys:
            held[key] += concept.weight
    return held


def _keyword_hits(tx: Tx, scope: Scope, dated: list[Scope], concepts: list[Concept], limit: int) -> Scores:
    """BM25 with each term counted once, as a share of the best score."""
    held = weights(concepts)
    keys = sorted(sorted(held, reverse=True), key=held.__getitem__, reverse=True)
    found = Index(tx, scope).among(keys, limit)
    if dated and len(found) == limit:  # a weaker match may still be the best of its period
        during = set[int]().union(*(Index(tx, part).keys() for part in dated))
        found += Index(tx, scope).among((key for key in keys if key in during), limit)
    hits = {each: held[each.key] / (0.8 + 0.2 * math.sqrt(each.length / TYPICAL_LENGTH)) for each in found}
    best = max(hits.values(), default=1)
    return {each: score / best for each, score in hits.items()}


def _neighbours(index: Index, hits: list[Candidate]) -> Iterable[tuple[Candidate, Candidate, float]]:
    """Each hit's neighbours, with the share that it lends them.

    The share falls with the text in between, so it reaches further through a burst of short messages.
    """
    for later, share, limit in (True, 0.5, 4), (False, 0.25, 2):
        for hit, beside in zip(hits, index.neighbours(hits, later=later, within=EPISODE_MS, limit=limit), strict=True):
            between = 0
            for found in beside:
                yield found, hit, share / (1 + between / 100)
                between += found.length + 20


def _episodes(hits: Scores, concepts: list[Concept]) -> Scores:
    """For each hit, how well its stretch of talk matches: by its best message, and by all its messages together."""
    stretches: list[list[Candidate]] = []
    for hit in sorted(hits, key=lambda hit: hit.time):
        if not stretches or hit.time - stretches[-1][-1].time > EPISODE_MS:
            stretches.append([])
        stretches[-1].append(hit)
    stretch_of = {hit.key: number for number, stretch in enumerate(stretches) for hit in stretch}
    together = [0.0] * len(stretches)
    for concept in concepts:
        for number in {stretch_of[key] for key in stretch_of.keys() & concept.keys}:
            together[number] += concept.weight
    most = max(together, default=0) or 1
    scores: Scores = {}
    for stretch, weight in zip(stretches, together, strict=True):
        scores |= dict.fromkeys(stretch, 0.3 * max(map(hits.__getitem__, stretch)) + 0.3 * weight / most)
    return scores


def _telling(event: Event, when: float) -> float:
    """More for a message that says when something happened, and less for one that only asks."""
    text = event.content[:1000].rstrip()
    asks = 0.55 if _QUESTION.fullmatch(text) else 0.8 if text.endswith(("?", "？")) else 1
    return asks * (when if _TELLS_WHEN.search(text.lower()) else 1)


def _boost(found: Candidate, query: Query) -> float:
    kind = 0.6 if found.type in (EventType.STEP, EventType.RESULT) else 1
    dated = 1 + 3 * _nearness(found.time, query.periods) if query.periods else 1
    return kind * query.speakers.get(found.speaker, 1) * dated


def _nearness(time: int, periods: list[Period]) -> float:
    """How near the time is to a period, from 0 to 1. People tell of a day in the week that follows it, too."""
    nearness = 0.0
    for start, end in periods:
        if start <= time <= end + WEEK_MS:
            nearness = max(nearness, 1 if time <= end else 0.5)
    return nearness


def _during(scope: Scope, period: Period) -> Scope:
    return replace(scope, since=max(scope.since, period[0]), until=min(scope.until, period[1]))
