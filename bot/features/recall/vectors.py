"""One vector for each message, all from the same embedding model."""

from collections.abc import Iterator, Mapping

from bot import Tx
from bot.builtin.search.index import IS_MESSAGE

_CHUNK = 2048


def model(tx: Tx) -> object:
    return tx.state("recall").get("embeddings")


def use_model(tx: Tx, name: str) -> None:
    """Two models' vectors cannot be compared, so a change of model starts afresh."""
    if model(tx) != name:
        tx.execute("UPDATE searchable SET needs_vector = 1 WHERE key IN (SELECT key FROM vectors)")
        tx.execute("DELETE FROM vectors")
        tx.state("recall").set("embeddings", name)


def with_work(tx: Tx) -> list[int]:
    return [row[0] for row in tx.execute("SELECT DISTINCT conversation_id FROM searchable WHERE needs_vector")]


def waiting(tx: Tx, conversation_id: int, limit: int, characters: int) -> dict[int, str]:
    """The beginnings of the newest messages that have no vector."""
    rows = tx.execute(
        f"""SELECT key, substr(content, 1, ?) FROM searchable s CROSS JOIN events USING (key)
        WHERE s.conversation_id = ? AND needs_vector AND {IS_MESSAGE} ORDER BY s.key DESC LIMIT ?""",
        (characters, conversation_id, limit),
    )
    return dict(rows)


def add(tx: Tx, name: str, vectors: Mapping[int, bytes | None]) -> None:
    """An event that was erased while its vector was being made gets none."""
    use_model(tx, name)
    tx.executemany(
        "INSERT OR REPLACE INTO vectors SELECT key, conversation_id, ? FROM searchable WHERE key = ?",
        [(vector, key) for key, vector in vectors.items() if vector],
    )
    tx.executemany("UPDATE searchable SET needs_vector = 0 WHERE key = ?", [(key,) for key in vectors])


def chunks(tx: Tx, conversation_id: int, size: int) -> Iterator[list[tuple[int, bytes]]]:
    query = "SELECT key, vector FROM vectors WHERE conversation_id = ? AND length(vector) = ?"
    rows = tx.execute(query, (conversation_id, size))
    while chunk := rows.fetchmany(_CHUNK):
        yield chunk
