//! Steps on real MariaDB and MySQL servers: exactly once, scripts, upserts and readers.

use crate::{
    cases::{chunk, each, edit},
    mysql_server::{PASSWORD, Server, on_each_server},
    sandbox::{Sandbox, assert_mentions, until},
    sql::run_until_killed,
    terminal::Console,
};

const LOAD_AND_NEGATE: &str = "
    steps:
      - id: load
        retry: {limit: 3, backoff: 10ms}
        chunk:
          size: 10
          read: {range: {from: 1, to: 95}}
          process: [{throttle: 1000000}, {validate: {odd: n % 9 != 0}}]
          write: [{sql: {db: URL, table: t, create: true}}, {csv: {path: out.csv}}]
          skip: {limit: 10}
      - {id: negate, retry: {limit: 3, backoff: 10ms}, sql: {db: URL, script: update t set n = -n}}";

#[track_caller]
fn assert_loaded_once(server: &Server, sandbox: &Sandbox) {
    assert_eq!(server.sql("SELECT count(*), count(DISTINCT n), max(n) FROM t"), "85|85|-1");
    assert_eq!(sandbox.latest().unwrap().step("negate")["context"]["changed_rows"], 85);
    assert_eq!(sandbox.read("out.csv").lines().count(), 86);
    assert_eq!(server.sql("SELECT count(*) FROM batch_tui_checkpoint"), "0");
}

fn script(server: &Server, sql: &str, options: &str) -> Sandbox {
    server.job(&format!("steps: [{{id: a, sql: {{db: URL, script: {sql:?}, {options}}}}}]"))
}

#[test]
#[ignore = "needs MariaDB and MySQL"]
fn rows_and_scripts_happen_once_whatever_the_moment_of_a_kill() {
    let points = "row-claimed:1 files-written:4 rows-uncommitted:4 chunk-committed:4 publishing:1 row-forgotten:1 \
                  step-recorded:1 script-uncommitted:1 script-committed:1 script-finished:1";
    on_each_server(|server| {
        each(points.split(' '), |point| {
            server.sql("DROP TABLE IF EXISTS t, batch_tui_checkpoint");
            let sandbox = server.job(LOAD_AND_NEGATE);
            run_until_killed(&sandbox, point);
            // A password may change between executions.
            edit(&sandbox, "job.yaml", PASSWORD, &PASSWORD.replace('-', "%2D"));
            sandbox.restart(&[], 0);
            assert_loaded_once(server, &sandbox);
        });
    });
}

#[test]
#[ignore = "needs MariaDB and MySQL"]
fn a_commit_that_is_cut_off_from_the_server_or_from_its_answer_happens_once() {
    on_each_server(|server| {
        // The claim, a chunk, the last chunk and the script.
        each([1, 4, 11, 12].into_iter().flat_map(|commit| [(commit, true), (commit, false)]), |(commit, arrives)| {
            server.sql("DROP TABLE IF EXISTS t");
            let url = server.url_cut_at_commit(commit, arrives);
            let sandbox = Sandbox::with_job(&LOAD_AND_NEGATE.replace("URL", &format!("'{url}'")));
            sandbox.run(&[], 0);
            let step = if commit == 12 { "negate" } else { "load" };
            assert_mentions(&sandbox.cli(&["logs", "job", step], 0).stdout, &["closed the connection"]);
            assert_loaded_once(server, &sandbox);
        });
    });
}

#[test]
#[ignore = "needs MariaDB and MySQL"]
fn with_retry_a_step_carries_on_when_the_server_is_killed() {
    on_each_server(|server| {
        let sandbox = server.job(
            "
            steps:
              - id: fill
                chunk:
                  read: {range: {from: 1, to: 9000}}
                  process: [{set: {a: n - n % 7, b: CAST(n % 7 AS text), pad: \"lpad('', 2000, 'x')\"}}]
                  write: [{sql: {db: URL, table: source, create: true}}]
              - id: load
                retry: {limit: 14, backoff: 20ms}
                chunk:
                  size: 50
                  read: {sql: {db: URL, query: select * from source, key: [a, b]}}
                  process: [{throttle: 3000}]
                  write: [{sql: {db: URL, table: t, create: true, fields: [n]}}]",
        );
        let mut run = sandbox.spawn(&["run", "job.yaml"]);
        for written in [0, 3000] {
            sandbox.await_step("load", |step| step["metrics"]["write_count"].as_u64() > Some(written));
            server.launch(true);
        }
        assert_eq!(run.exit_code(), Some(0), "{:?}", sandbox.latest());
        assert_eq!(server.sql("SELECT count(*), count(DISTINCT n) FROM t"), "9000|9000");
        assert!(sandbox.latest().unwrap().step("load")["metrics"]["retry_count"].as_u64() > Some(0));
    });
}

#[test]
#[ignore = "needs MariaDB and MySQL"]
fn partitions_create_their_tables_at_the_same_moment() {
    on_each_server(|server| {
        let sandbox = server.job(
            "
            steps:
              - id: load
                partition: {range: {from: 1, to: 800, count: 16}, threads: 16}
                chunk:
                  size: 20
                  read: {range: {from: '${{ partition.from }}', to: '${{ partition.to }}'}}
                  process: [{throttle: 1000000}]
                  write: [{sql: {db: URL, table: t, create: true, upsert: [n]}}]",
        );
        for _ in 0..20 {
            server.sql("DROP TABLE IF EXISTS t, batch_tui_checkpoint");
            sandbox.run(&[], 0);
            assert_eq!(server.sql("SELECT count(*) FROM t"), "800");
        }
    });
}

#[test]
#[ignore = "needs MariaDB and MySQL"]
fn only_refused_rows_are_skipped_by_each_way_of_writing() {
    on_each_server(|server| {
        server.sql("CREATE TABLE t (k int PRIMARY KEY, v int CHECK (v <> 1700)); CREATE VIEW via AS SELECT * FROM t");
        let writers = [
            ("table: shop.t", "n", "2498|3123650"),
            ("table: via", "n", "2498|3123650"),
            ("statement: 'insert t set k = :k, v = :v; select :k'", "n", "2498|3123650"),
            ("table: t, upsert: [k]", "n % 100", "100|245050"),
        ];
        each(writers, |(writer, keys, expected)| {
            server.sql("TRUNCATE t");
            let sandbox = server.job(&chunk(&[
                "read: {range: {from: 1, to: 2500}}",
                &format!("process: [{{set: {{k: {keys}, v: CASE WHEN n = 900 THEN 'x' ELSE CAST(n AS text) END}}}}, {{drop: [n]}}]"),
                &format!("write: [{{sql: {{db: URL, {writer}}}}}, {{csv: {{path: out.csv}}}}]"),
                "skip: {limit: 2, only: [constraint], rejects: bad.csv}",
            ]));
            sandbox.run(&[], 0).assert_counts("load", "metrics", &[("write", 2498), ("write_skip", 2)]);
            assert_eq!(server.sql("SELECT count(*), sum(v) FROM t"), expected);
            assert_eq!(sandbox.read("out.csv").lines().count(), 2499);
            assert_mentions(&sandbox.read("bad.csv"), &["range,900,write", "range,1700,write"]);
        });
    });
}

#[test]
#[ignore = "needs MariaDB and MySQL"]
fn an_upsert_touches_only_the_row_of_its_key_and_needs_a_table_that_suits() {
    on_each_server(|server| {
        server.sql(
            "CREATE TABLE t (id int PRIMARY KEY, mail varchar(9) UNIQUE, v int, KEY (v));
             CREATE TABLE old (id int PRIMARY KEY, mail text, v int) ENGINE = MyISAM",
        );
        let load = |writer: &str, atomic: bool| {
            let write = format!("write: [{{sql: {{db: URL, {writer}}}}}]");
            let sandbox = server.job(&chunk(&[
                "read: {csv: {path: in.csv}}",
                &write,
                "skip: {limit: 9}",
                &format!("atomic: {atomic}"),
            ]));
            sandbox.write("in.csv", "id,mail,v\n1,a,10\n9,b,20\n1,b,30\n3,c,40\n3,c,50\n");
            sandbox
        };
        each([("id", 2, "1|a|10\n2|b|2\n3|c|50"), ("mail", 1, "1|a|10\n3|c|50\n9|b|20")], |(key, skips, rows)| {
            server.sql("TRUNCATE t; INSERT INTO t VALUES (1, 'a', 1), (2, 'b', 2)");
            load(&format!("table: t, upsert: [{key}]"), false).run(&[], 0).assert_counts(
                "load",
                "metrics",
                &[("skip", skips)],
            );
            assert_eq!(server.sql("SELECT * FROM t ORDER BY id"), rows);
        });
        let refusals = [
            ("table: t, upsert: [v]", false, "no unique key"),
            ("table: t, upsert: [id, mail]", false, "no unique key"),
            ("table: old", false, "checkpoint: false"),
            ("statement: 'REPLACE old (id) VALUES (:id)'", false, "checkpoint: false"),
            ("table: old, upsert: [id], checkpoint: false", true, "atomic"),
            ("statement: TRUNCATE old", false, "would commit"),
        ];
        each(refusals, |(writer, atomic, words)| assert_mentions(load(writer, atomic).run(&[], 1).message(), &[words]));
        assert_eq!(server.sql("SELECT count(*) FROM old"), "0");
        load("table: old, upsert: [id], checkpoint: false", false).run(&[], 0);
        assert_eq!(server.sql("SELECT v FROM old ORDER BY id"), "30\n50\n20");
    });
}

#[test]
#[ignore = "needs MariaDB and MySQL"]
fn a_script_is_one_transaction_or_is_refused() {
    on_each_server(|server| {
        server.sql("CREATE TABLE t (n int); CREATE DATABASE other");
        let routines = "CREATE PROCEDURE hasty(n int) BEGIN INSERT INTO t VALUES (n); COMMIT; END;
            CREATE PROCEDURE fill(n int) BEGIN INSERT INTO t VALUES (n); SELECT 1; SELECT n AS got; END;
            CREATE FUNCTION noted(n int) RETURNS int BEGIN INSERT INTO t VALUES (n); RETURN n; END";
        script(server, routines, "transaction: false").run(&[], 0);
        for tail in ["TRUNCATE t", "/*!40000 ALTER TABLE t DISABLE KEYS */", "SET autocommit = 1", "CALL hasty(2)"] {
            let failed = script(server, &format!("INSERT INTO t VALUES (1); {tail}"), "").run(&[], 1);
            assert_mentions(failed.message(), &["statement 2", "transaction: false"]);
            assert_eq!(server.sql("SELECT count(*) FROM t"), "0", "{tail}");
        }
        let once = [
            "CREATE TEMPORARY TABLE u (n int); CALL fill(:n)",
            "SET @n = :n; SELECT noted(@n) AS got",
            "SET TRANSACTION ISOLATION LEVEL SERIALIZABLE; INSERT t VALUES (:n); USE other; SELECT :n AS got",
        ];
        each(once, |sql| {
            server.sql("TRUNCATE t; DROP TABLE IF EXISTS batch_tui_checkpoint");
            let sandbox = script(server, sql, "bind: {n: 7}");
            run_until_killed(&sandbox, "script-committed:1");
            assert_eq!(sandbox.restart(&[], 0).step("a")["context"]["got"], 7);
            assert_eq!(server.sql("SELECT n FROM t"), "7");
        });

        server.sql("TRUNCATE t; DROP TABLE batch_tui_checkpoint");
        script(server, "SET autocommit = 0; INSERT t VALUES (1)", "transaction: false").run(&[], 0);
        let read = script(server, "SELECT count(*) AS n FROM t LIMIT :n", "bind: {n: 1}").run(&[], 0);
        assert_eq!((&read.step("a")["context"]["n"], server.sql("SHOW TABLES")), (&1.into(), "t".into()));

        let write = "write: [{sql: {db: URL, statement: 'CALL hasty(:n)'}}]";
        let failed = server.job(&chunk(&["read: {range: {from: 1, to: 2}}", write])).run(&[], 1);
        assert_mentions(failed.message(), &["ended the step's transaction"]);
        let local = script(server, "LOAD DATA LOCAL INFILE 'job.yaml' INTO TABLE t", "");
        server.sql("SET GLOBAL local_infile = 1");
        assert_mentions(local.run(&[], 1).message(), &["LOCAL is not supported"]);
    });
}

#[test]
#[ignore = "needs MariaDB and MySQL"]
fn a_reader_resumes_after_a_key_of_any_type_and_notices_a_bad_one() {
    on_each_server(|server| {
        let keys = [
            ("decimal(40, 1)", "(1e30), (1000000000000000000000000000000.1), (1000000000000000000000000000000.2)"),
            ("bigint unsigned", "(1), (18446744073709551614), (18446744073709551615)"),
            ("float", "(0.1), (0.2), (0.3)"),
            ("enum('z', 'm', 'a')", "('z'), ('m'), ('a')"),
            ("varchar(9)", "('a'), ('B'), ('é')"),
            ("varbinary(9)", "(x'00'), (x'7f'), (x'ff')"),
            ("bit(16)", "(1), (256), (65535)"),
            ("time(3)", "('-100:00:00'), ('00:00:00.5'), ('99:00:00')"),
            ("datetime", "('0000-00-00'), ('2026-10-25 01:30'), ('2026-10-25 03:30')"),
            ("timestamp NULL", "('2026-10-25 00:30'), ('2026-10-25 01:30'), ('2026-10-25 01:31')"),
        ];
        let job = "
            timezone: Europe/Berlin
            steps:
              - id: a
                chunk:
                  size: 1
                  read: {sql: {db: URL, query: select * from t, key: k}}
                  process: [{throttle: 1000000}]
                  write: [{sql: {db: URL, table: seen, fields: [n]}}]";
        each(keys, |(kind, values)| {
            server.sql(&format!(
                "DROP TABLE IF EXISTS t, seen; CREATE TABLE t (n serial, k {kind}); INSERT t (k) VALUES {values};
                 CREATE TABLE seen (n int)"
            ));
            let sandbox = server.job(job);
            run_until_killed(&sandbox, "chunk-committed:2");
            sandbox.restart(&[], 0);
            assert_eq!(server.sql("SELECT group_concat(n ORDER BY n) FROM seen"), "1,2,3");
        });
        let faults =
            [("int", "(1), (1)", "repeated"), ("char(1)", "('a'), ('A')", "repeated"), ("int", "(1), (NULL)", "null")];
        each(faults, |(kind, values, word)| {
            server.sql(&format!("DROP TABLE t; CREATE TABLE t (n serial, k {kind}); INSERT t (k) VALUES {values}"));
            assert_mentions(server.job(job).run(&[], 1).message(), &["key", word]);
        });
    });
}

#[test]
#[ignore = "needs MariaDB and MySQL"]
fn a_step_can_update_the_table_that_it_reads_while_the_rows_stream() {
    on_each_server(|server| {
        each(["InnoDB", "MyISAM"], |engine| {
            server.sql(&format!(
                "DROP TABLE IF EXISTS t; CREATE TABLE t (id serial, v int, pad text) ENGINE = {engine};
                 INSERT t (v, pad) VALUES (1, repeat('x', 4000)); {}",
                "INSERT t (v, pad) SELECT v, pad FROM t;".repeat(13)
            ));
            let steps = chunk(&[
                "read: {sql: {db: URL, query: select * from t, key: id}}",
                "write: [{sql: {db: URL, statement: 'UPDATE t SET v = :v + 1 WHERE id = :id', checkpoint: false}}]",
            ]);
            let sandbox = server.job(&steps);
            assert_eq!(sandbox.spawn(&["run", "job.yaml"]).exit_code(), Some(0));
            assert_eq!(server.sql("SELECT sum(v) FROM t"), "16384");
        });
    });
}

#[test]
#[ignore = "needs MariaDB and MySQL"]
fn a_timeout_cancels_the_query() {
    on_each_server(|server| {
        let job = "steps: [{id: a, timeout: 2s, sql: {db: URL, script: 'select benchmark(1e12, sha2(1, 256))'}}]";
        assert_mentions(server.job(job).run(&[], 1).message(), &["timed out"]);
        let others = "SELECT count(*) FROM information_schema.processlist WHERE user = 'app'";
        until("the query to end", || (server.sql(others) == "0").then_some(()));
    });
}

#[test]
#[ignore = "needs MariaDB and MySQL"]
fn the_console_shows_a_wait_for_a_lock() {
    on_each_server(|server| {
        server.sql("CREATE TABLE t (n int PRIMARY KEY); INSERT INTO t VALUES (1)");
        // A prepared transaction keeps its locks when its client has gone.
        server.sql("XA START 'other'; UPDATE t SET n = 2; XA END 'other'; XA PREPARE 'other'");
        let sandbox = script(server, "UPDATE t SET n = n * 10", "");
        let mut run = sandbox.spawn(&["run", "job.yaml"]);
        Console::open(&sandbox, &["."]).sees(&["waits: the database"]);
        server.sql("XA COMMIT 'other'");
        assert_eq!((run.exit_code(), server.sql("SELECT n FROM t")), (Some(0), "20".into()));
    });
}
