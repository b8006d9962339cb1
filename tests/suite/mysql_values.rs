//! What MariaDB and MySQL store and give back.

use serde_json::Value;

use crate::{
    cases::{chunk, csv_records, each},
    mysql_server::{Make, on_each_server},
    sandbox::assert_mentions,
};

/// The ways to put the fields `id` and `v` in the table `t`.
const WRITERS: [&str; 3] = [
    "table: t",
    "statement: 'INSERT INTO t VALUES (:id, :v)'",
    "statement: 'INSERT t (id) VALUES (:id); UPDATE t AS x SET x.v = :v WHERE id = :id'",
];

/// A column's type, and JSON values: those sent, each with `>` and what is read back, or else refused.
const COLUMNS: [(&str, &str); 17] = [
    ("int", r#"7>7 "007">7 2.0>2 "">null true>1 1.5 "1.5" "12x" 2147483648"#),
    ("bigint unsigned", "18446744073709551615>18446744073709551615 -1"),
    ("boolean", r#"true>true "false">false 5>5 "yes""#),
    ("bit(8)", r#""1">1 255>255 256 -1"#),
    ("year", "2026>2026 26"),
    ("decimal(4, 2)", r#"1.005>1.01 "1e1">10.00 7>7.00 100 "1,5" "NaN""#),
    ("float", "0.1>0.1 1234567>1234567 16777217 1234567.89"),
    ("double", r#"0.1>0.1 "0.30000000000000004">0.30000000000000004 9007199254740993"#),
    ("varchar(3)", r#""">"" "éé">"éé" 1.5>"1.5" "abcd" "abc\u0020" "東""#),
    ("enum('a', 'it''s')", r#""it's">"it's" "">null "A" 1"#),
    ("set('a', 'b')", r#""a,b">"a,b" "">"" 1 "a,c""#),
    ("binary(2)", r#""\\x00ff">"\\x00ff" "\\x00""#),
    ("time(1)", r#""-100:30:00.5">"-100:30:00.5" "12:30">"12:30:00.0" "1230" "01:00:00.25""#),
    ("date", r#""2026-03-01">"2026-03-01" "1.3.2026">"2026-03-01" "01/03/26" "0000-00-00" "2026-03-01T10:00""#),
    (
        "datetime",
        r#""2026-07-01T12:00">"2026-07-01T10:00:00Z" "2026-01-01T12:00Z">"2026-01-01T12:00:00Z" "2026-01-01T12:00:00.5""#,
    ),
    (
        "timestamp(3) NULL",
        r#""2026-10-25T00:30:00.5Z">"2026-10-25T00:30:00.500Z" "2026-10-25T01:30Z">"2026-10-25T01:30:00Z"
           "2026-07-01">"2026-06-30T22:00:00Z" "2026-01-01">"2025-12-31T23:00:00Z" "1900-01-01""#,
    ),
    ("json", r#"[1,"é"]>[1,"é"] "">null "{""#),
];

#[test]
#[ignore = "needs MariaDB and MySQL"]
fn a_column_keeps_a_value_or_refuses_it() {
    on_each_server(|server| {
        each(
            COLUMNS.into_iter().flat_map(|column| WRITERS.map(|writer| (column, writer))),
            |((kind, values), writer)| {
                server.sql(&format!("DROP TABLE IF EXISTS t; CREATE TABLE t (id int PRIMARY KEY, v {kind})"));
                let sandbox = server.job(&format!(
                "
                timezone: Europe/Berlin
                steps:
                  - id: load
                    chunk:
                      read: {{jsonl: {{path: in.jsonl}}}}
                      write: [{{sql: {{db: URL, {writer}}}}}]
                      skip: {{limit: 9, only: [constraint]}}
                  - id: export
                    chunk: {{read: {{sql: {{db: URL, query: SELECT * FROM t, key: id}}}}, write: [{{jsonl: {{path: out.jsonl}}}}]}}"
            ));
                let (mut input, mut expected) = (String::new(), String::new());
                for (id, case) in values.split_whitespace().enumerate() {
                    let mut lines = case.split('>').map(|value| format!("{{\"id\":{id},\"v\":{value}}}\n"));
                    input.extend(lines.next());
                    expected.extend(lines.next());
                }
                sandbox.write("in.jsonl", input);
                sandbox.run(&[], 0);
                assert_eq!(sandbox.read("out.jsonl"), expected);
            },
        );
    });
}

#[test]
#[ignore = "needs MariaDB and MySQL"]
fn nothing_is_filled_in_or_rounded_behind_the_users_back() {
    on_each_server(|server| {
        server.sql("CREATE TABLE t (id serial, at timestamp NOT NULL DEFAULT now(), doc json, total decimal(30, 2))");
        let statement = "INSERT INTO t VALUES (:id, :at, :doc, :qty * :price)";
        let write = format!("write: [{{sql: {{db: URL, statement: '{statement}'}}}}]");
        let sandbox = server.job(&chunk(&["read: {jsonl: {path: in.jsonl}}", &write, "skip: {limit: 2}"]));
        sandbox.write(
            "in.jsonl",
            r#"{"id":0,"at":"2026-01-01","doc":[0.10],"qty":3,"price":1234567890123456789.01}
               {"id":2,"at":null,"doc":[]}
               {"id":3,"at":"2026-01-01","doc":[0.12345678901234567890]}"#,
        );
        sandbox.run(&[], 0);
        let kept_as_text = if server.make == Make::Mariadb { "\n3|NULL" } else { "" };
        assert_eq!(server.sql("SELECT id, total FROM t"), format!("0|3703703670370370367.03{kept_as_text}"));
    });
}

#[test]
#[ignore = "needs MariaDB and MySQL"]
fn a_time_is_compared_as_its_column_means_it_in_summer_and_in_winter() {
    let conditions = [
        "COLUMN = :at",
        ":at IS NULL OR :at = x.COLUMN",
        "COLUMN BETWEEN :at AND coalesce(:at, now())",
        "(id, COLUMN) IN ((1, :at))",
        "(COLUMN, 1) = (:text, id)",
        "COLUMN IN (:at, :text)",
        "COLUMN - INTERVAL 12 HOUR = :day",
        ":at = (SELECT max(COLUMN) FROM t)",
        "date(COLUMN) = :day",
        "EXISTS (SELECT max(COLUMN) AS seen FROM t HAVING seen = :at)",
        "EXISTS (SELECT 1 FROM (SELECT one AS `Two` FROM (SELECT id, COLUMN AS one FROM t) a) b WHERE b.two = :at)",
        "EXISTS (WITH a AS (SELECT COLUMN AS v FROM t), b AS (SELECT v AS v FROM a) SELECT 1 FROM b WHERE v = :at)",
    ];
    let counts =
        conditions.iter().flat_map(|condition| ["instant", "clock"].map(|name| condition.replace("COLUMN", name)));
    let counts: Vec<_> = counts.map(|condition| format!("(SELECT count(*) FROM t x WHERE {condition})")).collect();
    on_each_server(|server| {
        each([("2026-01-15", "11:00"), ("2026-07-15", "10:00")], |(day, utc)| {
            server.sql(&format!(
                "DROP TABLE IF EXISTS t; CREATE TABLE t (id int, instant timestamp NULL, clock datetime);
                 INSERT t VALUES (1, '{day} {utc}', '{day} 12:00')"
            ));
            let bind =
                format!("{{at: \"TIMESTAMP '{day} {utc} +00:00'\", text: \"'{day}T{utc}Z'\", day: \"DATE '{day}'\"}}");
            let script = format!("SELECT concat({}) AS counts, instant, clock FROM t", counts.join(", "));
            let job = format!(
                "timezone: Europe/Berlin\nsteps: [{{id: a, sql: {{db: URL, bind: {bind}, script: {script:?}}}}}]"
            );
            let execution = server.job(&job).run(&[], 0);
            let (found, at) = (&execution.step("a")["context"], Value::from(format!("{day}T{utc}:00Z")));
            assert_eq!(
                (&found["counts"], &found["instant"], &found["clock"]),
                (&"1".repeat(counts.len()).into(), &at, &at)
            );
        });
    });
}

#[test]
#[ignore = "needs MariaDB and MySQL"]
fn a_clock_time_that_happens_twice_is_invalid_both_ways() {
    on_each_server(|server| {
        server.sql("CREATE TABLE t (id serial, v datetime); INSERT t (v) VALUES ('2026-10-25 02:30'), ('0000-00-00')");
        let readers = [
            ("sql: {db: URL, query: SELECT * FROM t, key: id}", "read"),
            ("csv: {path: in.csv, types: {v: timestamp}}", "write"),
        ];
        each(readers, |(reader, phase)| {
            let steps = chunk(&[
                &format!("read: {{{reader}}}"),
                "write: [{sql: {db: URL, table: copy, create: true}}]",
                "skip: {limit: 1, only: [invalid], rejects: bad.csv}",
            ]);
            let sandbox = server.job(&format!("timezone: Europe/Berlin\n{steps}"));
            sandbox.write("in.csv", "id,v\n1,2026-10-25T00:30:00Z\n2,\n");
            sandbox.run(&[], 0).assert_counts("load", "metrics", &[("write", 1)]);
            assert_mentions(&csv_records(&sandbox.read("bad.csv"))[0].join(" "), &[phase, "`v`", "happens twice"]);
        });
        assert_eq!(server.sql("SELECT * FROM copy"), "2|NULL\n2|NULL");
    });
}

#[test]
#[ignore = "needs MariaDB and MySQL"]
fn a_value_may_fill_several_packets_and_one_past_the_servers_limit_is_refused() {
    on_each_server(|server| {
        let sandbox = server.job(
            "
            steps:
              - id: load
                chunk:
                  read: {csv: {path: in.csv, types: {n: int}}}
                  process: [{set: {v: \"lpad('', n, 'x')\"}}]
                  write: [{sql: {db: URL, statement: 'INSERT t VALUES (:n, concat(:v, :v, :v, :v, :v, :v))'}}]
                  skip: {limit: 1, only: [constraint]}
              - id: export
                chunk:
                  read: {sql: {db: URL, query: 'SELECT v, n FROM t', key: n}}
                  write: [{sql: {db: URL, table: copy, create: true}}]",
        );
        server.sql("CREATE TABLE t (n int PRIMARY KEY, v longtext)");
        sandbox.write("in.csv", "n\n1\n3000000\n7000000\n2\n");
        sandbox.run(&[], 0).assert_counts("load", "metrics", &[("skip", 1)]);
        assert_eq!(server.sql("SELECT length(v) FROM copy ORDER BY n"), "6\n12\n18000000");
    });
}

#[test]
#[ignore = "needs MariaDB and MySQL"]
fn a_computed_bit_value_is_read_rightly_or_refused() {
    on_each_server(|server| {
        server.sql("CREATE TABLE t (k text, flag bit, wide bit(16), byte bit(8)); INSERT t VALUES ('a', 1, 300, 49)");
        let export = |columns: &str| {
            let read = format!("read: {{sql: {{db: URL, query: 'SELECT k, {columns} FROM t', key: k}}}}");
            server.job(&chunk(&[&read, "write: [{csv: {path: out.csv, header: false}}]"]))
        };
        let sandbox = export("byte, ifnull(flag, flag) AS flag, coalesce(wide, wide) AS wide");
        sandbox.run(&[], 0);
        assert_eq!(sandbox.read("out.csv"), "a,49,true,300\n");
        let script = "steps: [{id: a, sql: {db: URL, script: 'SELECT coalesce(wide, wide) AS n FROM t'}}]";
        assert_eq!(server.job(script).run(&[], 0).step("a")["context"]["n"], 300);
        server.sql("UPDATE t SET wide = 12");
        assert_mentions(server.job(script).run(&[], 1).message(), &["`n`", "+ 0"]);
    });
}
