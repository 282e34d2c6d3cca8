"""The one search behind the tool, /recall and `cardloop recall`, and the background work that feeds it."""

import asyncio
import logging
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from bot import CardloopError, Clock, Config, Event, Store
from bot.builtin.search import index, indexing, queries
from bot.builtin.search.queries import Scope
from bot.features.recall import embedders, ranking, vectors
from bot.features.recall.meaning import Meaning
from bot.features.recall.query import MAX_QUERY, understand
from bot.kit.secrets import redact_diagnostic

log = logging.getLogger(__name__)

INDEX_SECONDS = 5
EMBED_SECONDS = 60
PATIENCE_SECONDS = 2
MAX_RESULTS = 50


@dataclass(frozen=True, slots=True)
class Found:
    events: list[Event]
    terms: list[str]


class Searcher:
    def __init__(self, store: Store, config: Config, patience: float | None = PATIENCE_SECONDS) -> None:
        """`patience` is how many seconds a search waits for missing vectors, and again for the query's own."""
        self._store, self._patience = store, patience
        embedder = embedders.choose(config)
        self._meaning = Meaning(store, embedder) if embedder else None
        self.problem: str | None = None
        """Why embeddings are failing, while they are."""

    async def search(self, scope: Scope, text: str, now: datetime, limit: int) -> Found:
        """Best first; with no text, newest first."""
        if len(text) > MAX_QUERY:
            raise CardloopError(f"A query may have at most {MAX_QUERY} characters. Search for its key words.")
        await indexing.catch_up(self._store, scope.conversation_id)
        if not text.strip():
            return Found(
                await self._store.read(lambda db: ranking.load(db, scope, queries.newest(db, scope, limit))), []
            )
        query = await self._store.read(understand, scope.conversation_id, text, now)
        similar = await self._similar(scope.conversation_id, query.as_spoken) if query.terms else {}
        return Found(await self._store.read(ranking.rank, scope, query, similar, limit), query.terms)

    async def keep_indexing(self, clock: Clock) -> None:
        """Conversations take turns, so that one's large import does not hold up the others."""
        while True:
            await clock.sleep(INDEX_SECONDS)
            busy = await self._store.read(index.with_work)
            while busy := [each for each in busy if await indexing.index_batch(self._store, each)]:
                pass

    async def keep_embedding(self, clock: Clock) -> None:
        while meaning := self._meaning:
            await clock.sleep(EMBED_SECONDS)
            try:
                await meaning.adopt_model()
                busy = await self._store.read(vectors.with_work)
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
