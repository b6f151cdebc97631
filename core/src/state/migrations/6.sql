-- A file is searched for in its own table's lists.
DROP TABLE file_names;

-- Each distinct `table` of the records, as JSON.
CREATE TABLE stamps (
    id    INTEGER PRIMARY KEY,
    stamp TEXT NOT NULL UNIQUE
) STRICT;

CREATE INDEX stamps_by_location ON stamps (stamp ->> '$.location');

-- What entries have in common apart from their table. `words` and `who` are sieves of the text that is searched.
CREATE TABLE kinds (
    id        INTEGER PRIMARY KEY,
    action    TEXT NOT NULL,
    change    TEXT NOT NULL,
    event     TEXT NOT NULL,
    operation TEXT NOT NULL,
    words     BLOB NOT NULL,
    who       BLOB NOT NULL,
    UNIQUE (action, change, event, operation, words, who)
) STRICT;

-- The ledger's index. A run is one row of `ledger`, or neighbours in a pack that have one stamp and one kind.
-- Verifying compares it with the records, so that it cannot hide an entry.
CREATE TABLE ledger_index (
    first       INTEGER PRIMARY KEY,
    stamp       INTEGER NOT NULL,
    kind        INTEGER NOT NULL,
    entries     INTEGER NOT NULL,
    earliest_ms INTEGER NOT NULL,
    latest_ms   INTEGER NOT NULL,
    -- For a row, the id of the commit that it records, or 0.
    commit_id   INTEGER NOT NULL,
    pack        INTEGER,
    position    INTEGER NOT NULL
) STRICT;

CREATE INDEX ledger_index_by_stamp ON ledger_index (stamp);

-- Entries that have left `ledger`, compressed.
CREATE TABLE packs (
    id              INTEGER PRIMARY KEY,
    heads           BLOB NOT NULL,
    previous_hashes BLOB NOT NULL,
    records         BLOB NOT NULL,
    files           BLOB NOT NULL
) STRICT;
