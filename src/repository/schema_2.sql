-- Version 2. A process that opened version 1 may still be running, so this only adds what its statements can ignore:
-- tables, and columns with defaults to the tables into which it inserts by name.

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

ALTER TABLE step_execution ADD COLUMN wait TEXT;
ALTER TABLE job_execution ADD COLUMN listener_error TEXT;

-- The executions that await a restart are found at once, however many have had one.
ALTER TABLE job_execution ADD COLUMN is_restarted INTEGER NOT NULL DEFAULT 0;
UPDATE job_execution SET is_restarted = 1 WHERE job_execution_id IN (SELECT restart_of FROM job_execution);
CREATE TRIGGER job_execution_is_restarted AFTER INSERT ON job_execution BEGIN
    UPDATE job_execution SET is_restarted = 1 WHERE job_execution_id = (SELECT max(job_execution_id) FROM job_execution
        WHERE job_instance_id = new.job_instance_id AND job_execution_id < new.job_execution_id);
END;
CREATE INDEX job_execution_unfinished ON job_execution (job_name, status)
    WHERE status IN ('FAILED', 'STOPPED') AND NOT is_restarted;

CREATE TABLE warning (
    warning_id INTEGER PRIMARY KEY AUTOINCREMENT,
    job_execution_id INTEGER NOT NULL REFERENCES job_execution ON DELETE CASCADE,
    step_name TEXT,
    text TEXT NOT NULL
);
CREATE INDEX warning_by_execution ON warning (job_execution_id);

ALTER TABLE job_instance ADD COLUMN slot_time TEXT;
ALTER TABLE job_instance ADD COLUMN is_backfill INTEGER NOT NULL DEFAULT 0;
ALTER TABLE job_instance ADD COLUMN purged_exit_code TEXT;
CREATE INDEX job_instance_by_time ON job_instance (job_name, coalesce(slot_time, create_time));
ALTER TABLE job_instance ADD COLUMN profile TEXT;
-- What a job without profiles passes on to its children.
ALTER TABLE job_instance ADD COLUMN child_profile TEXT;
-- Null stands for the job's name.
ALTER TABLE job_instance ADD COLUMN track TEXT;

-- Each profile's watermarks, schedule and slots have its track in the place of the job's name.
CREATE TABLE job_track (
    track TEXT PRIMARY KEY,
    job_name TEXT NOT NULL,
    profile TEXT NOT NULL,
    -- The track with the job's own name keeps them in the table job.
    latest_params TEXT NOT NULL DEFAULT '{}'
) WITHOUT ROWID;

-- The latest slot, or launch, among the instances that have set a watermark. No backfill of an earlier slot sets it.
CREATE TABLE job_watermark_time (
    job_name TEXT NOT NULL,
    key TEXT NOT NULL,
    reached_time TEXT NOT NULL,
    PRIMARY KEY (job_name, key)
) WITHOUT ROWID;
INSERT INTO job_watermark_time
    SELECT job_watermark.job_name, key, coalesce(create_time, strftime('%Y-%m-%dT%H:%M:%fZ'))
    FROM job_watermark LEFT JOIN job_instance USING (job_instance_id);

CREATE TABLE schedule (
    job_name TEXT PRIMARY KEY,
    -- Null once the file is gone, or has no schedule.
    file TEXT,
    -- Every slot up to this time has its row.
    seen_until TEXT NOT NULL,
    next_slot_time TEXT,
    look_time TEXT NOT NULL
) WITHOUT ROWID;

CREATE TABLE schedule_pause (
    job_name TEXT NOT NULL,
    start_time TEXT NOT NULL,
    end_time TEXT
);

CREATE TABLE slot (
    job_name TEXT NOT NULL,
    slot_time TEXT NOT NULL,
    status TEXT NOT NULL,
    reason TEXT,
    job_instance_id INTEGER,
    job_execution_id INTEGER,
    end_time TEXT,
    restart_count INTEGER NOT NULL DEFAULT 0,
    may_restart INTEGER NOT NULL DEFAULT 0,
    is_watched INTEGER NOT NULL DEFAULT 0,
    is_late INTEGER NOT NULL DEFAULT 0,
    late_reason TEXT,
    late_call TEXT,
    late_call_error TEXT,
    PRIMARY KEY (job_name, slot_time)
) WITHOUT ROWID;
CREATE INDEX slot_by_instance ON slot (job_instance_id) WHERE job_instance_id IS NOT NULL;
-- A look reads these few rows, however long the history is.
CREATE INDEX slot_open ON slot (job_name) WHERE status = 'WAITING' OR may_restart OR is_watched OR late_call = 'DUE';
CREATE INDEX slot_unfinished ON slot (job_name) WHERE status IN ('STARTING', 'STARTED', 'STOPPING', 'STOPPED', 'FAILED');
CREATE INDEX slot_late ON slot (job_name) WHERE is_late;
CREATE INDEX slot_missed ON slot (job_name) WHERE status = 'MISSED';

-- A slot follows the latest execution of its instance, whichever command begins or ends that.
CREATE TRIGGER slot_follows_launch AFTER INSERT ON job_execution BEGIN
    UPDATE slot SET status = new.status, job_execution_id = new.job_execution_id, end_time = NULL, reason = NULL, may_restart = 0
    WHERE job_instance_id = new.job_instance_id;
END;
CREATE TRIGGER slot_follows_status AFTER UPDATE OF status ON job_execution BEGIN
    UPDATE slot SET status = new.status, end_time = new.end_time, may_restart = new.status = 'FAILED',
        is_watched = is_watched AND new.status <> 'COMPLETED', is_late = is_late AND new.status NOT IN ('COMPLETED', 'ABANDONED')
    WHERE job_instance_id = new.job_instance_id AND job_execution_id = new.job_execution_id;
END;

-- A file is its instance's from the plan until it is put away, so that no other run takes it.
CREATE TABLE inbox_file (
    job_instance_id INTEGER NOT NULL,
    step_name TEXT NOT NULL,
    path_hash TEXT NOT NULL,
    job_name TEXT NOT NULL,
    step_id TEXT NOT NULL,
    file_name TEXT NOT NULL,
    -- Set while its content is being loaded, which a twin has to wait for.
    digest TEXT,
    state TEXT,
    PRIMARY KEY (job_instance_id, step_name, path_hash)
) WITHOUT ROWID;
CREATE INDEX inbox_file_by_path ON inbox_file (path_hash);
CREATE INDEX inbox_file_by_digest ON inbox_file (digest) WHERE digest IS NOT NULL;

CREATE TABLE inbox_content (
    job_name TEXT NOT NULL,
    step_id TEXT NOT NULL,
    digest TEXT NOT NULL,
    file_name TEXT NOT NULL,
    create_time TEXT NOT NULL,
    PRIMARY KEY (job_name, step_id, digest)
) WITHOUT ROWID;
