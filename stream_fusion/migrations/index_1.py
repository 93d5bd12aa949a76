"""Converts the server's index from format 1 to format 2."""

SCRIPT = """
-- Format 1 did not record timestamps, so the range that `latest` covers begins empty.
ALTER TABLE offsets ADD COLUMN first INTEGER NOT NULL DEFAULT 0;
ALTER TABLE offsets ADD COLUMN latest INTEGER NOT NULL DEFAULT 0;
UPDATE offsets SET first = next;

CREATE TABLE ignored (number INTEGER PRIMARY KEY, at INTEGER, setting BLOB);
INSERT INTO notes VALUES ('ignored', CAST('{}' AS BLOB));
CREATE TABLE replayed (number INTEGER PRIMARY KEY, next INTEGER);

-- Format 1 stored these as plain JSON.
UPDATE entities SET record = compress(record);
UPDATE history SET event = compress(event);
UPDATE summaries SET wins = compress(CAST(wins AS BLOB));

-- A server of format 1 passed over what the workers ignore, so the changelog is read again.
UPDATE offsets SET next = 0, first = 0 WHERE topic GLOB '*.internal.entities-changelog';
"""
