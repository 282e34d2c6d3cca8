"""The steps that build this feature's tables. A database of format 8 has the first step's already."""

MIGRATIONS = (
    """
CREATE TABLE IF NOT EXISTS meditations (
    conversation_id INTEGER PRIMARY KEY,
    quiet_since INTEGER NOT NULL, -- when its last turn ended
    armed INTEGER NOT NULL, -- a person has written since the last meditation
    previous INTEGER
);
CREATE INDEX IF NOT EXISTS meditations_armed ON meditations (quiet_since) WHERE armed;
""",
)
