-- Everything here is derived from events, and filled in the background.

-- Events that the indexer has yet to see, whichever process wrote them.
CREATE TABLE search_queue (
    conversation_id INTEGER NOT NULL,
    key INTEGER NOT NULL,
    PRIMARY KEY (conversation_id, key)
) WITHOUT ROWID;
CREATE TRIGGER events_await_indexing AFTER INSERT ON events
BEGIN
    INSERT INTO search_queue VALUES (new.conversation_id, new.key);
END;
INSERT INTO search_queue SELECT conversation_id, key FROM events;

-- The rowid is the event's key. Each term starts with its conversation's id, so a search reads no one else's lists.
-- The table keeps its own copy of the terms, so erasing them does not depend on splitting a text the same way again.
CREATE VIRTUAL TABLE search_terms USING fts5 (terms, tokenize = ascii, detail = none, columnsize = 0);

CREATE TABLE searchable (
    key INTEGER PRIMARY KEY,
    conversation_id INTEGER NOT NULL,
    length INTEGER NOT NULL,
    needs_vector INTEGER NOT NULL
);
CREATE INDEX searchable_without_vector ON searchable (conversation_id) WHERE needs_vector;

-- How many searchable events each person has. The bot and its tools count under the empty name.
CREATE TABLE search_speakers (
    conversation_id INTEGER NOT NULL,
    name TEXT NOT NULL,
    events INTEGER NOT NULL,
    PRIMARY KEY (conversation_id, name)
) WITHOUT ROWID;

CREATE TABLE vectors (
    key INTEGER PRIMARY KEY,
    conversation_id INTEGER NOT NULL,
    vector BLOB NOT NULL
);
CREATE INDEX vectors_by_conversation ON vectors (conversation_id);
