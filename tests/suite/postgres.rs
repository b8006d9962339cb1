//! A real PostgreSQL server: `cargo test --test suite postgres:: -- --ignored`.

use crate::{
    postgres_server::Server,
    sandbox::{Sandbox, assert_mentions},
};

fn sandbox(server: &Server, job: &str) -> Sandbox {
    Sandbox::with_job(&job.replace("URL", &format!("\"{}\"", server.url())))
}

#[test]
#[ignore = "needs PostgreSQL"]
fn every_type_goes_in_and_comes_back() {
    let server = Server::start();
    server.sql(
        "CREATE TABLE t (id bigint PRIMARY KEY, amount numeric, at timestamptz, clock timestamp, tag uuid,
                         doc jsonb, ratio float8, span interval, \"Odd \"\"Name\" text)",
    );
    let sandbox = sandbox(
        &server,
        r#"
        timezone: Europe/Berlin
        steps:
          - id: load
            chunk:
              read: {csv: {path: in.csv, types: {id: int, at: timestamp, clock: timestamp}}}
              write: [{sql: {db: URL, table: public.t}}]
          - id: export
            chunk:
              read: {sql: {db: URL, query: "select * from t where id > :low;", bind: {low: 0}, key: id}}
              write: [{jsonl: {path: out.jsonl}}]
          - id: ask
            sql:
              db: URL
              script: select sum(amount) as total, max(at) as latest, max(span) as span, :text || '!' as text, count(*) as n from t where id < :big
              bind: {text: "'it''s'", big: 9999999999}
          - {id: typed, assert: "steps.ask.context.latest > DATE '2026-01-01' AND steps.ask.context.n = 2"}
        "#,
    );
    sandbox.write(
        "in.csv",
        "id,amount,at,clock,tag,doc,ratio,span,\"odd \"\"name\"\n\
         1,12345678901234567890.10,2026-07-01 12:00:00.5,2026-07-01 12:00,a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11,\"{\"\"a\"\": [1.10]}\",0.1,1 day,\"\\N\t\\.\n\"\n\
         2,,,,,,,,\n",
    );
    let execution = sandbox.run(&[], 0);
    assert_eq!(server.sql("SELECT at, clock FROM t WHERE id = 1"), "2026-07-01 10:00:00.5+00|2026-07-01 12:00:00");
    let first = r#"{"id":1,"amount":12345678901234567890.10,"at":"2026-07-01T10:00:00.500Z","clock":"2026-07-01T10:00:00Z","tag":"a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11","doc":{"a":[1.10]},"ratio":0.1,"span":"1 day","Odd \"Name":"\\N\t\\.\n"}"#;
    let second = r#"{"id":2,"amount":null,"at":null,"clock":null,"tag":null,"doc":null,"ratio":null,"span":null,"Odd \"Name":""}"#;
    assert_eq!(sandbox.read("out.jsonl"), format!("{first}\n{second}\n"));
    assert_eq!(
        (&execution.step("ask")["context"]["text"], &execution.step("ask")["context"]["span"]),
        (&"it's!".into(), &"1 day".into())
    );
    assert_mentions(&sandbox.cli(&["show", "job", "--json"], 0).stdout, &["12345678901234567890.10"]);
    assert_eq!(server.sql("SELECT count(*) FROM batch_tui_checkpoint"), "0");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn only_refused_rows_are_skipped_by_each_way_of_writing() {
    let server = Server::start();
    server.sql("CREATE TABLE t (k int PRIMARY KEY, v int CHECK (v <> 1700)); CREATE VIEW through AS SELECT * FROM t");
    for (writer, keys, expected) in [
        ("table: t", "n", "2498|3123650"),
        ("table: through", "n", "2498|3123650"),
        ("statement: \"insert into t values (:k, :v::int)\"", "n", "2498|3123650"),
        ("table: t, upsert: [k]", "n % 100", "100|245050"),
    ] {
        server.sql("TRUNCATE t");
        let job = format!(
            "steps:\n- id: load\n  chunk:\n    read: {{range: {{from: 1, to: 2500}}}}\n    process:\n    - set:\n        k: {keys}\n        \
             v: CASE WHEN n = 900 THEN 'x' ELSE CAST(n AS text) END\n    - drop: [n]\n    \
             write: [{{sql: {{db: URL, {writer}}}}}, {{csv: {{path: out.csv}}}}]\n    skip: {{limit: 2, rejects: bad.csv}}"
        );
        let sandbox = sandbox(&server, &job);
        sandbox.run(&[], 0).assert_counts(
            "load",
            "metrics",
            &[("write", 2498), ("write_skip", 2), ("commit", 3), ("rollback", 2)],
        );
        assert_eq!(server.sql("SELECT count(*), sum(v) FROM t"), expected, "{writer}");
        assert_eq!(sandbox.read("out.csv").lines().count(), 2499);
        assert_mentions(&sandbox.read("bad.csv"), &["range,900,write", "range,1700,write", "t_v_check"]);
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_constraint_that_fails_at_commit_fails_the_step_after_the_chunks_before_it() {
    let server = Server::start();
    server.sql("CREATE TABLE t (n int UNIQUE DEFERRABLE INITIALLY DEFERRED); INSERT INTO t VALUES (25)");
    let job = "steps: [{id: a, chunk: {size: 10, read: {range: {from: 1, to: 50}}, write: [{sql: {db: URL, table: t}}], skip: {limit: unlimited}}}]";
    let execution = sandbox(&server, job).run(&[], 1);
    execution.assert_counts("a", "metrics", &[("write", 20), ("skip", 0), ("rollback", 1)]);
    assert_eq!(server.sql("SELECT count(*) FROM t"), "21");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn plain_inserts_happen_once_whatever_the_moment_of_a_kill() {
    let server = Server::start();
    let job = "
        steps:
          - id: load
            chunk:
              size: 10
              read: {range: {from: 1, to: 95}}
              process: [{throttle: 1000000}, {validate: {odd: n % 9 != 0}}]
              write: [{sql: {db: URL, table: t, create: true}}, {csv: {path: out.csv}}]
              skip: {limit: 10}
          - {id: negate, sql: {db: URL, script: update t set n = -n}}";
    for point in [
        "files-written:4",
        "rows-uncommitted:4",
        "chunk-committed:4",
        "publishing:1",
        "step-done:1",
        "step-recorded:1",
        "script-uncommitted:1",
        "script-committed:1",
    ] {
        server.sql("DROP TABLE IF EXISTS t");
        let sandbox = sandbox(&server, job);
        let mut doomed = sandbox.command(&["run", "job.yaml"]);
        doomed.env("BATCH_TUI_CRASH_AT", point);
        assert_eq!(Sandbox::finish(doomed).code, None, "{point}");
        assert_eq!(sandbox.restart(&[], 0).step("negate")["context"]["changed_rows"], 85);
        assert_eq!(server.sql("SELECT count(*), count(DISTINCT n), max(n) FROM t"), "85|85|-1", "{point}");
        assert_eq!(sandbox.read("out.csv").lines().count(), 86);
        assert_eq!(
            sandbox.sqlite(
                "state/repository.db",
                "SELECT (SELECT count(*) FROM skip), sum(write_count) FROM step_execution"
            ),
            "10|85"
        );
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn with_retry_a_step_carries_on_through_restarts_of_the_server() {
    let server = Server::start();
    server.sql("CREATE TABLE source AS SELECT n / 7 AS a, (n % 7)::text AS b FROM generate_series(1, 12000) AS n");
    let sandbox = sandbox(
        &server,
        "
        steps:
          - id: load
            retry: {limit: 12, backoff: 20ms}
            chunk:
              size: 50
              read: {sql: {db: URL, query: select * from source, key: [a, b]}}
              process: [{throttle: 3000}]
              write: [{sql: {db: URL, table: t, create: true}}]",
    );
    let mut run = sandbox.spawn(&["run", "job.yaml"]);
    for (written, mode) in [(0, "immediate"), (4000, "fast")] {
        sandbox.await_step("load", |step| step["metrics"]["write_count"].as_u64() > Some(written));
        server.control(&["-m", mode, "restart"]);
    }
    assert_eq!(run.exit_code(), Some(0), "{:?}", sandbox.latest());
    assert_eq!(server.sql("SELECT count(*), count(DISTINCT (a, b)) FROM t"), "12000|12000");
    let execution = sandbox.latest().unwrap();
    execution.assert_counts("load", "metrics", &[("read", 12000), ("commit", 241)]);
    assert!(execution.step("load")["metrics"]["retry_count"].as_u64() > Some(0));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_key_that_is_null_or_repeated_fails_and_the_step_never_reads_its_own_rows() {
    let server = Server::start();
    server.sql("CREATE TABLE t AS SELECT n::numeric AS k FROM generate_series(1, 30) AS n");
    let job = "
        params: {bad: {type: int, default: 25}}
        steps:
          - id: a
            chunk:
              size: 10
              read: {sql: {db: URL, query: select k from t, key: k}}
              process: [{validate: {bad: k != params.bad}}, {set: {k: k + 100}}]
              write: [{sql: {db: URL, table: t}}]";
    let sandbox = sandbox(&server, job);
    sandbox.run(&[], 1);
    sandbox.restart(&["bad=0"], 0).assert_counts("a", "totals", &[("write", 30)]);
    for (value, word) in [("10.0", "repeated"), ("NULL", "null")] {
        server.sql(&format!("DELETE FROM t WHERE k > 30 OR scale(k) > 0; INSERT INTO t VALUES ({value})"));
        assert_mentions(sandbox.run(&["bad=0"], 1).message(), &["key", word]);
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_timeout_cancels_the_query_and_a_read_leaves_no_table() {
    let server = Server::start();
    let job = "steps: [{id: a, sql: {db: URL, script: select 1}}, {id: b, timeout: 300ms, sql: {db: URL, script: select pg_sleep(600)}}]";
    assert_mentions(sandbox(&server, job).run(&[], 1).message(), &["step b", "timed out"]);
    let sleepers = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'";
    crate::sandbox::until("the query to end", || (server.sql(sleepers) == "0").then_some(()));
    assert_eq!(server.sql("SELECT to_regclass('batch_tui_checkpoint')"), "");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn tls_follows_sslmode_and_the_password_is_never_kept() {
    let server = Server::start_with_tls("c0rrect-horse");
    let sandbox = Sandbox::with_job(
        "params: {db: {}}\nsteps: [{id: a, sql: {db: \"${{ params.db }}\", script: select ssl from pg_stat_ssl where pid = pg_backend_pid()}}]",
    );
    let root = format!("&sslrootcert={}", server.certificate());
    for (password, host, options, fault) in [
        ("c0rrect-horse", "127.0.0.1", "prefer".into(), None),
        ("c0rrect-horse", "127.0.0.1", "require".into(), None),
        ("c0rrect-horse", "127.0.0.1", format!("verify-ca{root}"), None),
        ("c0rrect-horse", "localhost", format!("verify-full{root}"), None),
        ("c0rrect-horse", "127.0.0.1", format!("verify-full{root}"), Some("certificate")),
        ("c0rrect-horse", "127.0.0.1", "verify-ca".into(), Some("certificate")),
        ("c0rrect-horse", "127.0.0.1", "disable".into(), Some("no encryption")),
        ("wr0ng-horse", "127.0.0.1", "require".into(), Some("password authentication failed")),
    ] {
        let db = format!("db=postgres://postgres:{password}@{host}:{}/postgres?sslmode={options}", server.port());
        let finished = sandbox.cli(&["run", "job.yaml", &db], i32::from(fault.is_some()));
        assert!(!(finished.stdout + &finished.stderr).contains("-horse"));
        match (fault, sandbox.latest().unwrap()) {
            (Some(word), execution) => assert_mentions(execution.message(), &[word]),
            (None, execution) => assert_eq!(execution.step("a")["context"]["ssl"], true),
        }
    }
    assert!(!String::from_utf8_lossy(&std::fs::read(sandbox.path("state/repository.db")).unwrap()).contains("-horse"));
    assert_mentions(&sandbox.cli(&["restart", "job"], 2).stderr, &["db=", "password"]);
}
