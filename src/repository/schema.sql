-- Version 1. Released scripts never change: a later version is another file in MIGRATIONS.

CREATE TABLE job (
    job_name TEXT PRIMARY KEY,
    file TEXT NOT NULL,
    latest_params TEXT NOT NULL
);

CREATE TABLE job_definition (
    job_definition_id INTEGER PRIMARY KEY AUTOINCREMENT,
    digest TEXT NOT NULL UNIQUE,
    source TEXT NOT NULL,
    outline TEXT NOT NULL
);

CREATE TABLE job_watermark (
    job_name TEXT NOT NULL,
    key TEXT NOT NULL,
    value TEXT NOT NULL,
    job_instance_id INTEGER NOT NULL,
    PRIMARY KEY (job_name, key)
);

CREATE TABLE job_instance (
    job_instance_id INTEGER PRIMARY KEY AUTOINCREMENT,
    version INTEGER NOT NULL DEFAULT 0,
    job_name TEXT NOT NULL,
    job_key TEXT NOT NULL,
    create_time TEXT NOT NULL,
    previous_context TEXT NOT NULL DEFAULT '{}',
    purged_status TEXT
);
CREATE INDEX job_instance_by_key ON job_instance (job_name, job_key) WHERE job_key <> '';

CREATE TABLE job_execution (
    job_execution_id INTEGER PRIMARY KEY AUTOINCREMENT,
    version INTEGER NOT NULL DEFAULT 0,
    job_instance_id INTEGER NOT NULL REFERENCES job_instance,
    create_time TEXT NOT NULL,
    start_time TEXT NOT NULL,
    end_time TEXT,
    status TEXT NOT NULL,
    exit_code TEXT NOT NULL,
    exit_message TEXT,
    restart_position TEXT,
    last_updated TEXT NOT NULL,
    job_name TEXT NOT NULL,
    file TEXT NOT NULL,
    job_definition_id INTEGER NOT NULL,
    began_at TEXT,
    restart_of INTEGER,
    parent_execution_id INTEGER
);
CREATE INDEX job_execution_by_instance ON job_execution (job_instance_id);
CREATE INDEX job_execution_by_job ON job_execution (job_name);
CREATE INDEX job_execution_by_status ON job_execution (status, job_execution_id, job_name);

CREATE TABLE job_execution_params (
    job_execution_id INTEGER NOT NULL REFERENCES job_execution ON DELETE CASCADE,
    parameter_name TEXT NOT NULL,
    parameter_type TEXT NOT NULL,
    parameter_value TEXT NOT NULL,
    identifying INTEGER NOT NULL
);
CREATE INDEX job_execution_params_by_execution ON job_execution_params (job_execution_id);

CREATE TABLE job_execution_context (
    job_execution_id INTEGER PRIMARY KEY REFERENCES job_execution ON DELETE CASCADE,
    short_context TEXT NOT NULL,
    serialized_context TEXT NOT NULL,
    typed_context TEXT NOT NULL
);

CREATE TABLE step_execution (
    step_execution_id INTEGER PRIMARY KEY AUTOINCREMENT,
    version INTEGER NOT NULL DEFAULT 0,
    job_execution_id INTEGER NOT NULL REFERENCES job_execution ON DELETE CASCADE,
    step_name TEXT NOT NULL,
    create_time TEXT NOT NULL,
    start_time TEXT NOT NULL,
    end_time TEXT,
    status TEXT NOT NULL,
    exit_code TEXT NOT NULL,
    exit_message TEXT,
    read_count INTEGER NOT NULL DEFAULT 0,
    write_count INTEGER NOT NULL DEFAULT 0,
    filter_count INTEGER NOT NULL DEFAULT 0,
    read_skip_count INTEGER NOT NULL DEFAULT 0,
    process_skip_count INTEGER NOT NULL DEFAULT 0,
    write_skip_count INTEGER NOT NULL DEFAULT 0,
    commit_count INTEGER NOT NULL DEFAULT 0,
    rollback_count INTEGER NOT NULL DEFAULT 0,
    retry_count INTEGER NOT NULL DEFAULT 0,
    last_updated TEXT NOT NULL,
    earlier_counts TEXT NOT NULL DEFAULT '[0,0,0,0,0,0,0,0,0]',
    partition_of INTEGER,
    progress TEXT NOT NULL DEFAULT '{}',
    wrote_database INTEGER NOT NULL DEFAULT 0,
    child_execution_id INTEGER,
    superseded INTEGER NOT NULL DEFAULT 0,
    -- Counts up within an execution, so that a watcher can fetch only what has changed.
    revision INTEGER NOT NULL DEFAULT 1
);
CREATE INDEX step_execution_by_revision ON step_execution (job_execution_id, revision);
CREATE INDEX step_execution_by_child ON step_execution (child_execution_id) WHERE child_execution_id IS NOT NULL;
CREATE INDEX step_execution_outside_partitions ON step_execution (job_execution_id) WHERE instr(step_name, ':') = 0;

CREATE TABLE step_execution_context (
    step_execution_id INTEGER PRIMARY KEY REFERENCES step_execution ON DELETE CASCADE,
    short_context TEXT NOT NULL,
    serialized_context TEXT NOT NULL,
    typed_context TEXT NOT NULL,
    checkpoint TEXT
);

CREATE TABLE decision (
    decision_id INTEGER PRIMARY KEY AUTOINCREMENT,
    job_execution_id INTEGER NOT NULL REFERENCES job_execution ON DELETE CASCADE,
    decision_name TEXT NOT NULL,
    exit_code TEXT NOT NULL,
    inputs TEXT NOT NULL,
    reason TEXT NOT NULL,
    create_time TEXT NOT NULL
);
CREATE INDEX decision_by_execution ON decision (job_execution_id);

CREATE TABLE skip (
    skip_id INTEGER PRIMARY KEY AUTOINCREMENT,
    job_execution_id INTEGER NOT NULL REFERENCES job_execution ON DELETE CASCADE,
    step_name TEXT NOT NULL,
    source TEXT NOT NULL,
    line INTEGER NOT NULL,
    phase TEXT NOT NULL,
    error TEXT NOT NULL,
    record TEXT NOT NULL,
    -- The step's token and the skip's number: a skip that a restart reports again is recorded once.
    skip_key TEXT NOT NULL UNIQUE
);
CREATE INDEX skip_by_execution ON skip (job_execution_id, step_name);

CREATE TABLE log (
    log_id INTEGER PRIMARY KEY AUTOINCREMENT,
    job_execution_id INTEGER NOT NULL REFERENCES job_execution ON DELETE CASCADE,
    step_name TEXT,
    create_time TEXT NOT NULL,
    text TEXT NOT NULL
);
CREATE INDEX log_by_execution ON log (job_execution_id);
