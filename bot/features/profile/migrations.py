"""The steps that build this feature's tables. A database of format 8 has the first step's already."""

from bot import Tx


def _give_origins(tx: Tx) -> None:
    tx.execute(
        """UPDATE profile_entries SET entry = json_set(entry, '$.origin', json((
               SELECT json_object('conversation', conversation_id, 'turn', turn, 'person', sender)
               FROM events WHERE key = json_extract(entry, '$.sources[#-1]'))))
           WHERE json_extract(entry, '$.sources[#-1]') IN (SELECT key FROM events)
           AND json_extract(entry, '$.origin') IS NULL"""
    )


MIGRATIONS = (
    """
-- An owner is a person, or # and a conversation's id.
CREATE TABLE IF NOT EXISTS profile_entries (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    owner TEXT NOT NULL,
    name TEXT NOT NULL,
    entry TEXT NOT NULL,
    UNIQUE (owner, name)
);

-- Events with a lower key were written before this author last removed an entry, and may be the source of no new one.
CREATE TABLE IF NOT EXISTS profile_removals (
    owner TEXT NOT NULL,
    author TEXT NOT NULL,
    key INTEGER NOT NULL,
    PRIMARY KEY (owner, author)
) WITHOUT ROWID;

-- People's turns that extraction has yet to read.
CREATE TABLE IF NOT EXISTS profile_queue (
    conversation_id INTEGER NOT NULL,
    sender TEXT NOT NULL,
    turn INTEGER NOT NULL,
    last_key INTEGER NOT NULL, -- none of the turn's events has a higher one
    time INTEGER NOT NULL,
    retry_at INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (conversation_id, sender, turn)
) WITHOUT ROWID;
""",
    _give_origins,
)
