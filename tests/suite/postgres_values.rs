//! What PostgreSQL stores and gives back.

use crate::{
    cases::{chunk, each},
    postgres_server::Server,
    sandbox::assert_mentions,
};

/// The ways to put the fields `id` and `v` in the table `t`.
const WRITERS: [&str; 3] = ["table: t", "table: t, upsert: [id]", "statement: 'INSERT INTO t VALUES (:id, :v)'"];

#[test]
#[ignore = "needs PostgreSQL"]
fn a_statements_result_never_depends_on_the_other_items() {
    let server = Server::start();
    let values = ["3", "2.5", "null", "9999999999", "\"3\""];
    let cases = [
        (":v / 2", "1 1.25 - 4999999999 1"),
        ("coalesce(:v, 3) / 2", "1 1.25 1 4999999999 1"),
        ("length(:v)", "1 3 - 10 1"),
    ];
    each(cases, |(formula, results)| {
        server.sql("DROP TABLE IF EXISTS t; CREATE TABLE t (id int, v numeric)");
        let write = format!("write: [{{sql: {{db: URL, statement: 'INSERT INTO t VALUES (:id, {formula})'}}}}]");
        let sandbox = server.job(&chunk(&["read: {jsonl: {path: in.jsonl}}", &write]));
        sandbox.write(
            "in.jsonl",
            (0..).zip(values).map(|(id, v)| format!("{{\"id\":{id},\"v\":{v}}}\n")).collect::<String>(),
        );
        sandbox.run(&[], 0);
        assert_eq!(server.sql("SELECT string_agg(coalesce(v::float8::text, '-'), ' ' ORDER BY id) FROM t"), results);
    });
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_null_of_no_type_goes_where_the_server_cannot_type_it() {
    let server = Server::start();
    server.sql("CREATE TABLE t (missing bool, twice int)");
    let statement = "INSERT INTO t SELECT :v IS NULL, :v + :v";
    let sandbox = server.job(&chunk(&[
        "read: {sql: {db: in.db, query: SELECT * FROM a, key: id}}",
        &format!("write: [{{sql: {{db: URL, statement: '{statement}'}}}}]"),
    ]));
    for rows in ["CREATE TABLE a (id, v); INSERT INTO a VALUES (1, NULL)", "INSERT INTO a VALUES (2, 4)"] {
        sandbox.sqlite("in.db", rows);
        sandbox.run(&[], 0);
    }
    assert_eq!(server.sql("TABLE t"), "t|\nt|\nf|8");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn awkward_values_survive_a_copy_by_each_way_of_writing() {
    let server = Server::start();
    let columns = [
        (
            "jsonb",
            r#"('"123"'), ('null'), ('"true"'), ('""'), ('{"a": 1.10}'), ('"a\\b"'), (NULL), ('1.10'), ('7'), ('false')"#,
        ),
        ("json", r#"('1e3'), ('"\u00e9"')"#),
        (
            "timestamptz",
            "('0001-01-01Z'), ('1900-01-01Z'), ('9999-12-31 23:59:59.999999Z'), ('infinity'), ('0044-03-15 BC')",
        ),
        (
            "timestamp",
            "('0001-01-01'), ('1900-01-01'), ('9999-12-31 23:59:59'), ('2026-10-25 02:30'), ('2026-03-29 02:30')",
        ),
        ("numeric", "(1.10), ('NaN'), (1234567890123456789012345678901234567890.1)"),
        ("date", "('infinity'), ('0044-03-15 BC'), ('10000-01-01')"),
        ("bytea", r"('\x00ff'), (''), (NULL)"),
    ];
    let zones = ["Europe/Paris", "America/Lima"];
    each(columns.into_iter().flat_map(|column| zones.map(|zone| (column, zone))), |((kind, values), zone)| {
        server.sql(&format!(
            "DROP TABLE IF EXISTS a, t; CREATE TABLE a (id serial, v {kind}); INSERT INTO a (v) VALUES {values};
             CREATE TABLE t (id int PRIMARY KEY, v {kind})"
        ));
        for writer in WRITERS.into_iter().chain(["table: t, create: true"]) {
            let write = format!("write: [{{sql: {{db: URL, {writer}}}}}]");
            let steps = chunk(&["read: {sql: {db: URL, query: TABLE a, key: id}}", &write]);
            server.job(&format!("timezone: {zone}\n{steps}")).run(&[], 0);
            let rows = |table| server.sql(&format!("SELECT id, quote_nullable(v) FROM {table} ORDER BY id"));
            assert_eq!(rows("t"), rows("a"), "{writer}");
            server.sql("TRUNCATE t");
        }
    });
}

#[test]
#[ignore = "needs PostgreSQL"]
fn untyped_times_are_in_the_jobs_zone_and_an_unclear_date_gets_one_warning() {
    let server = Server::start();
    server
        .sql("ALTER DATABASE postgres SET timezone = 'Asia/Tokyo'; CREATE TABLE t (id int PRIMARY KEY, v timestamptz)");
    let zones = [("UTC", "timezone: Europe/Berlin\n"), ("Europe/Berlin", ""), ("CET-1CEST,M3.5.0,M10.5.0/3", "")];
    each(WRITERS.into_iter().zip(zones), |(writer, (machine, job))| {
        let write = format!("write: [{{sql: {{db: URL, {writer}}}}}]");
        let mut sandbox = server.job(
            &(job.to_string()
                + &chunk(&["size: 1", "read: {csv: {path: in.csv}}", "process: [{throttle: 9999}]", &write])),
        );
        sandbox.env.push(("TZ".into(), machine.into()));
        for (winter, summer, warnings) in [("2026-01-01", "2026-07-07", 0), ("01/01/2026", "7.7.2026", 1)] {
            server.sql("TRUNCATE t");
            sandbox.write("in.csv", format!("id,v\n1,{winter} 10:00\n2,{summer} 10:00\n3,\n"));
            assert_eq!(sandbox.cli(&["run", "job.yaml"], 0).stderr.matches("DateStyle").count(), warnings);
            assert_eq!(server.sql("TABLE t"), "1|2026-01-01 09:00:00+00\n2|2026-07-07 08:00:00+00\n3|");
        }
    });
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_column_whose_type_was_guessed_changes_no_later_value() {
    let server = Server::start();
    let sandbox = server.job(&chunk(&[
        "read: {jsonl: {path: in.jsonl}}",
        "write: [{sql: {db: URL, table: t, create: true}}]",
        "skip: {limit: 9, only: [invalid]}",
    ]));
    let late = r#"{"n":"007"} {"b":1} {"b":"y"} {"j":"123"} {"n":"12","b":"true","j":5}"#.replace(' ', "\n");
    sandbox.write("in.jsonl", "{\"n\":1,\"b\":false,\"j\":[]}\n".repeat(1000) + &late);
    sandbox.run(&[], 0).assert_counts("load", "metrics", &[("skip", 4)]);
    assert_eq!(server.sql("SELECT * FROM t WHERE b"), "12|t|5");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_row_that_the_databases_encoding_lacks_is_skipped() {
    let server = Server::start();
    server.sql("CREATE DATABASE postgres_latin ENCODING 'LATIN1' TEMPLATE template0");
    let write = format!("write: [{{sql: {{db: '{}_latin', table: t, create: true}}}}]", server.url());
    let sandbox = server.job(&chunk(&["read: {csv: {path: in.csv}}", &write, "skip: {limit: 1, rejects: bad.csv}"]));
    sandbox.write("in.csv", "v\ncafé\n5 €\nfine\n");
    sandbox.run(&[], 0).assert_counts("load", "metrics", &[("write", 2), ("skip", 1)]);
    assert_mentions(&sandbox.read("bad.csv"), &["5 €"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn an_upsert_without_a_unique_key_says_so() {
    let server = Server::start();
    server.sql("CREATE TABLE t (n int)");
    let sandbox =
        server.job(&chunk(&["read: {range: {from: 1, to: 2}}", "write: [{sql: {db: URL, table: t, upsert: n}}]"]));
    assert_mentions(sandbox.run(&[], 1).message(), &["table `t`", "no unique key on"]);
}
