-- Turns an index of format 1 into one of format 2. A new index is made by both scripts in turn.

-- What tells a restored partition from the one that was read: no message from the offset `first`
-- up to `next` had a later timestamp than `latest`. Format 1 did not record timestamps.
ALTER TABLE offsets ADD COLUMN first INTEGER NOT NULL DEFAULT 0;
ALTER TABLE offsets ADD COLUMN latest INTEGER NOT NULL DEFAULT 0;
UPDATE offsets SET first = next;

-- What each partition of the entities table ignores, and the changelog's offset that said so.
CREATE TABLE ignored (number INTEGER PRIMARY KEY, at INTEGER, setting BLOB);
INSERT INTO notes VALUES ('ignored', CAST('{}' AS BLOB));  -- What the index leaves out.
-- Fused records below these offsets are in the history already, and are being read again.
CREATE TABLE replayed (number INTEGER PRIMARY KEY, next INTEGER);

-- A server of format 1 passed over what the workers ignore, so the changelog is read again.
UPDATE offsets SET next = 0, first = 0 WHERE topic GLOB '*.internal.entities-changelog';
