CREATE INDEX events_by_turn ON events (turn) WHERE turn IS NOT NULL;
CREATE INDEX events_by_origin
ON events (json_extract(details, '$.origin.conversation'), json_extract(details, '$.origin.turn'))
WHERE json_extract(details, '$.origin.conversation') IS NOT NULL;
CREATE INDEX events_with_files ON events (conversation_id) WHERE json_extract(details, '$.attachments') IS NOT NULL;

-- The event `key` holds words of the event `source`, or its turn was given them in a note or a handover.
CREATE TABLE sources (
    source INTEGER NOT NULL,
    key INTEGER NOT NULL,
    PRIMARY KEY (source, key)
) WITHOUT ROWID;
CREATE INDEX sources_by_key ON sources (key);

-- When each event left the context, as the last key given by then. The turns up to there were shown it.
CREATE TABLE departures (
    key INTEGER PRIMARY KEY,
    at INTEGER NOT NULL
);
CREATE TRIGGER projection_departures AFTER DELETE ON projection
BEGIN
    INSERT OR REPLACE INTO departures SELECT old.key, seq FROM sqlite_sequence WHERE name = 'events';
END;

-- It was not recorded before, so this is about as long as a context lasts.
INSERT INTO departures
SELECT key, at FROM (
    SELECT key, turn, max(key) OVER (PARTITION BY conversation_id ORDER BY key ROWS BETWEEN CURRENT ROW AND 200 FOLLOWING) at
    FROM events
) WHERE turn IS NOT NULL AND key NOT IN (SELECT key FROM projection);
