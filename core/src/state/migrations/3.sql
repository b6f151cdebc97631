-- While a job waits: what it needs in order to start, in any later process.
ALTER TABLE jobs ADD COLUMN queued TEXT;

CREATE INDEX queued_jobs ON jobs (number) WHERE queued IS NOT NULL;

-- What a job is to delete. A row outlives its job only if the job's process died.
CREATE TABLE clean_ups (
    job      TEXT PRIMARY KEY,
    clean_up TEXT NOT NULL
) STRICT;

-- Also those of the configuration, as they were last seen.
CREATE TABLE policies (
    name   TEXT PRIMARY KEY,
    policy TEXT NOT NULL
) STRICT;

CREATE TABLE pauses (
    place TEXT PRIMARY KEY,
    pause TEXT NOT NULL
) STRICT;

CREATE TABLE runs (
    id          INTEGER PRIMARY KEY AUTOINCREMENT,
    policy      TEXT NOT NULL,
    -- A digest of the server's sources. Servers with other sources keep their own schedule.
    site        TEXT NOT NULL,
    began_ms    INTEGER NOT NULL,
    ended_ms    INTEGER,
    interrupted INTEGER NOT NULL DEFAULT 0
) STRICT;

CREATE INDEX runs_by_policy ON runs (policy, id);

CREATE TABLE steps (
    number INTEGER PRIMARY KEY,
    run    INTEGER NOT NULL,
    at_ms  INTEGER NOT NULL,
    step   TEXT NOT NULL
) STRICT;

CREATE INDEX steps_by_run ON steps (run, number);
CREATE INDEX steps_by_time ON steps (at_ms);

-- For webhooks. The key keeps one thing from being told twice.
CREATE TABLE notices (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    key    TEXT NOT NULL UNIQUE,
    at_ms  INTEGER NOT NULL,
    notice TEXT NOT NULL
) STRICT;

-- How far the ledger has been searched for notices, and how far each webhook has been served.
CREATE TABLE cursors (
    name     TEXT PRIMARY KEY,
    position INTEGER NOT NULL
) STRICT;
