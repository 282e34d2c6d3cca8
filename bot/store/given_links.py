"""Where a conversation may have been given a web address, however long ago."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence

from bot.core.events import Event, EventType
from bot.core.storage import Db
from bot.store import events, state
from bot.store.quotes import LOOK_BACK

_FILES = "workspace"  # the feature whose state they are, which keeps them out of /export


def note_file(db: Db, conversation_id: int, path: str, fingerprints: Sequence[str]) -> None:
    """Record the addresses in a file that a person has sent."""
    state.put(db, conversation_id, _FILES, _key(path), list(fingerprints))


def forget_files(db: Db, conversation_id: int, paths: Iterable[str]) -> None:
    for path in paths:
        state.put(db, conversation_id, _FILES, _key(path), None)


def _key(path: str) -> str:
    return f"links {hashlib.sha256(path.encode()).hexdigest()[:16]}"  # a file's name is somebody's words


def is_recorded(db: Db, conversation_id: int, fingerprint: str) -> bool:
    """Whether a person's file, a result or a feature's input gave the address."""
    query = """SELECT 1 FROM state WHERE conversation_id = ?1 AND owner = ?3 AND instr(value, ?2)
               UNION ALL SELECT 1 FROM events
               WHERE conversation_id = ?1 AND instr(json_extract(details, '$.addresses'), ?2) LIMIT 1"""
    return db.execute(query, (conversation_id, f'"{fingerprint}"', _FILES)).fetchone() is not None


def said_by_people(db: Db, conversation_id: int, holding: str) -> Iterator[str]:
    """People's messages that hold this text, whatever the case of its ASCII letters, newest first."""
    rows = db.execute(
        """SELECT content FROM events WHERE conversation_id = ? AND type = ? AND instr(lower(content), ?)
        AND json_extract(details, '$.source') IS NULL ORDER BY time DESC""",
        (conversation_id, EventType.INPUT.value, holding),
    )
    return (content for (content,) in rows)


def quoted_by_people(db: Db, conversation_id: int, holding: str) -> list[tuple[int, str]]:
    """Likewise each reply's key and quote, oldest first, unless the quote is known to be the bot's words."""
    query = """SELECT key, json_extract(details, '$.quote') AS quote FROM events
               WHERE conversation_id = ? AND instr(lower(quote), ?) AND json_extract(details, '$.source') IS NULL
               AND json_extract(details, '$.quotes_bot') IS NOT 1 ORDER BY key"""
    return db.execute(query, (conversation_id, holding)).fetchall()


def written_by_model(db: Db, conversation_id: int, before: int) -> Iterator[Event]:
    """Its latest steps and answers before that key."""
    query = f"""SELECT {events.COLUMNS} FROM events WHERE conversation_id = ? AND +key < ? AND type IN (?, ?)
                ORDER BY time DESC LIMIT ?"""
    kinds = EventType.STEP.value, EventType.OUTPUT.value
    return map(events.from_row, db.execute(query, (conversation_id, before, *kinds, LOOK_BACK)).fetchall())
