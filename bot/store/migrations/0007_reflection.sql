CREATE TABLE meditations (
    conversation_id INTEGER PRIMARY KEY,
    quiet_since INTEGER NOT NULL, -- when its last turn ended
    armed INTEGER NOT NULL, -- a person has written since the last meditation
    previous INTEGER
);
CREATE INDEX meditations_armed ON meditations (quiet_since) WHERE armed;

-- An owner is a person, or # and a conversation's id.
CREATE TABLE profile_entries (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    owner TEXT NOT NULL,
    name TEXT NOT NULL,
    entry TEXT NOT NULL,
    UNIQUE (owner, name)
);

-- Events with a lower key were written before this author last removed an entry, and may be the source of no new one.
CREATE TABLE profile_removals (
    owner TEXT NOT NULL,
    author TEXT NOT NULL,
    key INTEGER NOT NULL,
    PRIMARY KEY (owner, author)
) WITHOUT ROWID;

-- People's turns that extraction has yet to read.
CREATE TABLE profile_queue (
    conversation_id INTEGER NOT NULL,
    sender TEXT NOT NULL,
    turn INTEGER NOT NULL,
    last_key INTEGER NOT NULL, -- none of the turn's events has a higher one
    time INTEGER NOT NULL,
    retry_at INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (conversation_id, sender, turn)
) WITHOUT ROWID;

CREATE TABLE usage (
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
CREATE INDEX usage_by_conversation ON usage (conversation_id, day);
