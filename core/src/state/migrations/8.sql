-- Jobs are kept for good, so nothing that is asked often may read them all.
ALTER TABLE jobs ADD COLUMN stamp TEXT AS (job ->> '$.table');
ALTER TABLE jobs ADD COLUMN state TEXT AS (job ->> '$.state');
ALTER TABLE jobs ADD COLUMN started_ms INTEGER AS (job ->> '$.started_ms');
ALTER TABLE jobs ADD COLUMN freed_bytes INTEGER AS (coalesce(
    job ->> '$.receipt.expire.deleted_bytes',
    iif(
        job ->> '$.receipt.files.quarantine' IS NULL AND job ->> '$.request.action' IN ('expire', 'orphans', 'clean-log')
            OR job ->> '$.request.purge',
        job ->> '$.receipt.files.bytes',
        NULL
    ),
    0
));

-- For skipping to a page without reading the rows before it.
CREATE INDEX job_numbers ON jobs (number);
CREATE INDEX jobs_by_stamp ON jobs (stamp, number, started_ms);
CREATE INDEX commits_in_catalogs ON jobs (address, job ->> '$.table.location', job ->> '$.table.uuid')
WHERE job ->> '$.receipt.metadata_file' IS NOT NULL AND address ->> '$.catalog' IS NOT NULL;

-- The jobs of each table in each state. Only the triggers below write it.
CREATE TABLE job_tallies (
    stamp       TEXT NOT NULL,
    state       TEXT NOT NULL,
    jobs        INTEGER NOT NULL,
    freed_bytes INTEGER NOT NULL,
    PRIMARY KEY (stamp, state)
) STRICT, WITHOUT ROWID;

INSERT INTO job_tallies SELECT stamp, state, count(*), sum(freed_bytes) FROM jobs GROUP BY stamp, state;

CREATE TRIGGER tally_new_job AFTER INSERT ON jobs BEGIN
    INSERT INTO job_tallies VALUES (new.stamp, new.state, 1, new.freed_bytes)
    ON CONFLICT DO UPDATE SET jobs = jobs + 1, freed_bytes = freed_bytes + new.freed_bytes;
END;

CREATE TRIGGER tally_changed_job AFTER UPDATE OF job ON jobs BEGIN
    INSERT INTO job_tallies VALUES (new.stamp, new.state, 1, new.freed_bytes)
    ON CONFLICT DO UPDATE SET jobs = jobs + 1, freed_bytes = freed_bytes + new.freed_bytes;
    UPDATE job_tallies SET jobs = jobs - 1, freed_bytes = freed_bytes - old.freed_bytes
    WHERE stamp = old.stamp AND state = old.state;
    DELETE FROM job_tallies WHERE stamp = old.stamp AND state = old.state AND jobs = 0;
END;
