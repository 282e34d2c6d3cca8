"""The tables for what a web chat shows and the log lacks.

Triggers fill them. So a post commits with its message, whichever process wrote that, and costs no commit of its own.
"""

MIGRATIONS = (
    """
-- The adapters whose chats have posts, and since when. The rows of other platforms are never copied.
CREATE TABLE timeline_adapters (name TEXT PRIMARY KEY, since INTEGER NOT NULL) WITHOUT ROWID;

CREATE TABLE timeline_posts (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    conversation_id INTEGER NOT NULL,
    kind TEXT NOT NULL,
    time INTEGER NOT NULL,
    follows INTEGER NOT NULL, -- the last key given by then, which places it among events of the same time
    queued_as INTEGER, -- its row in the inbox or the outbox
    ref TEXT, -- the id of an approval, an upload or a command
    verdict TEXT,
    message TEXT NOT NULL,
    file_name TEXT,
    file_size INTEGER,
    file BLOB
);
CREATE INDEX timeline_posts_by_time ON timeline_posts (conversation_id, time, follows);
CREATE UNIQUE INDEX timeline_posts_by_ref ON timeline_posts (ref, kind, conversation_id) WHERE ref IS NOT NULL;

-- The chats where the bot has spoken unasked since somebody last looked.
CREATE TABLE timeline_unread (conversation_id INTEGER PRIMARY KEY, outbox_id INTEGER NOT NULL);

CREATE VIEW timeline_chats AS
SELECT c.id FROM conversations c JOIN timeline_adapters a ON a.name = substr(c.address, 1, instr(c.address, ':') - 1);

-- The last key given. The log's own highest key would go down when its event is erased.
CREATE VIEW timeline_last AS SELECT coalesce(max(seq), 0) AS key FROM sqlite_sequence WHERE name = 'events';

-- The outbox as posts, without the answers and remarks that the log has, and without what is queued a second time.
CREATE VIEW timeline_queued AS
SELECT conversation_id, iif(json_extract(message, '$.asking') IS NULL, 'message', 'approval') AS kind, time,
       (SELECT key FROM timeline_last) AS follows, id AS queued_as,
       json_extract(message, '$.asking.id') AS ref, message, file_name, length(file) AS file_size, file
FROM outbox
WHERE (json_extract(message, '$.turn') IS NULL OR json_extract(message, '$.markdown') IS NULL)
AND json_extract(message, '$.requeued') IS NULL AND json_extract(message, '$.pieces') IS NULL;

CREATE TRIGGER timeline_keeps_messages AFTER INSERT ON outbox
WHEN EXISTS (SELECT 1 FROM timeline_chats WHERE id = new.conversation_id)
BEGIN
    -- A question that is asked again after a restart keeps its post.
    INSERT OR IGNORE INTO timeline_posts
        (conversation_id, kind, time, follows, queued_as, ref, message, file_name, file_size, file)
    SELECT * FROM timeline_queued WHERE queued_as = new.id;
    -- The reply to a button replaces the post that had the button. A post's message id is its own id, negated.
    DELETE FROM timeline_posts
    WHERE id = -json_extract(new.message, '$.edits') AND +conversation_id = new.conversation_id;
    INSERT OR REPLACE INTO timeline_unread SELECT new.conversation_id, new.id
    WHERE json_extract(new.message, '$.reply_to') IS NULL;
END;

CREATE TRIGGER timeline_keeps_commands AFTER INSERT ON inbox
WHEN new.is_command AND json_extract(new.input, '$.pressed') IS NULL
AND EXISTS (SELECT 1 FROM timeline_chats WHERE id = new.conversation_id)
BEGIN
    INSERT OR IGNORE INTO timeline_posts (conversation_id, kind, time, follows, queued_as, ref, message)
    VALUES (new.conversation_id, 'command', json_extract(new.input, '$.time'),
            (SELECT key FROM timeline_last), new.id, json_extract(new.input, '$.message_id'),
            json_object('text', json_extract(new.input, '$.text')));
END;

CREATE TRIGGER timeline_keeps_verdicts AFTER INSERT ON state WHEN new.owner = 'approvals' AND new.conversation_id = 0
BEGIN
    UPDATE timeline_posts SET verdict = json_extract(new.value, '$.verdict') WHERE ref = new.key AND kind = 'approval';
END;
""",
)
