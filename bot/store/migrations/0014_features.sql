-- How many of its own migrations each feature has run.
CREATE TABLE feature_versions (
    feature TEXT PRIMARY KEY,
    version INTEGER NOT NULL
) WITHOUT ROWID;

-- Work that features have scheduled. A row is deleted in the transaction that runs it.
CREATE TABLE jobs (
    feature TEXT NOT NULL,
    conversation_id INTEGER NOT NULL,
    id TEXT NOT NULL,
    due INTEGER NOT NULL,
    sender TEXT NOT NULL,
    role INTEGER NOT NULL,
    turn INTEGER,
    text TEXT NOT NULL,
    next_try INTEGER NOT NULL, -- `due`, or later after a failure
    failures INTEGER NOT NULL,
    UNIQUE (conversation_id, feature, id)
);
CREATE INDEX jobs_by_next_try ON jobs (next_try);
