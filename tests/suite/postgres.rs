//! A real PostgreSQL server: `cargo test --test suite postgres -- --ignored`.

use crate::{
    cases::{each, edit},
    postgres_server::Server,
    sandbox::{Sandbox, assert_mentions},
    sql::run_until_killed,
};

#[test]
#[ignore = "needs PostgreSQL"]
fn every_type_goes_in_and_comes_back() {
    let server = Server::start();
    server.sql(
        "CREATE TABLE t (id bigint PRIMARY KEY, amount numeric, at timestamptz, clock timestamp, tag uuid,
                         doc jsonb, ratio float8, span interval, \"Odd \"\"Name\" text)",
    );
    let sandbox = server.job(r#"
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
        let sandbox = server.job(&job);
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
    let execution = server.job(job).run(&[], 1);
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
        "script-finished:1",
    ] {
        server.sql("DROP TABLE IF EXISTS t");
        let sandbox = server.job(job);
        run_until_killed(&sandbox, point);
        assert_eq!(sandbox.restart(&[], 0).step("negate")["context"]["changed_rows"], 85);
        assert_eq!(server.sql("SELECT count(*), count(DISTINCT n), max(n) FROM t"), "85|85|-1", "{point}");
        assert_eq!(sandbox.read("out.csv").lines().count(), 86);
        assert_eq!(server.sql("SELECT count(*) FROM batch_tui_checkpoint"), "0", "{point}");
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
    let sandbox = server.job(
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
    let sandbox = server.job(job);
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
    assert_mentions(server.job(job).run(&[], 1).message(), &["step b", "timed out"]);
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
        ("c0rrect-horse", "localhost", "require&sslrootcert=system".into(), Some("certificate")),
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

#[test]
#[ignore = "needs PostgreSQL"]
fn the_systems_certificates_are_trusted_only_for_their_own_host() {
    let server = Server::start_with_tls("pw");
    each([("localhost", "", 0), ("127.0.0.1", "", 1), ("127.0.0.1", "&sslmode=require", 1)], |(host, mode, code)| {
        let mut sandbox = asking(&format!("postgres://postgres:pw@{host}:{}/?sslrootcert=system{mode}", server.port()));
        sandbox.env.push(("SSL_CERT_FILE".into(), server.certificate()));
        sandbox.run(&[], code);
    });
}

/// A job that asks the server who it takes the client for.
fn asking(url: &str) -> Sandbox {
    Sandbox::with_job(&format!("steps: [{{id: a, sql: {{db: '{url}', script: select user || ' é' as who}}}}]"))
}

#[test]
#[ignore = "needs PostgreSQL"]
fn variables_and_the_password_file_fill_in_what_a_url_leaves_out() {
    let server = Server::start_with_tls("a:b");
    let (port, folder) = (server.port().to_string(), server.socket_folder());
    let harmless = "client_encoding=latin1&gssencmode=disable&keepalives_count=3&fallback_application_name=x&sslsni=1";
    let cases = [
        ("postgres://".into(), vec![("PGHOST", &*folder), ("PGSSLMODE", "require")], None),
        ("postgres://127.0.0.1".into(), vec![], None),
        (format!("postgres://127.0.0.1:{port}/postgres?{harmless}"), vec![("PGPORT", "x"), ("PGDATABASE", "x")], None),
        (format!("postgres://{}:1,127.0.0.1:{port}", folder.replace('/', "%2F")), vec![], None),
        ("postgres://127.0.0.1".into(), vec![("PGPASSWORD", "wrong")], Some("authentication failed")),
        ("postgres://127.0.0.1".into(), vec![("PGPASSFILE", "readable")], Some("password missing")),
        ("postgres://127.0.0.1".into(), vec![("PGSSLMODE", "disable")], Some("no encryption")),
        ("postgres://postgres:***@127.0.0.1".into(), vec![], Some("masked")),
        ("postgres://127.0.0.1?gssencmode=require".into(), vec![], Some("`gssencmode` is not supported")),
    ];
    each(cases, |(url, variables, fault)| {
        let mut sandbox = asking(&url);
        for (file, mode) in [(".pgpass", 0o600), ("readable", 0o644)] {
            sandbox.write(file, format!("# note\nother:*:*:*:no\n127.0.0.1:{port}:postgres:*:a\\:b\n*:*:*:*:late\n"));
            std::fs::set_permissions(sandbox.path(file), std::os::unix::fs::PermissionsExt::from_mode(mode)).unwrap();
        }
        let home = sandbox.path("").display().to_string();
        let usual = [("HOME", &*home), ("PGPORT", &*port), ("PGUSER", "postgres")];
        sandbox.env.extend(usual.into_iter().chain(variables).map(|(name, value)| (name.into(), value.into())));
        let execution = sandbox.run(&[], i32::from(fault.is_some()));
        match fault {
            Some(words) => assert_mentions(execution.message(), &[words]),
            None => assert_eq!(execution.step("a")["context"]["who"], "postgres é"),
        }
    });
}

#[test]
fn connect_timeout_covers_a_server_that_never_answers() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let sandbox = asking(&format!("postgres://u@{}/d?connect_timeout=1", silent.local_addr().unwrap()));
    assert_eq!(sandbox.spawn(&["run", "job.yaml"]).exit_code(), Some(1));
    assert_mentions(sandbox.latest().unwrap().message(), &["timed out"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_script_sets_up_its_transaction_and_is_found_again_in_any_schema() {
    let server = Server::start();
    server.sql("CREATE SCHEMA app; CREATE TABLE app.t (level text)");
    for path in ["app", "''"] {
        server.sql("TRUNCATE app.t");
        let script = format!(
            "SET TRANSACTION ISOLATION LEVEL SERIALIZABLE; SET search_path TO {path};
             INSERT INTO app.t VALUES (current_setting('transaction_isolation')) /* off /* for now */; TRUNCATE app.t */"
        );
        let sandbox = server.job(&format!("steps: [{{id: a, sql: {{db: URL, script: {script:?}}}}}]"));
        run_until_killed(&sandbox, "script-committed:1");
        sandbox.restart(&[], 0);
        assert_eq!(server.sql("TABLE app.t"), "serializable");
    }
    assert_eq!(server.sql("TABLE app.batch_tui_checkpoint UNION ALL TABLE public.batch_tui_checkpoint"), "");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn some_statements_need_a_script_without_a_transaction() {
    let server = Server::start();
    server.sql(
        "CREATE TABLE t (n int);
         CREATE PROCEDURE fill(n int) LANGUAGE plpgsql AS $$BEGIN INSERT INTO t VALUES (n); COMMIT; END$$",
    );
    for (statement, rows) in [("VACUUM t", 0), ("CREATE INDEX CONCURRENTLY ON t (n)", 0), ("CALL fill(:n)", 1)] {
        let script = format!("script: '{statement}; SELECT count(*) AS rows FROM t'");
        let sandbox = server.job(&format!("steps: [{{id: a, sql: {{db: URL, bind: {{n: 1}}, {script}}}}}]"));
        assert_mentions(&sandbox.cli(&["run", "job.yaml"], 1).stderr, &["transaction: false"]);
        edit(&sandbox, "job.yaml", "bind:", "transaction: false, bind:");
        assert_eq!(sandbox.restart(&[], 0).step("a")["context"]["rows"], rows);
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn an_unlogged_table_outlasts_a_shutdown_and_a_crash_fails_the_step() {
    let server = Server::start();
    let writers = [
        "table: t",
        "statement: 'INSERT INTO through VALUES (:n)'",
        "table: through, upsert: [n]",
        "table: t, upsert: [n], checkpoint: false",
    ];
    server.sql("CREATE UNLOGGED TABLE t (n int PRIMARY KEY); CREATE VIEW through AS TABLE t");
    for (writer, (mode, code)) in
        writers.into_iter().flat_map(|writer| [(writer, ("fast", 0)), (writer, ("immediate", 1))])
    {
        server.sql("TRUNCATE t");
        let sandbox = server.job(&format!(
            "params: {{bad: {{type: int}}}}\nsteps: [{{id: a, chunk: {{size: 10, read: {{range: {{from: 1, to: 50}}}}, \
             process: [{{validate: {{bad: n != params.bad}}}}], write: [{{sql: {{db: URL, {writer}}}}}]}}}}]"
        ));
        sandbox.run(&["bad=25"], 1);
        server.control(&["-m", mode, "restart"]);
        let rows_before = server.sql("SELECT count(*) FROM batch_tui_checkpoint");
        match sandbox.restart(&["bad=0"], code) {
            failed if code == 1 => assert_mentions(failed.message(), &["UNLOGGED"]),
            _ => assert_eq!(server.sql("SELECT count(*) FROM t"), "50", "{writer}"),
        }
        let rows_after = server.sql("SELECT count(*) FROM batch_tui_checkpoint");
        assert_eq!(rows_after, if code == 0 { "0".into() } else { rows_before });
        server.sql("TRUNCATE batch_tui_checkpoint");
    }
}

#[test]
#[ignore = "needs PostgreSQL and pgbouncer"]
fn everything_works_through_a_pooler_in_transaction_mode() {
    let server = Server::start();
    server.sql(
        "CREATE TYPE mood AS ENUM ('up'); CREATE DOMAIN small AS int CHECK (VALUE <> 7); CREATE TYPE size AS ENUM ('s');
         CREATE TABLE t (n small PRIMARY KEY, mood mood, day timestamptz); CREATE TABLE u (n int, size size)",
    );
    let (_pooler, url) = server.pooler();
    let job = "
        timezone: Asia/Tokyo
        steps:
          - {id: clear, sql: {db: URL, script: 'TRUNCATE t, u; SELECT enum_first(NULL::mood) AS mood'}}
          - id: load
            partition: {range: {from: 1, to: 300, count: 3}, threads: 3}
            chunk:
              size: 10
              read: {range: {from: '${{ partition.from }}', to: '${{ partition.to }}'}}
              process: [{throttle: 100000}, {set: {mood: \"'up'\", day: \"'2026-03-01'\"}}]
              write: [{sql: {db: URL, table: t, upsert: [n]}}]
              skip: {limit: 1}
          - id: copy
            chunk:
              size: 50
              read: {sql: {db: URL, query: \"SELECT n, 's' AS size, mood FROM t\", key: n}}
              process: [{throttle: 100000}]
              write:
                - sql: {db: URL, statement: 'UPDATE t SET mood = :mood WHERE n = :n'}
                - {when: n > 200, sql: {db: URL, statement: 'INSERT INTO u VALUES (:n, :size)'}}
          - {id: tidy, sql: {db: URL, transaction: false, script: VACUUM t}}";
    let sandbox = Sandbox::with_job(&job.replace("URL", &format!("'{url}'")));
    for _ in 0..3 {
        sandbox.run(&[], 0);
        let found = server.sql("SELECT count(*), min(day), max(day), (SELECT count(*) FROM u) FROM t");
        assert_eq!(found, "299|2026-02-28 15:00:00+00|2026-02-28 15:00:00+00|100");
    }
    assert!(!server.log().contains("prepared statement"), "{}", server.log());
}
