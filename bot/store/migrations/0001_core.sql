CREATE TABLE conversations (
    id INTEGER PRIMARY KEY,
    address TEXT NOT NULL, -- where its messages go now
    group_address TEXT,
    settings TEXT NOT NULL
);

-- Every address that a conversation has had: a group can change its id.
CREATE TABLE addresses (
    address TEXT PRIMARY KEY,
    conversation_id INTEGER NOT NULL
) WITHOUT ROWID;
CREATE INDEX addresses_by_conversation ON addresses (conversation_id);

-- AUTOINCREMENT remembers the highest key ever given, so an erased event's key is never reused.
CREATE TABLE events (
    key INTEGER PRIMARY KEY AUTOINCREMENT,
    conversation_id INTEGER NOT NULL,
    namespace TEXT NOT NULL,
    type TEXT NOT NULL,
    time INTEGER NOT NULL,
    turn INTEGER,
    speaker TEXT NOT NULL,
    sender TEXT NOT NULL,
    source_id TEXT,
    content TEXT NOT NULL,
    details TEXT
);
CREATE INDEX events_by_time ON events (conversation_id, time);
CREATE TRIGGER events_never_change BEFORE UPDATE ON events
BEGIN
    SELECT RAISE(ABORT, 'events never change');
END;

-- What the model is shown, word for word, so that a restart or an upgrade keeps providers' caches warm.
CREATE TABLE projection (
    key INTEGER PRIMARY KEY,
    conversation_id INTEGER NOT NULL,
    turn INTEGER,
    type TEXT NOT NULL,
    role TEXT NOT NULL,
    text TEXT NOT NULL,
    note TEXT NOT NULL,
    details TEXT
);
CREATE INDEX projection_by_conversation ON projection (conversation_id);

CREATE TABLE inbox (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    conversation_id INTEGER NOT NULL,
    is_command INTEGER NOT NULL,
    input TEXT NOT NULL,
    attempts INTEGER NOT NULL DEFAULT 0 -- how often a command has been begun
);
CREATE INDEX inbox_by_conversation ON inbox (conversation_id, is_command);

-- The platforms' ids of recent messages, to drop those delivered again.
CREATE TABLE seen (
    adapter TEXT NOT NULL,
    id TEXT NOT NULL,
    time INTEGER NOT NULL,
    PRIMARY KEY (adapter, id)
) WITHOUT ROWID;

-- A row is a turn that has begun and not ended.
CREATE TABLE turns (
    conversation_id INTEGER PRIMARY KEY,
    key INTEGER NOT NULL,
    inputs TEXT NOT NULL,
    attempts INTEGER NOT NULL DEFAULT 1,
    started_calls TEXT NOT NULL DEFAULT '',
    told_of_outage INTEGER NOT NULL DEFAULT 0
);

-- A sent row is deleted.
CREATE TABLE outbox (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    conversation_id INTEGER NOT NULL,
    status TEXT NOT NULL DEFAULT 'pending' CHECK (status IN ('pending', 'parked', 'failed')),
    time INTEGER NOT NULL,
    parts_sent INTEGER NOT NULL DEFAULT 0,
    error TEXT,
    message TEXT NOT NULL,
    file_name TEXT,
    file BLOB
);
CREATE INDEX outbox_by_status ON outbox (status, conversation_id);

CREATE TABLE grants (
    address TEXT PRIMARY KEY,
    status TEXT NOT NULL CHECK (status IN ('owner', 'allowed', 'revoked'))
) WITHOUT ROWID;

CREATE TABLE pairings (
    address TEXT PRIMARY KEY,
    code TEXT NOT NULL UNIQUE,
    expires INTEGER NOT NULL
) WITHOUT ROWID;

CREATE TABLE people (
    address TEXT PRIMARY KEY,
    zone TEXT
) WITHOUT ROWID;

-- Small values of features and adapters. Conversation 0 holds those of the whole bot.
CREATE TABLE state (
    conversation_id INTEGER NOT NULL,
    owner TEXT NOT NULL,
    key TEXT NOT NULL,
    value TEXT NOT NULL,
    PRIMARY KEY (conversation_id, owner, key)
) WITHOUT ROWID;
