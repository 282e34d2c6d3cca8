-- What has left each conversation's context. `block` is shown to the model as it is, and changes only at a
-- compaction; `state` is what the next one builds on.
CREATE TABLE archives (
    conversation_id INTEGER PRIMARY KEY,
    block TEXT NOT NULL,
    state TEXT NOT NULL
);
