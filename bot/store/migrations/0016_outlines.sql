-- What is kept of an expired event while it, its turn or an edit of it has a part in `sources`. It holds no words.
CREATE TABLE outlines (
    key INTEGER PRIMARY KEY,
    conversation_id INTEGER NOT NULL,
    type TEXT NOT NULL,
    time INTEGER NOT NULL,
    turn INTEGER,
    sender TEXT NOT NULL,
    source_id TEXT
);
CREATE INDEX outlines_by_time ON outlines (conversation_id, time);
CREATE INDEX outlines_by_turn ON outlines (turn) WHERE turn IS NOT NULL;

-- The characters of the event `key` that repeat the expired event `source`.
CREATE TABLE excerpts (
    source INTEGER NOT NULL,
    key INTEGER NOT NULL,
    start INTEGER NOT NULL,
    stop INTEGER NOT NULL,
    PRIMARY KEY (source, key, start)
) WITHOUT ROWID;
CREATE INDEX excerpts_by_key ON excerpts (key);
