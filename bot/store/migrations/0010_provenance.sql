CREATE INDEX events_by_turn ON events (turn) WHERE turn IS NOT NULL;

-- The event `key`, or the note that followed it, was made from the event `source`.
CREATE TABLE sources (
    source INTEGER NOT NULL,
    key INTEGER NOT NULL,
    PRIMARY KEY (source, key)
) WITHOUT ROWID;
CREATE INDEX sources_by_key ON sources (key);
CREATE TRIGGER sources_go_with_events AFTER DELETE ON events
BEGIN
    DELETE FROM sources WHERE key = old.key;
END;
