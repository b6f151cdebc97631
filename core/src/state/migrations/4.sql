-- What was last seen of each table. Two can lie in one folder, as after a rename and a new table under the old name.
-- The uuid is empty for a table that has none. The cursor is its format's own, and is null once the table is gone.
CREATE TABLE last_seen (
    location TEXT NOT NULL,
    uuid     TEXT NOT NULL,
    cursor   TEXT,
    PRIMARY KEY (location, uuid)
) STRICT;

INSERT INTO last_seen SELECT location, coalesce(stamp ->> '$.uuid', ''), cursor FROM watched;

-- Each address under which a table was seen, and for how long. It says whose record the table's entries belong to.
CREATE TABLE namings (
    number   INTEGER PRIMARY KEY,
    location TEXT NOT NULL,
    uuid     TEXT NOT NULL,
    address  TEXT NOT NULL,
    stamp    TEXT NOT NULL,
    -- The last part of the name, which may have dots of its own.
    own_name TEXT,
    since_ms INTEGER NOT NULL,
    until_ms INTEGER
) STRICT;

CREATE UNIQUE INDEX open_namings ON namings (address, location, uuid) WHERE until_ms IS NULL;
CREATE INDEX namings_by_location ON namings (location);
CREATE INDEX namings_by_uuid ON namings (uuid);

INSERT INTO namings (location, uuid, address, stamp, since_ms, until_ms)
SELECT location, coalesce(stamp ->> '$.uuid', ''), address, stamp, now_ms, iif(cursor IS NULL, now_ms, NULL)
FROM watched, (SELECT coalesce(max(record ->> '$.at_ms'), 0) + 1 AS now_ms FROM ledger WHERE json_valid(record));

DROP TABLE watched;

-- What kept a run from seeing all of its tables, as a JSON list.
ALTER TABLE runs ADD COLUMN problems TEXT NOT NULL DEFAULT '[]';
-- Its policy was deleted, and another has taken the name.
ALTER TABLE runs ADD COLUMN superseded INTEGER NOT NULL DEFAULT 0;

-- What the last check found, for each table that it did not find whole. The uuid is empty for a table without one.
CREATE TABLE damage (
    location TEXT NOT NULL,
    uuid     TEXT NOT NULL,
    damage   TEXT NOT NULL,
    PRIMARY KEY (location, uuid)
) STRICT;

-- For each webhook: its last delivery, the failure that it is being retried after, and its latest rejections.
CREATE TABLE delivery_attempts (
    number  INTEGER PRIMARY KEY,
    webhook TEXT NOT NULL,
    outcome TEXT NOT NULL,
    attempt TEXT NOT NULL
) STRICT;

-- The incidents whose opening a webhook was sent, until it is their close's turn.
CREATE TABLE told_incidents (
    webhook  TEXT NOT NULL,
    incident TEXT NOT NULL,
    PRIMARY KEY (webhook, incident)
) STRICT;

-- The approval rules of each configuration file that was used with this state folder.
CREATE TABLE approval_rules (
    file  TEXT PRIMARY KEY,
    rules TEXT NOT NULL
) STRICT;

-- A token had only its issuer's name. How that person had signed in is in the entry that recorded it.
UPDATE tokens SET token = json_set(token, '$.issuer', json((
    SELECT record -> '$.actor' FROM ledger
    WHERE record ->> '$.action' = 'token' AND record ->> '$.summary' LIKE 'Issued the token ' || tokens.id || ' %'
)));

-- Each table's part in an incident, as a server last saw it. It outlives the commits that it is about.
CREATE TABLE episodes (
    key     TEXT PRIMARY KEY,
    episode TEXT NOT NULL
) STRICT;

-- Drops and renames up to this entry open no incident.
INSERT INTO cursors SELECT 'incidents', coalesce(max(sequence), 0) FROM ledger;

CREATE INDEX ledger_of_lost_tables ON ledger (sequence) WHERE record ->> '$.observation.change' IN ('dropped', 'replaced');
CREATE INDEX evolutions ON jobs (job ->> '$.table.location') WHERE job ->> '$.request.action' = 'evolve';
