"""What outside content a turn's model may have read, and which addresses it was given."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from bot.core.events import Event, EventType
from bot.core.storage import Tx
from bot.store import events, state

CHILDS_REQUEST = "agent"

# The events of the turns in the context, and those that they recalled. A recalled answer may repeat what its turn
# read, so it brings that turn's events with it. A person's recalled message brings nothing.
_IN_VIEW = f"""
WITH RECURSIVE
shown(key, turn) AS (SELECT key, turn FROM projection WHERE conversation_id = :here),
direct(key) AS (
    SELECT key FROM shown
    UNION SELECT key FROM events WHERE turn IN (SELECT turn FROM shown UNION SELECT :turn)
    UNION SELECT value FROM json_each(:keys)
),
recalled(key) AS (
    SELECT source FROM sources WHERE key IN direct
    UNION SELECT source FROM recalled JOIN events USING (key) JOIN sources USING (key)
    WHERE type != '{EventType.INPUT}'
),
behind(key) AS (
    SELECT key FROM events WHERE turn IN (SELECT turn FROM events WHERE key IN recalled AND type != '{EventType.INPUT}')
)
SELECT type, speaker, json_extract(details, '$.outside'), json_extract(details, '$.addresses') FROM events
WHERE key IN (SELECT key FROM direct UNION SELECT key FROM recalled UNION SELECT key FROM behind)
AND (json_extract(details, '$.outside') OR json_extract(details, '$.addresses') IS NOT NULL)
AND (json_extract(details, '$.source') IS NOT '{CHILDS_REQUEST}' OR turn IS :turn)
"""


@dataclass(slots=True)
class Exposure:
    brought_by: set[str] = field(default_factory=set)
    """The tools that brought outside content, and "" for what came in any other way. Empty if there is none."""
    addresses: set[str] = field(default_factory=set)
    """The fingerprints of the addresses that results and features' inputs gave."""


def of_turn(tx: Tx, conversation_id: int, turn: int | None, keys: list[int]) -> Exposure:
    """What this turn's model may have read.

    It covers the turn's child agents too. `keys` are further events that the model is shown.
    """
    exposure = Exposure()
    parameters = {"here": conversation_id, "turn": turn, "keys": json.dumps(keys)}
    for kind, speaker, outside, addresses in tx.execute(_IN_VIEW, parameters):
        if outside:
            exposure.brought_by.add(speaker if kind == EventType.RESULT else "")
        exposure.addresses.update(json.loads(addresses or "[]"))
    # An entry keeps the mark for its note, which is no event, and for a result that has since expired.
    query = "SELECT type FROM projection WHERE conversation_id = ? AND json_extract(details, '$.outside')"
    marked = {kind for (kind,) in tx.execute(query, (conversation_id,))}
    if EventType.INPUT in marked or (marked and not exposure.brought_by):
        exposure.brought_by.add("")
    return exposure


def said_in_context(tx: Tx, conversation_id: int, sender: str) -> list[str]:
    """That person's own messages among those that the model is shown."""
    query = """SELECT content FROM events WHERE key IN (SELECT key FROM projection WHERE conversation_id = ?)
               AND type = ? AND sender = ? AND json_extract(details, '$.source') IS NULL"""
    return [content for (content,) in tx.execute(query, (conversation_id, EventType.INPUT.value, sender))]


LINKS = "links"
"""The owner of the values in which given addresses are recorded."""


def note_links(tx: Tx, conversation_id: int, name: str, fingerprints: Sequence[str] | None) -> None:
    """Record the addresses in something that a person has sent, such as a file. None removes the record."""
    key = hashlib.sha256(name.encode()).hexdigest()[:16]  # a file's name is somebody's words
    state.put(tx, conversation_id, LINKS, key, None if fingerprints is None else list(fingerprints))


def is_recorded(tx: Tx, conversation_id: int, fingerprint: str) -> bool:
    """Whether a person's file, a result or a feature's input gave the address."""
    query = """SELECT 1 FROM state WHERE conversation_id = ?1 AND owner = ?3 AND instr(value, ?2)
               UNION ALL SELECT 1 FROM events
               WHERE conversation_id = ?1 AND instr(json_extract(details, '$.addresses'), ?2) LIMIT 1"""
    return tx.execute(query, (conversation_id, f'"{fingerprint}"', LINKS)).fetchone() is not None


def said_by_people(tx: Tx, conversation_id: int, holding: str) -> Iterator[str]:
    """People's messages that hold this text, whatever the case of its ASCII letters, newest first."""
    rows = tx.execute(
        """SELECT content FROM events WHERE conversation_id = ? AND type = ? AND instr(lower(content), ?)
        AND json_extract(details, '$.source') IS NULL ORDER BY time DESC""",
        (conversation_id, EventType.INPUT.value, holding),
    )
    return (content for (content,) in rows)


def quoted_by_people(tx: Tx, conversation_id: int, holding: str) -> list[tuple[int, str]]:
    """Likewise each reply's key and quote, oldest first, unless the quote is known to be the bot's words."""
    query = """SELECT key, json_extract(details, '$.quote') AS quote FROM events
               WHERE conversation_id = ? AND instr(lower(quote), ?) AND json_extract(details, '$.source') IS NULL
               AND json_extract(details, '$.quotes_bot') IS NOT 1 ORDER BY key"""
    return tx.execute(query, (conversation_id, holding)).fetchall()


def written_by_model(tx: Tx, conversation_id: int, before: int) -> Iterator[Event]:
    """Its latest steps and answers before that key."""
    query = f"""SELECT {events.COLUMNS} FROM events WHERE conversation_id = ? AND +key < ? AND type IN (?, ?)
                ORDER BY time DESC LIMIT ?"""
    kinds = EventType.STEP.value, EventType.OUTPUT.value
    return map(events.from_row, tx.execute(query, (conversation_id, before, *kinds, events.LOOK_BACK)).fetchall())
