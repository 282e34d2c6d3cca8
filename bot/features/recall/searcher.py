"""The one search behind the tool, /recall and `cardloop recall`, and the background work that feeds it."""

import asyncio
import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import partial

from bot import CardloopError, Clock, Config, Event, Store, Tx
from bot.builtin.search import EmbeddingQueue, Index, Indexer, Scope
from bot.features.recall import embedders, ranking
from bot.features.recall.concepts import look_up, shared_with
from bot.features.recall.meaning import Meaning
from bot.features.recall.query import MAX_QUERY, Query, understand
from bot.kit.background import every
from bot.kit.secrets import redact_diagnostic

log = logging.getLogger(__name__)

EMBED_SECONDS = 60
PATIENCE_SECONDS = 2
MAX_RESULTS = 50
MAX_PHRASINGS = 5


@dataclass(frozen=True, slots=True)
class Found:
    """A search's events, with the terms that it looked for."""

    events: list[Event]
    terms: list[str]


class Searcher:
    """Searches by keywords and, where there is an embedder, by meaning."""

    def __init__(
        self, store: Store, indexer: Indexer, config: Config, patience: float | None = PATIENCE_SECONDS
    ) -> None:
        """`patience` is how many seconds a search waits for missing vectors, and again for the query's own."""
        self._store, self._indexer, self._patience = store, indexer, patience
        embedder = embedders.choose(config)
        self._meaning = Meaning(store, embedder) if embedder else None
        self.problem: str | None = None
        """Why embeddings are failing, while they are."""

    async def search(self, scope: Scope, text: str | Sequence[str], now: datetime, limit: int) -> Found:
        """Find the events that match best or, with no text, the newest. Several phrasings are fused."""
        texts = list(dict.fromkeys(filter(str.strip, [text] if isinstance(text, str) else text)))
        if any(len(each) > MAX_QUERY for each in texts):
            raise CardloopError(f"A query may have at most {MAX_QUERY} characters. Search for its key words.")
        if len(texts) > MAX_PHRASINGS:
            raise CardloopError(f"A search may have at most {MAX_PHRASINGS} phrasings. Leave some out.")
        await self._indexer.catch_up(scope.conversation_id)
        if not texts:
            return Found(await self._store.read(_newest, scope, limit), [])
        queries = [await self._store.read(understand, scope, each, now) for each in texts]
        similar = [await self._similar(scope.conversation_id, each.as_spoken) if each.terms else {} for each in queries]
        terms = list(dict.fromkeys(term for query in queries for term in query.terms))
        return Found(await self._store.read(_best, scope, queries, similar, limit), terms)

    async def keep_embedding(self, clock: Clock) -> None:
        if self._meaning:
            await every(clock, EMBED_SECONDS, partial(self._embed_waiting, self._meaning))

    async def _embed_waiting(self, meaning: Meaning) -> None:
        try:
            await meaning.adopt_model()
            busy = await self._store.read(lambda tx: EmbeddingQueue(tx).conversations())
            while busy := [each for each in busy if await meaning.embed_batch(each)]:
                self._note(None)
        except CardloopError as error:
            self._note(error)

    async def _similar(self, conversation_id: int, text: str) -> dict[int, float]:
        if not (meaning := self._meaning) or not meaning.reads(text):
            return {}
        try:
            with suppress(TimeoutError):  # the vectors that there are will do
                await asyncio.wait_for(meaning.catch_up(conversation_id), self._patience)
            similar = await asyncio.wait_for(meaning.similar(conversation_id, text), self._patience)
        except TimeoutError:
            return {}
        except CardloopError as error:
            self._note(error)
            return {}
        self._note(None)
        return similar

    def _note(self, error: CardloopError | None) -> None:
        problem = redact_diagnostic(str(error)) if error else None
        if problem and problem != self.problem:
            log.warning("Recall goes by keywords alone for now. %s", problem)
        self.problem = problem


def _newest(tx: Tx, scope: Scope, limit: int) -> list[Event]:
    return ranking.load(tx, scope, Index(tx, scope).newest(limit))


def _best(tx: Tx, scope: Scope, queries: list[Query], similar: list[dict[int, float]], limit: int) -> list[Event]:
    index, effort, rankings = Index(tx, scope), ranking.Effort(results=limit + 20), []
    for query, near in zip(queries, similar, strict=True):
        concepts = look_up(index, query.terms, total := sum(query.speaker_counts.values()), effort.postings)
        ranked = ranking.rank(tx, scope, query, concepts, near, effort)
        # Pairs of characters miss other wordings, which stems and related words find in English.
        best = [event.content for event, _ in ranked[:2]] if query.is_unspaced else []
        if best and (more := shared_with(index, best, query.terms, total)):
            ranked = ranking.rank(tx, scope, query, [*concepts, *more], near, effort)
        rankings.append(ranked)
    return ranking.fused(rankings)[:limit]
