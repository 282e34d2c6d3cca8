"""The steps that build this feature's tables. A database of format 8 has the first step's already."""

MIGRATIONS = (
    """
CREATE TABLE IF NOT EXISTS usage (
    day TEXT NOT NULL, -- YYYY-MM-DD in the bot's time zone
    conversation_id INTEGER NOT NULL,
    provider TEXT NOT NULL,
    model TEXT NOT NULL,
    background INTEGER NOT NULL,
    calls INTEGER NOT NULL,
    prompt_tokens INTEGER NOT NULL, -- cached ones included
    completion_tokens INTEGER NOT NULL,
    cached_tokens INTEGER NOT NULL,
    PRIMARY KEY (day, conversation_id, provider, model, background)
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS usage_by_conversation ON usage (conversation_id, day);
""",
    """
-- What guests and unattended turns have spent lately, each of which has a cap of its own.
CREATE TABLE IF NOT EXISTS capped_usage (
    day TEXT NOT NULL,
    kind TEXT NOT NULL,
    name TEXT NOT NULL, -- a guest's address, or a conversation's id
    tokens INTEGER NOT NULL,
    PRIMARY KEY (day, kind, name)
) WITHOUT ROWID;

-- The record of budget notices has a new shape. At worst a chat hears today's notice once more.
DELETE FROM state WHERE owner = 'budget';
""",
)
