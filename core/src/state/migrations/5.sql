-- The files that an entry's commit added and removed, or that its job deleted. Each part is zstd over a JSON array
-- of [path, added].
CREATE TABLE file_lists (
    part     INTEGER PRIMARY KEY,
    sequence INTEGER NOT NULL,
    files    BLOB NOT NULL
) STRICT;

CREATE INDEX file_lists_by_sequence ON file_lists (sequence);

-- The parts in which a file may be, by the CRC-32 of its name as a signed number.
CREATE TABLE file_names (
    hash INTEGER NOT NULL,
    part INTEGER NOT NULL,
    PRIMARY KEY (hash, part)
) STRICT, WITHOUT ROWID;

-- The rows of commit_files are then moved here, and that table is dropped.
