//! SQLite as a source, as a target and in `sql` steps.

use serde_json::json;

use crate::{
    cases::{chunk_job, csv_records, each, edit, sorted_trail, steps_job},
    sandbox::{Sandbox, assert_mentions},
};

#[track_caller]
pub fn run_until_killed(sandbox: &Sandbox, crash_point: &str) {
    let mut doomed = sandbox.command(&["run", "job.yaml"]);
    doomed.env("BATCH_TUI_CRASH_AT", crash_point);
    assert_eq!(Sandbox::finish(doomed).code, None, "{crash_point}");
}

fn load_job(writer: &str, schema: &str, input: &str) -> Sandbox {
    let sandbox = chunk_job(&[
        "size: 3",
        "read: {csv: {path: in.csv, types: {id: int, v: decimal}}}",
        &format!("write: [{{csv: {{path: out.csv}}}}, {{sql: {{db: shop.db, {writer}}}}}]"),
        "skip: {limit: 9, rejects: rejects.csv}",
        "sums: {total: v}",
    ]);
    sandbox.sqlite("shop.db", schema);
    sandbox.write("in.csv", input);
    sandbox
}

#[test]
fn tables_upserts_and_statements() {
    let keyed = "CREATE TABLE t (id INTEGER PRIMARY KEY, v NUMERIC, note TEXT DEFAULT 'new')";
    let cases = [
        ("table: t, create: true", "", "1|1.5\n2|NULL\n1|3"),
        ("table: t, create: true, upsert: [id]", "", "1|3\n2|NULL"),
        ("table: t, upsert: [id], checkpoint: false", keyed, "1|3|new\n2|NULL|new"),
        ("table: t", "CREATE TABLE t (V, ID)", "1.5|1\nNULL|2\n3|1"),
        ("statement: \"INSERT INTO t VALUES (:id + :id, ':v')\"", "CREATE TABLE t (a, b)", "2|:v\n4|:v\n2|:v"),
    ];
    each(cases, |(writer, schema, rows)| {
        let sandbox = load_job(writer, schema, "id,v\n1,1.5\n2,\n1,3\n");
        sandbox.run(&[], 0).assert_counts("load", "metrics", &[("write", 3), ("commit", 2), ("rollback", 0)]);
        assert_eq!(sandbox.sqlite("shop.db", "SELECT * FROM t"), rows);
        let has_checkpoints = sandbox.sqlite("shop.db", "SELECT 1 FROM sqlite_master WHERE name LIKE 'batch_tui%'");
        assert_eq!(has_checkpoints.is_empty(), writer.contains("checkpoint"));
    });
}

#[test]
fn names_are_quoted_and_values_bound() {
    let sandbox = load_job("table: order, create: true", "", "id,v,\"a \"\"b\"\"\",select\n1,2,007,'); --\n");
    sandbox.run(&[], 0);
    assert_eq!(sandbox.sqlite("shop.db", r#"SELECT "a ""b""", "select" FROM "order""#), "007|'); --");
    assert_eq!(sandbox.sqlite("shop.db", "SELECT type FROM pragma_table_info('order') WHERE name = 'v'"), "NUMERIC");
}

#[test]
fn a_refused_row_is_found_and_left_out_of_every_writer() {
    let schemas = [
        "CREATE TABLE t (id, v CHECK (v < 10))",
        "CREATE TABLE ok (v PRIMARY KEY); INSERT INTO ok VALUES (1), (2), (4); CREATE TABLE t (id, v NUMERIC REFERENCES ok)",
        "CREATE TABLE t (id, v NUMERIC); CREATE TRIGGER no AFTER INSERT ON t WHEN new.v > 9 BEGIN SELECT RAISE(FAIL, 'no'); END",
        "CREATE TABLE t (id, v NUMERIC); CREATE TRIGGER no AFTER INSERT ON t WHEN new.v > 9 BEGIN SELECT RAISE(ROLLBACK, 'no'); END",
    ];
    each(schemas, |schema| {
        let sandbox = load_job("table: t", schema, "id,v\n1,1\n2,50\n3,60\n4,2\n5,4\n");
        let run = sandbox.run(&[], 0);
        run.assert_counts("load", "metrics", &[("write", 3), ("write_skip", 2), ("commit", 2), ("rollback", 1)]);
        assert_eq!(run.step("load")["context"]["total"], 7);
        assert_eq!(sandbox.sqlite("shop.db", "SELECT group_concat(id) FROM t"), "1,4,5");
        assert_eq!(sandbox.read("out.csv"), "id,v\n1,1\n4,2\n5,4\n");
        let rejects = csv_records(&sandbox.read("rejects.csv"));
        assert_eq!(rejects.iter().map(|reject| reject[1..3].join(" ")).collect::<Vec<_>>(), ["3 write", "4 write"]);
    });
}

#[test]
fn a_row_that_a_second_table_refuses_is_not_in_the_first() {
    let tables = "table: t}}, {sql: {db: ./shop.db, table: u";
    let sandbox = load_job(tables, "CREATE TABLE t (id, v); CREATE TABLE u (id UNIQUE, v)", "id,v\n1,1\n1,2\n2,3\n");
    sandbox.run(&[], 0).assert_counts("load", "metrics", &[("write", 2), ("write_skip", 1)]);
    assert_eq!(sandbox.sqlite("shop.db", "SELECT * FROM t UNION ALL SELECT * FROM u"), "1|1\n2|3\n1|1\n2|3");
}

#[test]
fn a_decimal_that_sqlite_would_round_is_invalid() {
    let sandbox = load_job("table: t, create: true", "", "id,v\n1,1234567890123.45\n2,12345678901234.567\n");
    sandbox.run(&[], 0).assert_counts("load", "metrics", &[("write", 1), ("write_skip", 1)]);
}

#[test]
fn what_is_not_one_rows_fault_fails_the_step() {
    let deferred = "CREATE TABLE p (id PRIMARY KEY); CREATE TABLE t (id REFERENCES p DEFERRABLE INITIALLY DEFERRED, v)";
    let cases = [
        ("table: absent", "", "absent"),
        ("table: t", "CREATE TABLE t (id)", "v"),
        ("table: t", deferred, "FOREIGN KEY"),
        ("table: t, upsert: [id]", "CREATE TABLE t (id, v)", "no unique key on"),
        ("statement: 'INSERT INTO t VALUES (:idd)'", "CREATE TABLE t (id)", "idd"),
    ];
    each(cases, |(writer, schema, word)| {
        let run = load_job(writer, schema, "id,v\n1,1\n").run(&[], 1);
        assert_mentions(run.message(), &[word]);
        run.assert_counts("load", "metrics", &[("write", 0), ("skip", 0)]);
    });
}

#[test]
fn a_step_writes_to_one_database() {
    let sandbox = load_job("table: t, create: true}}, {sql: {db: other.db, table: t, create: true", "", "id,v\n1,1\n");
    let refused = Sandbox::finish(sandbox.command(&["run", "job.yaml"]));
    assert!(matches!(refused.code, Some(1 | 2)) && refused.stderr.contains("one database"), "{}", refused.stderr);
}

fn export_job(reader: &str, rows: &str) -> Sandbox {
    let read = format!("read: {{sql: {{db: shop.db, {reader}}}}}");
    let sandbox = chunk_job(&["size: 2", &read, "process: []", "write: [{csv: {path: out.csv, header: false}}]"]);
    sandbox.sqlite("shop.db", &format!("CREATE TABLE t (a, b COLLATE NOCASE); INSERT INTO t VALUES {rows}"));
    sandbox
}

#[test]
fn the_reader_streams_in_key_order() {
    let rows = "(2, 'x'), (10, 'B'), (1, 'c'), (2, 'a'), (3, '4.3.2026')";
    let cases = [
        ("query: SELECT * FROM t;, key: [a, b]", "1,c 2,a 2,x 3,4.3.2026 10,B"),
        ("query: SELECT b FROM t -- all, key: b", "4.3.2026 a B c x"),
        ("query: 'SELECT a FROM t WHERE a > :least ORDER BY a DESC', bind: {least: 1 + 1}, key: a", "3 10"),
        ("query: SELECT * FROM t WHERE a = 3, key: a, types: {a: decimal(2), b: date}", "3.00,2026-03-04"),
        ("query: SELECT * FROM t WHERE 0, key: a", ""),
    ];
    each(cases, |(reader, expected)| {
        let sandbox = export_job(reader, rows);
        sandbox.run(&[], 0);
        assert_eq!(sandbox.read("out.csv").trim_end().replace('\n', " "), expected);
    });
}

#[test]
fn a_repeated_or_null_key_fails_wherever_it_falls() {
    let many = |count: u32| (1..=count).map(|n| format!("({n}, 0), ")).collect::<String>() + &format!("({count}, 1)");
    let cases =
        [("a", many(1)), ("a", many(2)), ("a", many(1000)), ("a", many(1024)), ("a", "(1, 0), (NULL, 0)".into())];
    let cases =
        [&cases[..], &[("[a, b]", "(1, 0), (2, 0), (2, NULL), (3, 0)".into()), ("a", "(NULL, 0)".into())]].concat();
    each(0..cases.len(), |case| {
        let (key, rows) = &cases[case];
        let sandbox = export_job(&format!("query: SELECT * FROM t, key: {key}"), rows);
        assert_mentions(sandbox.run(&[], 1).message(), &["key"]);
    });
}

#[test]
fn the_reader_resumes_after_its_last_key() {
    let sandbox = export_job("query: SELECT * FROM t, key: a", "(0.1, 1), (0.30000000000000004, 1), (3, 0), (4, 1)");
    edit(&sandbox, "job.yaml", "process: []", "process: [{validate: {not ready: b = 1}}]");
    sandbox.run(&[], 1);
    sandbox.sqlite("shop.db", "UPDATE t SET b = 1; DELETE FROM t WHERE a = 0.1");
    sandbox.restart(&[], 0).assert_counts("load", "metrics", &[("read", 2)]);
    assert_eq!(sandbox.read("out.csv"), "0.1,1\n0.30000000000000004,1\n3,1\n4,1\n");
}

#[test]
fn reading_a_missing_database_does_not_create_it() {
    let sandbox = export_job("query: SELECT * FROM t, key: a", "(1, 1)");
    edit(&sandbox, "job.yaml", "shop.db", "shpo.db");
    assert_mentions(sandbox.run(&[], 1).message(), &["shpo.db"]);
    assert!(!sandbox.exists("shpo.db"));
}

#[test]
fn a_script_is_one_transaction_and_its_last_row_goes_to_the_context() {
    let sandbox = Sandbox::with_job(
        r#"
        steps:
          - id: script
            sql:
              db: shop.db
              bind: {note: "'a;b'"}
              script: |
                CREATE TABLE t (v NUMERIC, note); -- a comment; with :colons
                CREATE TRIGGER keep BEFORE DELETE ON t BEGIN SELECT RAISE(ABORT, 'no;'); END;
                INSERT INTO t VALUES (0.1, :note), (0.2, ';');
                SELECT decimal_sum(v) AS total, max(note) AS note FROM t;
                INSERT INTO absent VALUES (1);
          - id: check
            assert: steps.script.context.total = 0.3
        "#,
    );
    assert_mentions(sandbox.run(&[], 1).message(), &["absent"]);
    assert_eq!(sandbox.sqlite("shop.db", "SELECT name FROM sqlite_master WHERE name = 't'"), "");
    edit(&sandbox, "job.yaml", "INSERT INTO absent VALUES (1);", "");
    assert_eq!(
        sandbox.restart(&[], 0).step("script")["context"],
        json!({"total": 0.3, "note": "a;b", "changed_rows": 2})
    );
}

#[test]
fn a_repeated_script_deletes_in_batches() {
    let sandbox = steps_job(&[
        r#"{id: trim, repeat: {while: steps.trim.context.changed_rows > 0}, sql: {db: shop.db, script: "DELETE FROM t WHERE a IN (SELECT a FROM t LIMIT 2)"}}"#,
    ]);
    sandbox.sqlite("shop.db", "CREATE TABLE t (a); INSERT INTO t VALUES (1), (2), (3)");
    sandbox.run(&[], 0).assert_counts("trim", "metrics", &[("commit", 3)]);
}

#[test]
fn a_timeout_ends_an_endless_query() {
    let script = "WITH RECURSIVE r(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM r) SELECT max(n) AS n FROM r";
    let bodies = [
        format!("sql: {{db: shop.db, script: {script:?}}}"),
        format!("chunk: {{read: {{sql: {{db: shop.db, query: {script:?}, key: n}}}}, write: [{{discard: {{}}}}]}}"),
    ];
    each(bodies, |body| {
        let sandbox = steps_job(&[&format!("{{id: endless, timeout: 100ms, {body}}}")]);
        sandbox.sqlite("shop.db", "CREATE TABLE t (a)");
        assert_eq!(sandbox.spawn(&["run", "job.yaml"]).exit_code(), Some(1));
        assert_mentions(sandbox.latest().unwrap().message(), &["timed out after"]);
    });
}

#[test]
fn a_query_plans_partitions_that_share_one_file() {
    let sandbox = Sandbox::with_job(
        "
        steps:
          - id: fill
            partition:
              threads: 4
              query: {db: shop.db, query: SELECT * FROM plan WHERE top > :least, bind: {least: 0}}
            chunk:
              size: 5
              read:
                range:
                  from: 1
                  to: ${{ partition.top }}
              write: [{sql: {db: shop.db, table: t, create: true}}]
        ",
    );
    let plan =
        "CREATE TABLE plan (name, top); INSERT INTO plan VALUES ('a', 50), ('b', 60), (7, 70), ('d', 20), ('e', 0)";
    sandbox.sqlite("shop.db", plan);
    assert_eq!(sorted_trail(&sandbox.run(&[], 0)), "fill fill:7 fill:a fill:b fill:d");
    assert_eq!(sandbox.sqlite("shop.db", "SELECT count(*) FROM t"), "200");
    edit(&sandbox, "job.yaml", "SELECT *", "SELECT top");
    assert_mentions(sandbox.run(&[], 1).message(), &["name"]);
}

#[test]
fn a_busy_database_is_transient() {
    let sandbox = load_job("table: t", "CREATE TABLE t (id, v)", "id,v\n1,1\n");
    let other = rusqlite::Connection::open(sandbox.path("shop.db")).unwrap();
    other.execute_batch("BEGIN EXCLUSIVE").unwrap();
    edit(&sandbox, "job.yaml", "    chunk:", "    retry: {limit: 9, backoff: 1ms}\n    chunk:");
    let mut running = sandbox.spawn(&["run", "job.yaml"]);
    let logs = || Sandbox::finish(sandbox.command(&["logs", "job"])).stdout;
    crate::sandbox::until("a retry", || {
        std::thread::sleep(std::time::Duration::from_millis(200));
        logs().contains("locked").then_some(())
    });
    drop(other);
    assert_eq!(running.exit_code(), Some(0));
    sandbox.latest().unwrap().assert_counts("load", "metrics", &[("write", 1), ("skip", 0), ("retry", 1)]);
}

#[test]
fn a_script_counts_its_retries_however_it_ends() {
    let sandbox = steps_job(&["{id: a, retry: {limit: 2, backoff: 1ms}, sql: {db: t.db, script: DELETE FROM t}}"]);
    sandbox.run(&[], 1).assert_counts("a", "metrics", &[("retry", 2)]);

    // Without a transaction, the failed tries leave their rows.
    let script = "INSERT INTO t VALUES (1); SELECT json(iif(count(*) < 2, 'bad', '1')) FROM t";
    edit(&sandbox, "job.yaml", "DELETE FROM t", &format!("{script:?}, transaction: false"));
    sandbox.sqlite("t.db", "CREATE TABLE t (n)");
    sandbox.run(&[], 0).assert_counts("a", "metrics", &[("retry", 1)]);
}

#[test]
fn a_query_without_columns_is_refused_as_such() {
    let sandbox = chunk_job(&["read: {sql: {db: t.db, query: DELETE FROM t, key: n}}", "write: [{discard: {}}]"]);
    sandbox.sqlite("t.db", "CREATE TABLE t (n); INSERT INTO t VALUES (1)");
    assert_mentions(sandbox.run(&[], 1).message(), &["gives no columns", "SELECT"]);
    assert_eq!(sandbox.sqlite("t.db", "SELECT n FROM t"), "1");
}

#[test]
fn a_restart_does_not_create_again_a_table_that_it_had_half_filled() {
    let sandbox = chunk_job(&[
        "size: 2",
        "read: {csv: {path: in.csv, types: {id: int}}}",
        "write: [{sql: {db: shop.db, table: t, create: true}}]",
    ]);
    sandbox.write("in.csv", "id\n1\n2\nx\n");
    sandbox.run(&[], 1);
    sandbox.write("in.csv", "id\n1\n2\n3\n");
    sandbox.sqlite("shop.db", "DROP TABLE t");
    assert_mentions(&sandbox.cli(&["restart", "job"], 1).stderr, &["`t` is gone", "restart 2 --from load"]);
    sandbox.restart(&["--from", "load", "--force"], 0);
    assert_eq!(sandbox.sqlite("shop.db", "SELECT id FROM t"), "1\n2\n3");
}

#[test]
fn an_output_file_never_replaces_the_steps_database() {
    let cases = [
        ("{range: {from: 1, to: 3}}", "[{sql: {db: shop.db, table: t}}, {csv: {path: ./shop.db}}]"),
        ("{sql: {db: shop.db, query: SELECT * FROM t, key: n}}", "[{csv: {path: shop.db}}]"),
    ];
    each(cases, |(reader, writers)| {
        let sandbox = chunk_job(&[&format!("read: {reader}"), &format!("write: {writers}")]);
        sandbox.sqlite("shop.db", "CREATE TABLE t AS SELECT 7 AS n");
        assert_mentions(sandbox.run(&[], 1).message(), &["also this step's database"]);
        assert_eq!(sandbox.sqlite("shop.db", "SELECT n FROM t"), "7");
    });
}

fn script_job(options: &str, script: &str) -> Sandbox {
    steps_job(&[&format!("{{id: script, sql: {{db: shop.db, {options} script: {script:?}}}}}")])
}

#[test]
fn a_foreign_key_pragma_takes_effect_or_is_refused() {
    let cases = [
        ("", "DELETE FROM p", 0, "0"),
        (
            "",
            "-- rebuild\npragma user_version = 2; PRAGMA main.foreign_keys('off'); DROP TABLE p; PRAGMA foreign_keys = ON",
            0,
            "1",
        ),
        ("", "PRAGMA foreign_keys = ON; DELETE FROM p", 0, "0"),
        ("", "SELECT 1; PRAGMA foreign_keys = 0; DROP TABLE p", 1, "1"),
        ("", "PRAGMA foreign_keys = 0; SELECT 1; PRAGMA foreign_keys = 1; DELETE FROM p", 1, "1"),
        ("transaction: false,", "SELECT 1; PRAGMA foreign_keys = 0; DROP TABLE p", 0, "1"),
    ];
    each(cases, |(options, script, code, children)| {
        let sandbox = script_job(options, script);
        sandbox.sqlite(
            "shop.db",
            "CREATE TABLE p (id PRIMARY KEY); CREATE TABLE c (p REFERENCES p ON DELETE CASCADE);
             INSERT INTO p VALUES (1); INSERT INTO c VALUES (1)",
        );
        assert_eq!(sandbox.run(&[], code).message().contains("foreign_keys"), code == 1);
        assert_eq!(sandbox.sqlite("shop.db", "SELECT count(*) FROM c"), children);
    });
}

#[test]
fn paths_in_a_script_start_at_the_jobs_folder() {
    let fill = "CREATE TABLE o.t AS SELECT 1 AS n";
    let cases = [
        ("", format!("ATTACH 'ö ?%41.db' AS o; {fill}")),
        ("bind: {name: \"'ö ?%41'\"},", format!("ATTACH DATABASE :name || '.db' AS o; {fill}")),
        ("", format!("ATTACH 'file:ö %3F%2541.db?mode=rwc' AS o; {fill}")),
        ("transaction: false,", format!("ATTACH ':memory:' AS o; {fill}; VACUUM o INTO 'ö ?%41.db'")),
    ];
    each(cases, |(options, script)| {
        let sandbox = script_job(options, &script);
        sandbox.write("a #b/job.yaml", sandbox.read("job.yaml"));
        sandbox.cli(&["run", "a #b/job.yaml"], 0);
        assert_eq!(sandbox.sqlite("a #b/ö ?%41.db", "SELECT n FROM t"), "1");
    });
}

#[test]
fn without_a_transaction_each_statement_commits() {
    let sandbox = script_job("transaction: false,", "CREATE TABLE t AS SELECT 1 AS n; VACUUM; SELECT * FROM absent");
    assert_mentions(sandbox.run(&[], 1).message(), &["statement 3"]);
    assert_eq!(sandbox.sqlite("shop.db", "SELECT name FROM sqlite_master"), "t");
}

#[test]
fn a_killed_script_runs_once_and_leaves_no_checkpoint_row() {
    let points = ["script-uncommitted:1", "script-committed:1", "script-finished:1", "step-done:1", "step-recorded:1"];
    each(points, |point| {
        let sandbox = script_job("", "INSERT INTO t VALUES (1) RETURNING 7 AS seven");
        sandbox.sqlite("shop.db", "CREATE TABLE t (n)");
        run_until_killed(&sandbox, point);
        // A step that has completed is never looked at again.
        let rows = || sandbox.sqlite("shop.db", "SELECT count(*), (SELECT count(*) FROM batch_tui_checkpoint) FROM t");
        if point.starts_with("step-recorded") {
            return assert_eq!(rows(), "1|0");
        }
        assert_eq!(sandbox.restart(&[], 0).step("script")["context"], json!({"seven": 7, "changed_rows": 1}));
        assert_eq!(rows(), "1|0");
    });
}

#[test]
fn a_database_that_is_deleted_or_replaced_under_a_step_fails_it() {
    let cases = [
        ("delete", "rm shop.db*"),
        ("wal", "rm shop.db*"),
        ("wal", "rm shop.db-wal"),
        ("wal", "cp shop.db x && mv x shop.db"),
    ];
    each(cases, |(journal, mishap)| {
        let relay =
            format!("n=0; while read -r item; do n=$((n + 1)); [ $n != 5 ] || {{ {mishap}; }}; echo \"$item\"; done");
        let sandbox = chunk_job(&[
            "size: 2",
            "read: {range: {from: 1, to: 9}}",
            &format!("process: [{{run: [sh, -c, {relay:?}]}}]"),
            "write: [{sql: {db: shop.db, table: t, create: true}}]",
        ]);
        sandbox.sqlite("shop.db", &format!("PRAGMA journal_mode = {journal}"));
        assert_mentions(sandbox.run(&[], 1).message(), &["shop.db was deleted or replaced"]);
    });
}
