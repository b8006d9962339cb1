-- Version 2. A process that opened version 1 may still be running, so this only adds what its statements can ignore:
-- tables, and columns with defaults to the two tables into which it inserts by name.

ALTER TABLE step_execution ADD COLUMN add_count INTEGER NOT NULL DEFAULT 0;
ALTER TABLE step_execution ADD COLUMN merge_count INTEGER NOT NULL DEFAULT 0;
-- Version 1 reads earlier_counts as exactly nine numbers, so it can't take these two.
ALTER TABLE step_execution ADD COLUMN earlier_add_count INTEGER NOT NULL DEFAULT 0;
ALTER TABLE step_execution ADD COLUMN earlier_merge_count INTEGER NOT NULL DEFAULT 0;
ALTER TABLE step_execution ADD COLUMN failure TEXT;
ALTER TABLE step_execution ADD COLUMN sealed_exit_code TEXT;

ALTER TABLE job_execution ADD COLUMN failure TEXT;
ALTER TABLE job_execution ADD COLUMN sealed_exit_code TEXT;
ALTER TABLE job_execution ADD COLUMN was_killed INTEGER NOT NULL DEFAULT 0;
UPDATE job_execution SET was_killed = 1 WHERE status = 'FAILED' AND exit_message LIKE 'interrupted%';

CREATE TABLE warning (
    warning_id INTEGER PRIMARY KEY AUTOINCREMENT,
    job_execution_id INTEGER NOT NULL REFERENCES job_execution ON DELETE CASCADE,
    step_name TEXT,
    text TEXT NOT NULL
);
CREATE INDEX warning_by_execution ON warning (job_execution_id);
