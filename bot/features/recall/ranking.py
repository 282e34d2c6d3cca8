"""Ranks a conversation's events for a query.

In a chat the answer often lies next to the words that match, so a hit lends some of its score to its neighbours.
"""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from heapq import nlargest

from bot import Event, EventType, Tx
from bot.builtin.search import Candidate, Index, Scope
from bot.features.recall.query import Period, Query

HITS = 50
MATCHES_READ = 150
MAX_POSTINGS = 30_000
EPISODE_MS = 30 * 60_000
WEEK_MS = 7 * 86_400_000
TYPICAL_LENGTH = 150
LENT_FORWARD, LENT_BACK = (0.5, 0.25), (0.25, 0.25)

Scores = dict[Candidate, float]


def rarity(holding: int, total: int) -> float:
    """BM25's inverse document frequency, within one conversation."""
    return math.log(1 + (max(total - holding, 0) + 0.5) / (holding + 0.5))


def rank(tx: Tx, scope: Scope, query: Query, similar: Mapping[int, float]) -> Scores:
    """Score events for the query, best first. `similar` has the keys nearest in meaning, scored from 0 to 1."""
    dated = [part for period in query.periods if (part := _during(scope, period)).since <= part.until]
    hits = _keyword_hits(tx, [scope, *dated], query)
    if near := Index(tx, scope).among(similar):
        meaning = {found: similar[found.key] for found in near}
        hits = {found: (hits.get(found, 0) + meaning.get(found, 0)) / 2 for found in {*hits, *meaning}}
    hits = dict(nlargest(HITS, hits.items(), key=lambda hit: (hit[1] * _boost(hit[0], query), hit[0].time, hit[0].key)))
    scores = _with_neighbours(tx, scope, hits)
    for part in dated:
        for found in Index(tx, part).newest(HITS):
            scores.setdefault(found, 0)
    best_first = sorted(((score, hit.time) for hit, score in hits.items()), reverse=True)

    def final(found: Candidate) -> tuple[float, int, int]:
        episode = next((score for score, time in best_first if abs(time - found.time) <= EPISODE_MS), 0)
        score = scores[found] + 0.5 * episode + 0.1 * _nearness(found.time, query.periods)
        # Up to a point, a longer message has more to tell than an "ok" or a question.
        return score * _boost(found, query) * min(found.length, 3 * TYPICAL_LENGTH) ** 0.15, found.time, found.key

    return {found: final(found)[0] for found in sorted(scores, key=final, reverse=True)}


def fused(rankings: list[Scores]) -> list[Candidate]:
    """One order for several phrasings' rankings, by reciprocal rank."""
    scores: defaultdict[Candidate, float] = defaultdict(float)
    for ranking in rankings:
        for place, found in enumerate(ranking):
            scores[found] += 1 / (5 + place)
    return sorted(scores, key=scores.__getitem__, reverse=True)


def load(tx: Tx, scope: Scope, candidates: list[Candidate]) -> list[Event]:
    stored = tx.history(scope.conversation_id).get(found.key for found in candidates)
    return [stored[found.key] for found in candidates]


def _keyword_hits(tx: Tx, scopes: list[Scope], query: Query) -> Scores:
    """BM25 with each term counted once, as a share of the best score."""
    index = Index(tx, scopes[0])
    total = sum(index.speakers().values())
    weights: dict[str, float] = {}
    postings = 0
    for term, holding in sorted(index.frequencies(query.terms).items(), key=lambda item: item[1]):
        if (postings := postings + holding) > MAX_POSTINGS and weights:
            break  # the commonest terms cost the most and tell the least
        if holding:
            weights[term] = rarity(holding, total)
    hits = {
        found: weight / (0.8 + 0.2 * math.sqrt(found.length / TYPICAL_LENGTH))
        for scope in scopes
        for found, weight in Index(tx, scope).matches(weights, MATCHES_READ).items()
    }
    best = max(hits.values(), default=1)
    return {found: score / best for found, score in hits.items()}


def _with_neighbours(tx: Tx, scope: Scope, hits: Scores) -> Scores:
    scores = defaultdict(float, hits)
    for later, shares in (True, LENT_FORWARD), (False, LENT_BACK):
        beside = Index(tx, scope).neighbours(hits, later=later, within=EPISODE_MS, limit=len(shares))
        for score, neighbours in zip(hits.values(), beside, strict=True):
            for neighbour, share in zip(neighbours, shares, strict=False):
                scores[neighbour] += share * score
    return scores


def _boost(found: Candidate, query: Query) -> float:
    kind = 0.6 if found.type in (EventType.STEP, EventType.RESULT) else 1
    speaker = 2 if found.speaker in query.speaker_names else 1
    return kind * speaker * (1 + 2 * _nearness(found.time, query.periods))


def _nearness(time: int, periods: list[Period]) -> float:
    """How near the time is to a period, from 0 to 1. People tell of a day in the week that follows it, too."""
    nearness = 0.0
    for start, end in periods:
        if start <= time <= end + WEEK_MS:
            nearness = max(nearness, 1 if time <= end else 0.5)
    return nearness


def _during(scope: Scope, period: Period) -> Scope:
    return replace(scope, since=max(scope.since, period[0]), until=min(scope.until, period[1]))
