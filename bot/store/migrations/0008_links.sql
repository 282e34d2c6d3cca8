-- A link is two rows, one for each of a person's private chats.
CREATE TABLE links (
    address TEXT PRIMARY KEY,
    other TEXT NOT NULL,
    person TEXT NOT NULL -- the one of the two addresses under which their profile and zone are kept
) WITHOUT ROWID;

CREATE TABLE link_codes (
    address TEXT PRIMARY KEY,
    code TEXT NOT NULL UNIQUE,
    expires INTEGER NOT NULL
) WITHOUT ROWID;

CREATE TABLE link_guesses (
    address TEXT NOT NULL,
    time INTEGER NOT NULL
);

-- It came from the linked chat, and is not passed back.
ALTER TABLE outbox ADD COLUMN forwarded INTEGER NOT NULL DEFAULT 0;
