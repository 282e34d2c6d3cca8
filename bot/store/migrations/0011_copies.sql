-- A conversation's folders are named after the address that it began with. NULL if it still has that address.
ALTER TABLE conversations ADD COLUMN first_address TEXT;
CREATE TRIGGER conversations_keep_first_address AFTER UPDATE OF address ON conversations
WHEN old.first_address IS NULL
BEGIN
    UPDATE conversations SET first_address = old.address WHERE id = old.id;
END;

-- Workspaces were named by id. Only conversations that exist now have a claim to such a folder.
INSERT INTO state SELECT 0, 'workspace', 'numbered_up_to', id FROM conversations ORDER BY id DESC LIMIT 1;

-- What was erased, without its words, so that the erasure can be carried to copies of the database.
CREATE TABLE erasures (
    id TEXT PRIMARY KEY, -- random, so that it names the same erasure in every copy
    address TEXT NOT NULL,
    next_key INTEGER NOT NULL, -- events from this key on came afterwards
    keys TEXT, -- a JSON array, or NULL for the whole conversation
    keys_stay INTEGER NOT NULL DEFAULT 0, -- `keys` lists the events that were left, and all other earlier ones went
    messages TEXT NOT NULL DEFAULT '[]', -- the platform's id and the time of each, to find it before it has a key
    expired INTEGER NOT NULL DEFAULT 0,
    reached_copies INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX erasures_owed_to_copies ON erasures (id) WHERE NOT reached_copies;

-- Earlier erasures left only a receipt, which says that there was one.
INSERT INTO erasures (id, address, next_key, keys, keys_stay)
SELECT printf('%s before %d', address, seq + 1), address, seq + 1,
       (SELECT json_group_array(key) FROM events WHERE conversation_id = c.id), 1
FROM conversations c, sqlite_sequence
WHERE name = 'events' AND c.id IN (SELECT conversation_id FROM state WHERE owner = 'erasure' AND key = 'receipt');
