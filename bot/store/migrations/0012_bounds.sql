-- What guests and unattended turns have spent lately, each of which has a cap of its own.
CREATE TABLE capped_usage (
    day TEXT NOT NULL,
    kind TEXT NOT NULL,
    name TEXT NOT NULL, -- a guest's address, or a conversation's id
    tokens INTEGER NOT NULL,
    PRIMARY KEY (day, kind, name)
) WITHOUT ROWID;

-- The record of budget notices has a new shape. At worst a chat hears today's notice once more.
DELETE FROM state WHERE owner = 'budget';

-- Chats that have blocked or removed the bot. Their scheduled prompts are paused as they fall due.
CREATE TABLE blocked (conversation_id INTEGER PRIMARY KEY);
ALTER TABLE reminders ADD COLUMN paused INTEGER NOT NULL DEFAULT 0;
CREATE INDEX reminders_paused ON reminders (conversation_id) WHERE paused;
