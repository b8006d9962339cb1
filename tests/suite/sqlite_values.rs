//! What SQLite stores, compares and gives back.

use crate::{
    cases::{chunk, chunk_job, each},
    sandbox::{Sandbox, assert_mentions},
};

/// The ways to put the fields `id` and `v` in the table `t`, which has a row for each `id` if they update.
const WRITERS: [&str; 6] = [
    "table: t",
    "table: t, upsert: [id]",
    "statement: 'INSERT INTO t VALUES (:id, :v)'",
    "statement: 'INSERT OR REPLACE INTO main.\"T\" AS x (V, id) SELECT :v, :id WHERE :v IS :v'",
    "statement: 'INSERT INTO t (id) VALUES (:id); UPDATE t SET id = id, v = :v WHERE id = :id'",
    "statement: 'INSERT INTO t (id) VALUES (:id), (:id) ON CONFLICT (id) DO UPDATE SET v = :v'",
];

#[test]
fn text_is_kept_or_invalid_in_a_column_that_is_not_text() {
    let texts =
        ["", "007", "1.50", "12345678901234567890123", "1234567890.123456789", "9007199254740993", "1e400", "\\x00ff"];
    let columns = [
        ("INTEGER", "NULL 7 1.5 - - 9007199254740993 - '\\x00ff'"),
        ("DECIMAL(32, 9)", "NULL 7 1.5 - - 9007199254740993 - '\\x00ff'"),
        ("REAL", "NULL 7.0 1.5 - - - - '\\x00ff'"),
        ("UUID", "NULL - - - - 9007199254740993 - '\\x00ff'"),
        (
            "BLOB",
            "NULL '007' '1.50' '12345678901234567890123' '1234567890.123456789' '9007199254740993' '1e400' X'00FF'",
        ),
        ("", "'' '007' '1.50' '12345678901234567890123' '1234567890.123456789' '9007199254740993' '1e400' '\\x00ff'"),
    ];
    each(
        WRITERS.into_iter().flat_map(|writer| columns.map(|column| (writer, column))),
        |(writer, (declared, stored))| {
            let write = format!("write: [{{sql: {{db: t.db, {writer}}}}}]");
            let sandbox = chunk_job(&["read: {csv: {path: in.csv}}", &write, "skip: {limit: 9, only: [invalid]}"]);
            sandbox.write(
                "in.csv",
                (0..).zip(texts).fold("id,v\n".to_string(), |csv, (id, v)| csv + &format!("{id},{v}\n")),
            );
            sandbox.sqlite("t.db", &format!("CREATE TABLE t (id INTEGER PRIMARY KEY, v {declared})"));
            sandbox.run(&[], 0);
            let cell =
                |id| sandbox.sqlite("t.db", &format!("SELECT coalesce((SELECT quote(v) FROM t WHERE id = {id}), '-')"));
            assert_eq!((0..texts.len()).map(cell).collect::<Vec<_>>().join(" "), stored);
        },
    );
}

#[test]
fn a_column_whose_type_was_guessed_changes_no_later_value() {
    let sandbox = chunk_job(&[
        "read: {jsonl: {path: in.jsonl}}",
        "write: [{sql: {db: t.db, table: t, create: true}}]",
        "skip: {limit: 9, only: [invalid]}",
    ]);
    let late = ["\"007\"", "\"1.10\"", "\"1e3\"", "0.12345678901234567", "\"12\"", "\"A7\"", "1234567890123450000.0"];
    sandbox.write("in.jsonl", "{\"v\":1}\n".repeat(1000) + &late.map(|v| format!("{{\"v\":{v}}}\n")).concat());
    sandbox.run(&[], 0).assert_counts("load", "metrics", &[("skip", 4)]);
    assert_eq!(sandbox.sqlite("t.db", "SELECT v FROM t WHERE rowid > 1000"), "12\nA7\n1234567890123450000");
}

#[test]
fn a_blob_stays_bytes() {
    let existing = WRITERS.into_iter().flat_map(|writer| [(writer, "BLOB"), (writer, "")]);
    each(existing.chain([("table: new, create: true", "BLOB")]), |(writer, declared)| {
        let write = format!("write: [{{sql: {{db: t.db, {writer}}}}}]");
        let sandbox = chunk_job(&["read: {sql: {db: t.db, query: SELECT * FROM a, key: id}}", &write]);
        sandbox.sqlite(
            "t.db",
            &format!(
                "CREATE TABLE a (id, v {declared}); INSERT INTO a VALUES (1, x'00ff'), (2, x''), (3, NULL);
                 CREATE TABLE t (id PRIMARY KEY, v {declared})"
            ),
        );
        sandbox.run(&[], 0);
        let table = if writer.contains("new") { "new" } else { "t" };
        assert_eq!(sandbox.sqlite("t.db", &format!("SELECT quote(v) FROM {table}")), "X'00FF'\nX''\nNULL");
    });
}

/// In Berlin, 1 is before noon UTC, 2 to 6 are at noon, and 7 to 9 are after it.
const SPELLINGS: &str = "CREATE TABLE t (id INTEGER PRIMARY KEY, at DATETIME); CREATE INDEX by_time ON t (at);
    INSERT INTO t VALUES (1, '2026-03-02T00:59+13:00'), (2, '2026-03-01T12:00:00Z'), (3, '2026-03-01 13:00:00'),
    (4, '2026-03-01T12:00:00.000Z'), (5, '2026-03-02 02:00:00+14'), (6, '2026-03-01T13:00'),
    (7, '2026-03-01T12:00:00.500Z'), (8, '2026-03-01 08:00:00-0500'), (9, '2026-03-02'), (10, NULL)";
const NOON: &str = "TIMESTAMP '2026-03-01 12:00 +00:00'";

#[test]
fn a_time_compares_by_instant_with_every_spelling() {
    let conditions = [
        ("at > :t", "789"),
        (":t >= t.at", "123456"),
        ("\"at\"=:t", "23456"),
        ("at IS :t", "23456"),
        ("at IN (:t, '2026-03-01T13:00:00Z')", "234568"),
        ("NOT at <> :t AND id > 2", "3456"),
        (":t IS NULL OR at > coalesce(:t, '1970')", "789"),
        ("at BETWEEN :t AND '2026-03-01T14:00:00+01:00'", "2345678"),
        ("at NOT BETWEEN :t AND :t", "1789"),
        ("(at, id) > (:t, 4)", "56789"),
        ("CASE WHEN at || '' < :t THEN 1 END", "1"),
        ("id IN (SELECT id FROM t AS u WHERE u.at <= :t)", "123456"),
    ];
    each(conditions, |(condition, ids)| {
        let sandbox = Sandbox::with_job(&format!(
            "
            timezone: Europe/Berlin
            steps:
              - id: read
                chunk:
                  read: {{sql: {{db: t.db, query: {query:?}, bind: {{t: {NOON}}}, key: id}}}}
                  write: [{{csv: {{path: out.csv, header: false}}}}]
              - id: each
                chunk:
                  read: {{range: {{from: 1, to: 1}}}}
                  process: [{{set: {{t: {NOON}}}}}]
                  write: [{{sql: {{db: t.db, statement: {insert:?}}}}}]
              - {{id: script, sql: {{db: t.db, script: {insert:?}, bind: {{t: \"'2026-03-01T11:00:00-01:00'\"}}}}}}
              - id: plan
                partition: {{query: {{db: t.db, query: {query:?}, bind: {{t: {NOON}}}}}}}
                set: {{}}
            ",
            query = format!("SELECT id, id AS name FROM t WHERE {condition}"),
            insert = format!("INSERT INTO found SELECT id FROM t WHERE {condition} ORDER BY id"),
        ));
        sandbox.sqlite("t.db", &format!("{SPELLINGS}; CREATE TABLE found (id)"));
        let execution = sandbox.run(&[], 0);
        assert_eq!(sandbox.read("out.csv").lines().map(|line| &line[..1]).collect::<String>(), ids);
        assert_eq!(sandbox.sqlite("t.db", "SELECT * FROM found").replace('\n', ""), ids.repeat(2));
        assert_eq!(execution.names().iter().filter(|name| name.starts_with("plan:")).count(), ids.len());
    });
}

#[test]
fn a_comparison_by_instant_uses_the_columns_index() {
    each(["at > :t", ":t >= at", "at = :t", "at BETWEEN :t AND :t"], |condition| {
        let script = format!("script: 'EXPLAIN QUERY PLAN SELECT id FROM t WHERE {condition}'");
        let sandbox =
            Sandbox::with_job(&format!("steps: [{{id: a, sql: {{db: t.db, {script}, bind: {{t: {NOON}}}}}}}]"));
        sandbox.sqlite("t.db", SPELLINGS);
        assert_mentions(&sandbox.run(&[], 0).step("a")["context"]["detail"].to_string(), &["SEARCH", "by_time"]);
    });
}

#[test]
fn an_assignment_is_no_comparison_and_a_view_stays_plain_sql() {
    let script = "UPDATE t SET at = :t, id = id + 100 * (at > :t) WHERE at >= :t;
                  CREATE VIEW late AS SELECT id FROM t WHERE at = '2026-03-01T12:00:00Z'";
    let sandbox = Sandbox::with_job(&format!(
        "timezone: Europe/Berlin\nsteps: [{{id: a, sql: {{db: t.db, script: {script:?}, bind: {{t: {NOON}}}}}}}]"
    ));
    sandbox.sqlite("t.db", SPELLINGS);
    sandbox.run(&[], 0);
    assert_eq!(sandbox.sqlite("t.db", "SELECT id FROM late ORDER BY 1").replace('\n', " "), "2 3 4 5 6 107 108 109");
}

fn at_seconds(seconds: &[&str]) -> String {
    seconds.iter().fold("id,at\n".into(), |csv, second| csv + &format!("{second},2026-03-01T10:00:{second}Z\n"))
}

#[test]
fn a_watermark_loses_and_repeats_nothing() {
    let newest = "at FROM t ORDER BY at DESC LIMIT 1";
    let cases = [
        ("", "max(at) AS at FROM t"),
        ("", newest),
        ("CREATE TABLE t (id TEXT, at TIMESTAMP)", "max(at) AS at FROM t"),
    ];
    each(cases, |(schema, mark)| {
        let sandbox = Sandbox::with_job(&format!(
            "
            steps:
              - id: load
                chunk:
                  read: {{csv: {{path: in.csv, types: {{at: timestamp}}}}}}
                  write: [{{sql: {{db: t.db, table: t, create: true}}}}]
              - id: export
                chunk:
                  read:
                    sql: {{db: t.db, query: 'SELECT * FROM t WHERE :since IS NULL OR at > :since', bind: {{since: previous.context.at}}, key: id}}
                  write: [{{csv: {{path: out.csv}}}}]
              - {{id: mark, sql: {{db: t.db, script: SELECT {mark}}}, promote: [at]}}
            "
        ));
        sandbox.sqlite("t.db", schema);
        for seconds in [&["00"][..], &["00.500", "00.500100"], &[], &["00.500101", "01"], &["01.250"], &[]] {
            sandbox.write("in.csv", at_seconds(seconds));
            sandbox.run(&[], 0);
            assert_eq!(sandbox.read("out.csv"), at_seconds(seconds));
        }
    });
}

#[test]
fn an_upsert_finds_its_row_however_its_time_is_spelt() {
    let spellings = ["T10:00:00Z", "T10:00:00.500Z", " 11:00:01", "T05:00:02.0-05:00"];
    let upsert = "table: t, upsert: [site, at]";
    let update = "statement: 'UPDATE t SET id = :id WHERE at = :at AND site = :site'";
    let own_upsert = "statement: 'INSERT INTO t VALUES (:site, :at, :id) ON CONFLICT DO UPDATE SET id = :id'";
    let seconds = ["00", "00.5", "01", "02"];
    let cases =
        [("TIMESTAMP", upsert, 4), ("TIMESTAMP(6)", upsert, 4), ("TEXT", update, 4), ("TIMESTAMP", own_upsert, 2)];
    each(cases, |(declared, writer, rows)| {
        let write = format!("write: [{{sql: {{db: t.db, {writer}}}}}]");
        let read = "read: {csv: {path: in.csv, types: {at: timestamp}}}";
        let sandbox = Sandbox::with_job(&format!(
            "timezone: Europe/Berlin\n{}",
            chunk(&[read, "process: [{set: {site: 1}}]", &write])
        ));
        sandbox.sqlite("t.db", &format!("CREATE TABLE t (site, at {declared}, id TEXT, UNIQUE (site, at))"));
        for time in &spellings[..rows] {
            sandbox.sqlite("t.db", &format!("INSERT INTO t VALUES (1, '2026-03-01{time}', 'old')"));
        }
        sandbox.write("in.csv", at_seconds(&seconds[..rows].repeat(9)));
        sandbox.run(&[], 0);
        assert_eq!(sandbox.sqlite("t.db", "SELECT id FROM t ORDER BY rowid"), seconds[..rows].join("\n"));
    });
}

#[test]
fn a_statement_writes_times_as_create_does() {
    let sandbox = chunk_job(&[
        "read: {csv: {path: in.csv, types: {at: timestamp}}}",
        "write: [{sql: {db: t.db, table: t, create: true}}, {sql: {db: t.db, statement: 'INSERT INTO t SELECT count(*), :at FROM t WHERE at = :at'}}]",
    ]);
    sandbox.write("in.csv", at_seconds(&["00"]));
    sandbox.run(&[], 0);
    assert_eq!(
        sandbox.sqlite("t.db", "SELECT * FROM t"),
        "00|2026-03-01T10:00:00.000000Z\n1|2026-03-01T10:00:00.000000Z"
    );
}

#[test]
fn untyped_text_finds_the_time_that_it_spells() {
    each([("TIMESTAMP", "00Z"), ("TIMESTAMP(6)", "00.000000Z")], |(declared, stored)| {
        let sandbox = chunk_job(&[
            "read: {csv: {path: in.csv}}",
            "write: [{sql: {db: t.db, statement: 'UPDATE t SET n = n + 1 WHERE at = :at'}}]",
        ]);
        sandbox.sqlite(
            "t.db",
            &format!("CREATE TABLE t (n, at {declared}); INSERT INTO t VALUES (0, '2026-03-01T10:00:{stored}')"),
        );
        sandbox.write("in.csv", "at\n2026-03-01T10:00:00Z\n2026-03-01 11:00+01:00\n2026-03-01T10:00:01Z\n");
        sandbox.run(&[], 0);
        assert_eq!(sandbox.sqlite("t.db", "SELECT n FROM t"), "2");
    });
}

#[test]
fn a_parameter_of_another_form_is_refused() {
    each(["?", "@a", "$a", "?2"], |parameter| {
        let job = format!("steps: [{{id: a, sql: {{db: t.db, script: 'SELECT {parameter}, :a', bind: {{a: 1}}}}}}]");
        assert_mentions(Sandbox::with_job(&job).run(&[], 1).message(), &["parameter with no value"]);
    });
}

#[test]
fn the_end_of_time_west_of_greenwich_keeps_a_year_of_four_digits() {
    let write = "write: [{sql: {db: t.db, table: t, create: true}}]";
    let sandbox = chunk_job(&["read: {csv: {path: in.csv, types: {at: timestamp}}}", write]);
    sandbox.write("in.csv", "at\n9999-12-31 23:59:59-05:00\n");
    sandbox.run(&[], 0);
    assert_eq!(sandbox.sqlite("t.db", "SELECT at FROM t"), "9999-12-31T23:59:59-05:00");
}
