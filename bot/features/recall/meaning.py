"""Search by meaning. Vectors are stored as a byte a dimension and read from the store, so none stay in memory."""

import json
from collections.abc import Mapping
from heapq import nlargest

from bot import Erasure, Store, Tx
from bot.builtin.search import EmbeddingQueue
from bot.features.recall.embedders import DEFAULT_MODEL, Embedder
from bot.kit.secrets import redact

BATCH = 10  # the most that some endpoints take
EMBEDDED_CHARACTERS = 1000
NEAREST = 100
UNRELATED = 0.2
"""A cosine below this is no match, however few are better."""
VECTORS_AT_ONCE = 2048

# A database of format 8 has the table already.
MIGRATIONS = (
    """
CREATE TABLE IF NOT EXISTS vectors (
    key INTEGER PRIMARY KEY,
    conversation_id INTEGER NOT NULL,
    vector BLOB NOT NULL
);
CREATE INDEX IF NOT EXISTS vectors_by_conversation ON vectors (conversation_id);
""",
)


class Meaning:
    """Keeps one vector for each message, all from the same model, and finds the nearest."""

    def __init__(self, store: Store, embedder: Embedder) -> None:
        self._store, self._embedder = store, embedder

    async def catch_up(self, conversation_id: int) -> None:
        await self.adopt_model()
        while await self.embed_batch(conversation_id):
            pass

    async def adopt_model(self) -> None:
        if await self._store.read(_model) != self._embedder.name:
            await self._store.write(_use_model, self._embedder.name)

    async def embed_batch(self, conversation_id: int) -> bool:
        """Embed the newest messages that are waiting, and say whether there were any."""
        if texts := await self._store.read(_waiting, conversation_id):
            readable = {key: text for key, text in texts.items() if self.reads(text)}
            made = dict(zip(readable, await self._vectors(list(readable.values())), strict=True))
            await self._store.write(_add, self._embedder.name, conversation_id, {key: made.get(key) for key in texts})
        return bool(texts)

    def reads(self, text: str) -> bool:
        """Whether the model can read the text. The default knows only English: to it, all Chinese is much alike."""
        if self._embedder.name == DEFAULT_MODEL:
            return 2 * len(text.encode("ascii", "ignore").strip()) > len(text)
        return bool(text.strip())

    async def similar(self, conversation_id: int, text: str) -> dict[int, float]:
        """The nearest messages' keys, scored from 0 to 1."""
        [vector] = await self._vectors([text[:EMBEDDED_CHARACTERS]])
        nearest = await self._store.read(_nearest, conversation_id, vector)
        floor = nearest[-1][0] if len(nearest) == NEAREST else UNRELATED
        return {key: (cosine - floor) / (nearest[0][0] - floor) for cosine, key in nearest if cosine > floor}

    async def _vectors(self, texts: list[str]) -> list[bytes]:
        return list(map(_quantised, await self._embedder.embed(list(map(redact, texts))))) if texts else []


def erase(tx: Tx, erasure: Erasure) -> None:
    """Delete the vectors of the events that go, and of those that lose words, which are embedded again."""
    if erasure.everything:
        tx.execute("DELETE FROM vectors WHERE conversation_id = ?", (erasure.conversation.id,))
    else:
        keys = [event.key for event in erasure.events] + [event.key for event, _ in erasure.rewritten]
        tx.execute("DELETE FROM vectors WHERE key IN (SELECT value FROM json_each(?))", (json.dumps(keys),))


def _model(tx: Tx) -> object:
    return tx.state("recall").get("embeddings")


def _use_model(tx: Tx, name: str) -> None:
    """Start afresh if the model has changed, since two models' vectors cannot be compared."""
    if _model(tx) != name:
        EmbeddingQueue(tx).refill()
        tx.execute("DELETE FROM vectors")
        tx.state("recall").set("embeddings", name)


def _waiting(tx: Tx, conversation_id: int) -> dict[int, str]:
    return EmbeddingQueue(tx).waiting(conversation_id, BATCH, EMBEDDED_CHARACTERS)


def _add(tx: Tx, model: str, conversation_id: int, vectors: Mapping[int, bytes | None]) -> None:
    """Store the vectors. An event that was erased while its vector was being made gets none."""
    _use_model(tx, model)
    rows = [(key, conversation_id, vectors[key]) for key in EmbeddingQueue(tx).take(vectors) if vectors[key]]
    tx.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?, ?)", rows)


def _quantised(vector: list[float]) -> bytes:
    scale = 127 / (max(map(abs, vector), default=0) or 1)
    return bytes(round(value * scale) & 0xFF for value in vector)


def _nearest(tx: Tx, conversation_id: int, vector: bytes) -> list[tuple[float, int]]:
    import numpy as np

    wanted = np.frombuffer(vector, np.int8).astype(np.float32)
    best: list[tuple[float, int]] = []
    query = "SELECT key, vector FROM vectors WHERE conversation_id = ? AND length(vector) = ?"
    rows = tx.execute(query, (conversation_id, len(vector)))
    while chunk := rows.fetchmany(VECTORS_AT_ONCE):
        keys, blobs = zip(*chunk, strict=True)
        matrix = np.frombuffer(b"".join(blobs), np.int8).reshape(len(keys), -1).astype(np.float32)
        cosines = matrix @ wanted / np.maximum(np.linalg.norm(matrix, axis=1) * np.linalg.norm(wanted), 1)
        best = nlargest(NEAREST, [*best, *((float(cosines[i]), keys[i]) for i in np.flatnonzero(cosines > UNRELATED))])
    return best
