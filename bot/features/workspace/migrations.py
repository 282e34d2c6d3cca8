"""The steps that build this feature's tables."""

from bot.features.workspace import old_files

MIGRATIONS = (
    """
-- Who wrote which part of a workspace's file. Paths and lines are kept as fingerprints, so these hold no words.
CREATE TABLE IF NOT EXISTS files (
    conversation_id INTEGER NOT NULL,
    file TEXT NOT NULL,
    size INTEGER,
    record TEXT NOT NULL,
    PRIMARY KEY (conversation_id, file)
);
CREATE INDEX IF NOT EXISTS files_by_size ON files (conversation_id, size);

-- The lines whose author is known, so that a command's copy of one can be traced.
CREATE TABLE IF NOT EXISTS file_lines (
    conversation_id INTEGER NOT NULL,
    file TEXT NOT NULL,
    line TEXT NOT NULL,
    PRIMARY KEY (conversation_id, file, line)
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS file_lines_by_line ON file_lines (conversation_id, line);
""",
    old_files.fill_in,
)
