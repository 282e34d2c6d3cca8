"""The steps that build the search index's tables. A database of format 8 has the first step's already."""

from bot import Tx


def _index_again(tx: Tx) -> None:
    """Queue the events whose quotes, copying calls and words inside JSON format 8 did not index for erasure."""
    tx.execute(
        """CREATE TEMP TABLE again AS SELECT key, conversation_id, iif(type = 'external_input', speaker, '') AS name
           FROM events WHERE json_extract(details, '$.quote') IS NOT NULL OR instr(details, '"recall"')
           OR (type IN ('thinking_plan', 'action_command') AND instr(content || details, char(92)))"""
    )
    tx.execute(
        """UPDATE search_speakers AS s SET events = events - indexed.count FROM (
           SELECT again.conversation_id, name, count(*) AS count FROM again JOIN searchable USING (key) GROUP BY 1, 2
           ) AS indexed WHERE (indexed.conversation_id, indexed.name) = (s.conversation_id, s.name)"""
    )
    for table, column in ("search_terms", "rowid"), ("searchable", "key"):
        tx.execute(f"DELETE FROM {table} WHERE {column} IN (SELECT key FROM again)")
    tx.execute("INSERT OR IGNORE INTO search_queue SELECT conversation_id, key FROM again")
    tx.execute("DROP TABLE again")


MIGRATIONS = (
    """
-- Everything here is derived from events, and filled in the background.

-- Events that the indexer has yet to see, whichever process wrote them.
CREATE TABLE IF NOT EXISTS search_queue (
    conversation_id INTEGER NOT NULL,
    key INTEGER NOT NULL,
    PRIMARY KEY (conversation_id, key)
) WITHOUT ROWID;
CREATE TRIGGER IF NOT EXISTS events_await_indexing AFTER INSERT ON events
BEGIN
    INSERT INTO search_queue VALUES (new.conversation_id, new.key);
END;

-- The rowid is the event's key. Each term starts with its conversation's id, so a search reads no one else's lists.
-- The table keeps its own copy of the terms, so erasing them does not depend on splitting a text the same way again.
CREATE VIRTUAL TABLE IF NOT EXISTS search_terms USING fts5 (terms, tokenize = ascii, detail = none, columnsize = 0);

CREATE TABLE IF NOT EXISTS searchable (
    key INTEGER PRIMARY KEY,
    conversation_id INTEGER NOT NULL,
    length INTEGER NOT NULL,
    needs_vector INTEGER NOT NULL
);
CREATE INDEX IF NOT EXISTS searchable_without_vector ON searchable (conversation_id) WHERE needs_vector;

-- How many searchable events each person has. The bot and its tools count under the empty name.
CREATE TABLE IF NOT EXISTS search_speakers (
    conversation_id INTEGER NOT NULL,
    name TEXT NOT NULL,
    events INTEGER NOT NULL,
    PRIMARY KEY (conversation_id, name)
) WITHOUT ROWID;
""",
    _index_again,
    """
CREATE TABLE search_keys (
    key INTEGER PRIMARY KEY,
    conversation_id INTEGER NOT NULL,
    words TEXT, -- NULL once an erasure has taken them, until they are written again
    first_seen INTEGER, -- the range of the events that their writer was shown; NULL if they were imported
    last_seen INTEGER
);
CREATE INDEX search_keys_by_sight ON search_keys (conversation_id, last_seen, first_seen);
CREATE INDEX search_keys_owed ON search_keys (conversation_id) WHERE words IS NULL;

-- How far the background has come. It leaves alone what was said before this table existed.
CREATE TABLE search_keys_progress (
    conversation_id INTEGER PRIMARY KEY,
    read_until INTEGER NOT NULL,
    failures INTEGER NOT NULL DEFAULT 0
);
INSERT INTO search_keys_progress SELECT id, (SELECT coalesce(max(key), 0) FROM events), 0 FROM conversations;
""",
)
