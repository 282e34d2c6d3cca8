"""The steps that build this feature's tables. A database of format 8 has the first step's already."""

from bot import Tx
from bot.features.reminders import store


def _add_pausing(tx: Tx) -> None:
    if not tx.execute("SELECT 1 FROM pragma_table_info('reminders') WHERE name = 'paused'").fetchone():
        tx.execute("ALTER TABLE reminders ADD COLUMN paused INTEGER NOT NULL DEFAULT 0")
        tx.execute("CREATE INDEX reminders_paused ON reminders (conversation_id) WHERE paused")


MIGRATIONS = (
    """
-- A reminder with no due time is over. It stays a while, for its buttons and so that its origin cannot set it again.
CREATE TABLE IF NOT EXISTS reminders (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    conversation_id INTEGER NOT NULL,
    origin TEXT NOT NULL, -- the command or tool call that set it
    turn INTEGER,
    parent INTEGER, -- the reminder that it is a snooze of
    creator TEXT NOT NULL,
    sender TEXT NOT NULL,
    role INTEGER NOT NULL,
    text TEXT NOT NULL,
    run_agent INTEGER NOT NULL,
    due INTEGER,
    cron TEXT,
    every_days INTEGER,
    every_seconds INTEGER,
    fired INTEGER,
    outbox_id INTEGER, -- its latest message
    UNIQUE (conversation_id, origin)
);
CREATE INDEX IF NOT EXISTS reminders_by_due ON reminders (due, fired);
CREATE INDEX IF NOT EXISTS reminders_by_creator ON reminders (creator, conversation_id);
CREATE INDEX IF NOT EXISTS reminders_by_fired ON reminders (fired) WHERE fired IS NOT NULL;
""",
    _add_pausing,
    store.schedule_all,
)
