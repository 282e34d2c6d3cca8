"""Search by meaning. Vectors are stored as a byte a dimension and read from the store, so none stay in memory."""

from heapq import nlargest

from bot import Store, Tx
from bot.features.recall import vectors
from bot.features.recall.embedders import DEFAULT_MODEL, Embedder
from bot.kit.secrets import redact

BATCH = 10  # the most that some endpoints take
EMBEDDED_CHARACTERS = 1000
NEAREST = 100
UNRELATED = 0.2
"""A cosine below this is no match, however few are better."""


class Meaning:
    def __init__(self, store: Store, embedder: Embedder) -> None:
        self._store, self._embedder = store, embedder

    async def catch_up(self, conversation_id: int) -> None:
        await self.adopt_model()
        while await self.embed_batch(conversation_id):
            pass

    async def adopt_model(self) -> None:
        if await self._store.read(vectors.model) != self._embedder.name:
            await self._store.write(vectors.use_model, self._embedder.name)

    async def embed_batch(self, conversation_id: int) -> bool:
        """Embed the newest messages that are waiting, and say whether there were any."""
        if texts := await self._store.read(vectors.waiting, conversation_id, BATCH, EMBEDDED_CHARACTERS):
            readable = {key: text for key, text in texts.items() if self.reads(text)}
            made = dict(zip(readable, await self._vectors(list(readable.values())), strict=True))
            await self._store.write(vectors.add, self._embedder.name, {key: made.get(key) for key in texts})
        return bool(texts)

    def reads(self, text: str) -> bool:
        """The default model knows only English: to it, all Chinese is much alike."""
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


def _quantised(vector: list[float]) -> bytes:
    scale = 127 / (max(map(abs, vector), default=0) or 1)
    return bytes(round(value * scale) & 0xFF for value in vector)


def _nearest(tx: Tx, conversation_id: int, vector: bytes) -> list[tuple[float, int]]:
    import numpy as np

    wanted = np.frombuffer(vector, np.int8).astype(np.float32)
    best: list[tuple[float, int]] = []
    for chunk in vectors.chunks(tx, conversation_id, len(vector)):
        keys, blobs = zip(*chunk, strict=True)
        matrix = np.frombuffer(b"".join(blobs), np.int8).reshape(len(keys), -1).astype(np.float32)
        cosines = matrix @ wanted / np.maximum(np.linalg.norm(matrix, axis=1) * np.linalg.norm(wanted), 1)
        best = nlargest(NEAREST, [*best, *((float(cosines[i]), keys[i]) for i in np.flatnonzero(cosines > UNRELATED))])
    return best
