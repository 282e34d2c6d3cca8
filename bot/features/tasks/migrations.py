"""The steps that build this feature's tables. A database of format 8 has the first step's already."""

MIGRATIONS = (
    """
-- A row lasts as long as its events, so that a call which is run again after a crash never starts its work twice.
CREATE TABLE IF NOT EXISTS tasks (
    id TEXT PRIMARY KEY,
    conversation_id INTEGER NOT NULL,
    closed INTEGER, -- when it ended; NULL while it is active or its chat is still owed news of it
    task TEXT NOT NULL
);
CREATE INDEX IF NOT EXISTS tasks_by_conversation ON tasks (conversation_id);
CREATE INDEX IF NOT EXISTS tasks_by_closing ON tasks (closed);
""",
)
