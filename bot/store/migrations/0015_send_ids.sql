-- Lets a platform recognise a repeated send. It is random, since a restored or new database gives out row ids again.
ALTER TABLE outbox ADD COLUMN send_id TEXT NOT NULL DEFAULT '';
UPDATE outbox SET send_id = lower(hex(randomblob(16)));
