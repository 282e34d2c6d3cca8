"""What outside content a turn's model may have read, and which addresses it was given."""

import json
from dataclasses import dataclass, field

from bot.core.events import EventType
from bot.core.storage import Db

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


def of_turn(db: Db, conversation_id: int, turn: int | None, keys: list[int]) -> Exposure:
    """It covers the turn's child agents too. `keys` are further events that the model is shown."""
    exposure = Exposure()
    parameters = {"here": conversation_id, "turn": turn, "keys": json.dumps(keys)}
    for kind, speaker, outside, addresses in db.execute(_IN_VIEW, parameters):
        if outside:
            exposure.brought_by.add(speaker if kind == EventType.RESULT else "")
        exposure.addresses.update(json.loads(addresses or "[]"))
    # An entry keeps the mark for its note, which is no event, and for a result that has since expired.
    query = "SELECT type FROM projection WHERE conversation_id = ? AND json_extract(details, '$.outside')"
    marked = {kind for (kind,) in db.execute(query, (conversation_id,))}
    if EventType.INPUT in marked or (marked and not exposure.brought_by):
        exposure.brought_by.add("")
    return exposure


def said_in_context(db: Db, conversation_id: int, sender: str) -> list[str]:
    """That person's own messages among those that the model is shown."""
    query = """SELECT content FROM events WHERE key IN (SELECT key FROM projection WHERE conversation_id = ?)
               AND type = ? AND sender = ? AND json_extract(details, '$.source') IS NULL"""
    return [content for (content,) in db.execute(query, (conversation_id, EventType.INPUT.value, sender))]
