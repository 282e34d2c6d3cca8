-- Who wrote which part of a workspace's file. Paths and lines are kept as fingerprints, so these hold no words.
CREATE TABLE files (
    conversation_id INTEGER NOT NULL,
    file TEXT NOT NULL,
    size INTEGER,
    record TEXT NOT NULL,
    PRIMARY KEY (conversation_id, file)
);
CREATE INDEX files_by_size ON files (conversation_id, size);

-- The lines whose author is known, so that a command's copy of one can be traced.
CREATE TABLE file_lines (
    conversation_id INTEGER NOT NULL,
    file TEXT NOT NULL,
    line TEXT NOT NULL,
    PRIMARY KEY (conversation_id, file, line)
) WITHOUT ROWID;
CREATE INDEX file_lines_by_line ON file_lines (conversation_id, line);

-- An export that waits to be sent could be told only by its name.
UPDATE outbox SET message = json_set(message, '$.export', json('true')) WHERE file_name GLOB 'cardloop-export-*';
