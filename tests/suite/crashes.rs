//! Nothing lost, nothing twice: after a kill at any named point, a full disk or a read-only folder, a restart gives
//! what a clean run gives.

use std::{
    collections::BTreeMap,
    fs,
    os::unix::{fs::PermissionsExt, process::CommandExt},
    process::Command,
};

use serde_json::Value;

use crate::{
    cases::{
        chunk, chunk_job, each, edit, files_under, gunzip, kill_at, run_with_file_limit, sheet_cells, steps, steps_job,
    },
    sandbox::{BINARY, Execution, Sandbox, assert_mentions},
};

const READ: &str = "read: {csv: {path: in.csv, types: {id: int, amount: decimal}}}";
/// With a throttle, chunks commit one by one and not in groups, so a kill can fall between any two.
const PROCESS: &str = "process: [{throttle: 999999}, {filter: id != 5}, {validate: {negative: amount >= 0}}]";
const SKIP: &str = "skip: {limit: 3, rejects: out/rejects.csv}";
const SUMS: &str = "sums: {total: amount}";
/// Four chunks of three. Id 2 doesn't parse, 5 is filtered, 7 is invalid, and the table refuses 10.
const INPUT: &str =
    "id,amount\n1,1.10\n2,two\n3,3.30\n4,4.40\n5,5.50\n6,6.60\n7,-7\n8,8.80\n9,9.90\n10,1000\n11,0.01\n";
const TABLE: &str = "CREATE TABLE t (id INTEGER, amount NUMERIC CHECK (amount < 100))";

fn load_job(write: &str) -> Sandbox {
    let sandbox = chunk_job(&["size: 3", READ, PROCESS, write, SKIP, SUMS]);
    sandbox.write("in.csv", INPUT);
    sandbox.sqlite("target.db", TABLE);
    sandbox
}

/// Everything that a job leaves behind and that a crash must not change, over all its executions.
fn results(sandbox: &Sandbox) -> BTreeMap<String, String> {
    let mut results = BTreeMap::new();
    for file in files_under(&sandbox.path("")).into_iter().filter(|file| !file.starts_with("state/")) {
        let content = match file.rsplit('.').next().unwrap() {
            "db-wal" | "db-shm" | "db-journal" => continue,
            "gz" => gunzip(&sandbox.path(&file)),
            "xlsx" => format!("{:?}", sheet_cells(&sandbox.path(&file))),
            "db" => {
                if !sandbox.sqlite(&file, "SELECT 1 FROM sqlite_master WHERE name = 'batch_tui_checkpoint'").is_empty()
                {
                    assert_eq!(sandbox.sqlite(&file, "SELECT count(*) FROM batch_tui_checkpoint"), "0", "checkpoints");
                }
                sandbox.sqlite(&file, "SELECT * FROM t ORDER BY 1")
            }
            _ => sandbox.read(&file),
        };
        results.insert(file, content);
    }
    let mut skips = Vec::new();
    for listed in sandbox.json(&["list"], 0).as_array().unwrap().iter().rev() {
        let (id, job) = (listed["id"].to_string(), &listed["job"]);
        let execution = Execution(sandbox.json(&["show", &id], 0));
        results.insert(format!("job {job}"), format!("{} {}", execution.outcome(), execution.0["context"]));
        for step in execution.steps() {
            let counts = ["read", "write", "filter", "read_skip", "process_skip", "write_skip", "commit"]
                .map(|metric| step["totals"][format!("{metric}_count")].to_string());
            let summary = format!("{} {counts:?} {}", step["exit_status"], step["context"]);
            results.insert(format!("step {job} {}", step["name"]), summary);
        }
        if execution.steps().iter().any(|step| step["totals"]["skip_count"] != 0) {
            skips.extend(sandbox.json(&["skips", &id], 0).as_array().unwrap().iter().map(Value::to_string));
        }
    }
    skips.sort();
    results.insert("skips".into(), skips.join("\n"));
    results
}

#[track_caller]
fn assert_same(actual: &BTreeMap<String, String>, clean: &BTreeMap<String, String>) {
    assert_eq!(actual.keys().collect::<Vec<_>>(), clean.keys().collect::<Vec<_>>());
    actual.iter().for_each(|(name, value)| assert_eq!(value, &clean[name], "{name}"));
}

/// A point is `NAME:N`; with `+` between several, each restart but the last is killed too.
fn survives(prepare: impl Fn() -> Sandbox, points: &str) -> Sandbox {
    let clean = prepare();
    clean.run(&[], 0);
    let expected = results(&clean);
    each(points.split_whitespace(), |points| {
        let sandbox = prepare();
        for (nth, point) in points.split('+').enumerate() {
            let arguments = if nth == 0 { ["run", "job.yaml"] } else { ["restart", "job"] };
            kill_at(&sandbox, &arguments, point);
        }
        for file in expected.keys().filter(|file| file.ends_with("all.csv") && sandbox.exists(file)) {
            assert_eq!(sandbox.read(file), expected[file], "half of {file} is visible");
        }
        sandbox.restart(&[], 0);
        assert_same(&results(&sandbox), &expected);
    });
    clean
}

#[test]
fn files() {
    let write = r#"write: [{csv: {path: out/all.csv, footer: "END ${{ steps.load.context.total }}"}}, {jsonl: {path: out/big.jsonl}, when: id > 5}]"#;
    let clean = survives(
        || load_job(write),
        "launched:1 files-written:1 files-written:3 chunk-committed:2 chunk-committed:4 \
         checkpoint-saved:1 files-finished:1 publishing:1 renamed:1 renamed:2 renamed:3 step-done:1 step-recorded:1 \
         renamed:1+renamed:2 publishing:1+launched:1 files-finished:1+step-done:1",
    );
    let rows = "id,amount\n1,1.10\n3,3.30\n4,4.40\n6,6.60\n8,8.80\n9,9.90\n10,1000\n11,0.01\nEND 1034.11\n";
    assert_eq!(clean.read("out/all.csv"), rows);
}

#[test]
fn files_with_a_checkpoint_half_way() {
    // The throttle makes the step outlast the interval between checkpoints.
    let prepare = || {
        let sandbox = load_job("write: [{csv: {path: out/all.csv}}, {jsonl: {path: out/all.jsonl.gz}}]");
        edit(&sandbox, "job.yaml", "999999", "16");
        sandbox
    };
    survives(prepare, "files-synced:2 checkpoint-saved:2+files-written:1");
}

/// A layout with numbers and totals, a JSON array, and two splits that roll over.
const BUILT_FILES: &str = r#"{text: {path: out/all.txt, header: "${{ sum(amount) }}", item: "${{ item_number() }} ${{ group_number() }}", groups: [{by: id, footer: "${{ id }}"}]}}, {json: {path: out/all.json}}, {csv: {path: "out/${{ file.key }}-${{ file.number }}.csv.gz", split: {by: id % 2, max_items: 2}, footer: "${{ file.count }}"}}, {xml: {path: "out/${{ file.number }}/a.xml", split: {max_items: 3}, header: "<a n='${{ count(*) }}'>", item: "${{ item_number() }}", footer: </a>}}"#;

#[test]
fn laid_out_and_split_files() {
    let prepare = || {
        let sandbox = load_job(&format!("write: [{BUILT_FILES}]"));
        edit(&sandbox, "job.yaml", "999999", "16");
        sandbox
    };
    let clean = survives(
        prepare,
        "files-written:2 files-synced:2 checkpoint-saved:2+files-written:1 files-finished:1+files-finished:1 \
         publishing:1 renamed:4+renamed:7 row-forgotten:1",
    );
    assert_eq!(gunzip(&clean.path("out/0-2.csv.gz")), "id,amount\n8,8.80\n10,1000\n2\n");
    assert_eq!(clean.read("out/3/a.xml"), "<a n='2'>\n1\n2\n</a>\n");
}

#[test]
fn laid_out_and_split_files_and_a_database() {
    let write = format!("write: [{BUILT_FILES}, {{sql: {{db: target.db, table: t}}}}]");
    let points = "files-written:1 rows-uncommitted:2 rows-uncommitted:3+chunk-committed:1 chunk-committed:4 renamed:5";
    let clean = survives(|| load_job(&write), points);
    assert_eq!(gunzip(&clean.path("out/0-2.csv.gz")), "id,amount\n8,8.80\n1\n");
    let atomic = || load_job(&format!("atomic: true\n      {write}"));
    survives(atomic, "verified:1 chunk-committed:1 files-finished:1");
}

#[test]
fn files_and_a_database() {
    let clean = survives(
        || load_job("write: [{csv: {path: out/all.csv}}, {sql: {db: target.db, table: t}}]"),
        "files-written:1 files-written:3 rows-uncommitted:1 rows-uncommitted:2 rows-uncommitted:3 chunk-committed:1 \
         chunk-committed:3 chunk-committed:4 files-synced:1 checkpoint-saved:1 files-finished:1 publishing:1 renamed:1 \
         renamed:2 row-forgotten:1 step-done:1 step-recorded:1 chunk-committed:1+chunk-committed:1+rows-uncommitted:1 \
         chunk-committed:3+launched:1 chunk-committed:4+publishing:1",
    );
    assert_eq!(clean.sqlite("target.db", "SELECT group_concat(id) FROM t"), "1,3,4,6,8,9,11");
}

#[test]
fn chunks_that_commit_as_a_group() {
    let prepare = || {
        let sandbox = load_job("write: [{csv: {path: out/all.csv}}, {sql: {db: target.db, table: t}}]");
        edit(&sandbox, "job.yaml", "{throttle: 999999}, ", "");
        sandbox
    };
    survives(prepare, "files-written:1 rows-uncommitted:1 chunk-committed:1");
}

#[test]
fn a_database_alone() {
    let prepare = || {
        let sandbox = load_job("write: [{sql: {db: target.db, table: t}}]");
        edit(&sandbox, "job.yaml", ", rejects: out/rejects.csv", "");
        sandbox
    };
    survives(
        prepare,
        "row-claimed:1 rows-uncommitted:1 chunk-committed:1 files-finished:1 row-forgotten:1 step-done:1 step-recorded:1",
    );
}

#[test]
fn gzip_and_xlsx() {
    survives(
        || {
            load_job(
                "write: [{csv: {path: out/a.csv.gz}}, {xlsx: {path: out/a.xlsx}}, {sql: {db: target.db, table: t}}]",
            )
        },
        "files-written:2 chunk-committed:2 files-finished:1 publishing:1 renamed:1 renamed:2 step-done:1",
    );
}

#[test]
fn a_step_that_reads_the_table_it_writes() {
    let prepare = || {
        let sandbox = chunk_job(&[
            "size: 2",
            "read: {sql: {db: target.db, query: SELECT * FROM t, key: id}}",
            "process: [{throttle: 999999}, {set: {id: id + 100}}]",
            "write: [{sql: {db: target.db, table: t}}, {csv: {path: all.csv}}]",
        ]);
        sandbox.sqlite("target.db", &format!("{TABLE}; INSERT INTO t VALUES (1, 1), (2, 2), (3, 3), (4, 4), (5, 5)"));
        sandbox
    };
    let clean = survives(prepare, "rows-uncommitted:2 chunk-committed:1 chunk-committed:1+chunk-committed:1");
    assert_eq!(clean.sqlite("target.db", "SELECT count(*) FROM t"), "10");
}

fn script_job(element: &str) -> Sandbox {
    let sandbox = steps_job(&[element, "{id: after, set: {seen: steps.add.context.n}}"]);
    sandbox.sqlite("target.db", TABLE);
    sandbox
}

#[test]
fn a_sql_step() {
    let step = r#"{id: add, promote: [n], sql: {db: target.db, script: "INSERT INTO t VALUES (1, 1); SELECT count(*) AS n FROM t"}}"#;
    survives(
        || script_job(step),
        "script-uncommitted:1 script-committed:1 step-done:1 step-recorded:1 script-committed:1+step-done:1",
    );
}

#[test]
fn a_repeated_sql_step() {
    let step = r#"{id: add, repeat: {while: steps.add.context.n < 3}, sql: {db: target.db, script: "INSERT INTO t VALUES (1, 1); SELECT count(*) AS n FROM t"}}"#;
    let clean = survives(
        || script_job(step),
        "script-uncommitted:2 script-committed:1 script-committed:2 script-committed:3 call-saved:1 call-saved:3 \
         step-done:1 script-committed:2+call-saved:1",
    );
    assert_eq!(clean.sqlite("target.db", "SELECT count(*) FROM t"), "3");
}

#[test]
fn a_repeated_command() {
    let step = r#"{id: add, repeat: {while: "steps.add.context.n != '3'"}, run: "echo x >> calls; echo n=$(wc -l < calls) > $BATCH_OUTPUT"}"#;
    survives(|| script_job(step), "call-saved:1 call-saved:3");
}

#[test]
fn moving_files() {
    each(
        [("in/*.csv", "move-linked:1 move-linked:2 step-done:1"), ("in/a.csv", "move-linked:1 step-done:1")],
        |case| {
            let prepare = || {
                let sandbox = steps_job(&[&"{id: archive, move: {from: FROM, to: done}}".replace("FROM", case.0)]);
                ["in/a.csv", "in/b.csv"].iter().for_each(|file| sandbox.write(file, file));
                sandbox
            };
            survives(prepare, case.1);
        },
    );
}

#[test]
fn partitions() {
    let prepare = || {
        let sandbox = load_job(
            r#"write: [{csv: {path: "out/${{ partition.stem }}-all.csv"}}, {sql: {db: target.db, table: t}}]"#,
        );
        edit(&sandbox, "job.yaml", "in.csv", r#""${{ partition.path }}""#);
        edit(&sandbox, "job.yaml", "out/rejects.csv", r#""out/${{ partition.stem }}-rejects.csv""#);
        edit(&sandbox, "job.yaml", "    chunk:", "    partition: {files: in/*.csv, threads: 2}\n    chunk:");
        ["in/a.csv", "in/b.csv", "in/c.csv"].iter().for_each(|file| sandbox.write(file, INPUT));
        sandbox
    };
    survives(
        prepare,
        "plan-stored:1 rows-uncommitted:4 chunk-committed:9 renamed:3 step-done:3 step-done:4 step-recorded:1 \
         step-recorded:4 chunk-committed:5+plan-stored:1",
    );
}

#[test]
fn a_child_job() {
    let prepare = || {
        let sandbox = load_job("write: [{csv: {path: out/all.csv}}, {sql: {db: target.db, table: t}}]");
        sandbox.write("child.yaml", sandbox.read("job.yaml").replace("name: job", "name: child"));
        sandbox.job(&steps(&["{id: call, job: {file: child.yaml}}"]));
        sandbox
    };
    survives(
        prepare,
        "launched:2 chunk-committed:2 step-recorded:1 child-ended:1 step-done:2 chunk-committed:1+launched:2",
    );
}

#[test]
fn a_flow_step() {
    let prepare = || {
        let insert = r#"{id: add, sql: {db: target.db, script: "INSERT INTO t VALUES (1, 1); SELECT 1 AS n"}}"#;
        script_job(&"{id: both, flow_step: [INSERT, {id: note, set: {k: 1}}]}".replace("INSERT", insert))
    };
    survives(prepare, "script-committed:1 step-recorded:1 step-done:3 step-recorded:3");
}

#[test]
fn a_full_disk_fails_the_step_and_a_restart_completes_it() {
    each(["", ", {sql: {db: target.db, table: t, create: true}, when: n % 1000 = 0}"], |also| {
        let prepare = || {
            chunk_job(&[
                "read: {range: {from: 1, to: 3000}}",
                r#"process: [{set: {wide: "lpad('x', 1000, '.')"}}]"#,
                &"write: [{csv: {path: all.csv}}ALSO]".replace("ALSO", also),
            ])
        };
        let (clean, sandbox) = (prepare(), prepare());
        clean.run(&[], 0);
        sandbox.write("all.csv", "older");
        let failed = run_with_file_limit(&sandbox, 2048);
        assert_eq!(failed.code, Some(1), "{}", failed.stderr);
        assert_mentions(sandbox.latest().unwrap().message(), &["all.csv", "too large"]);
        assert_eq!(sandbox.read("all.csv"), "older");
        sandbox.restart(&[], 0);
        assert!(results(&sandbox) == results(&clean));
    });
}

#[test]
fn a_read_only_folder_fails_the_step_and_a_restart_completes_it() {
    let sandbox = Sandbox::with_job(&chunk(&["read: {range: {from: 1, to: 2}}", "write: [{csv: {path: out/n.csv}}]"]));
    let set_mode = |name, mode| fs::set_permissions(sandbox.path(name), fs::Permissions::from_mode(mode)).unwrap();
    sandbox.write("out/n.csv", "older");
    set_mode("", 0o777);
    set_mode("out", 0o555);
    // Root may write anywhere, so it runs the job as nobody, who may not be able to reach the build folder.
    fs::hard_link(BINARY, sandbox.path("binary"))
        .or_else(|_| fs::copy(BINARY, sandbox.path("binary")).map(drop))
        .unwrap();
    let unprivileged = |arguments: &[&str]| {
        let mut command = Command::new("sh");
        command.args(["-c", "exec ./binary \"$@\" --db state/repository.db", "sh"]).args(arguments);
        if rustix::process::geteuid().is_root() {
            command.uid(65534).gid(65534);
        }
        command.current_dir(sandbox.path(""));
        Sandbox::finish(command)
    };
    let failed = unprivileged(&["run", "job.yaml"]);
    assert_eq!(failed.code, Some(1), "{}", failed.stderr);
    assert_mentions(&failed.stderr, &["n.csv", "Permission denied"]);
    assert_eq!(sandbox.read("out/n.csv"), "older");
    set_mode("out", 0o777);
    assert_eq!(unprivileged(&["restart", "job"]).code, Some(0));
    assert_eq!((sandbox.read("out/n.csv"), files_under(&sandbox.path("out")).len()), ("n\n1\n2\n".into(), 1));
}
