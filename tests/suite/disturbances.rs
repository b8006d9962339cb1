//! A step whose files are changed under it fails, and it never replaces what it needs.

use crate::{
    cases::{chunk_job, csv_job, each, edit, gunzip, gzip, litter},
    sandbox::{Sandbox, assert_mentions},
};

/// Of 200 bytes each: more than a step reads ahead.
const RECORDS: usize = 8000;

fn input(file: &str, mark: char) -> Vec<u8> {
    let record = |n: usize| {
        // The filler doesn't compress well, and only the first and the last record show the version.
        let filler: String = (0..12)
            .map(|part| format!("{:016x}", xxhash_rust::xxh3::xxh3_64(&[n, part].map(usize::to_le_bytes).concat())))
            .collect();
        let mark = if n == 1 || n == RECORDS { mark } else { '-' };
        match file {
            "in.jsonl" | "in.json" => format!(r#"{{"v":"{mark}{filler}"}}"#),
            _ => format!("{mark}{filler}"),
        }
    };
    let records: Vec<String> = (1..=RECORDS).map(record).collect();
    match file {
        "in.json" => format!("[{}]", records.join(",\n")).into(),
        "in.csv.gz" => gzip(&(records.join("\n") + "\n")),
        _ => (records.join("\n") + "\n").into(),
    }
}

/// The command runs when the third record is processed, after the first has been committed.
fn job(reader: &str, file: &str, command: &str) -> Sandbox {
    let sandbox = chunk_job(&[
        "size: 2",
        "threads: 1",
        &format!("read: {{{reader} path: {file}}}}}"),
        &format!("process: [{{filter: source.line < 4 OR source.line >= {RECORDS}}}, {{run: [sh, relay.sh]}}]"),
        "write: [{csv: {path: out.csv, header: false}}]",
    ]);
    let relay =
        format!("n=0; while read -r item; do n=$((n + 1)); [ $n != 3 ] || {{ {command}; }}; echo \"$item\"; done");
    sandbox.write("relay.sh", relay);
    sandbox.write(file, input(file, 'a'));
    sandbox.write("next", input(file, 'b'));
    sandbox
}

const READERS: [(&str, &str); 5] = [
    ("csv: {columns: [v],", "in.csv"),
    ("csv: {columns: [v],", "in.csv.gz"),
    ("fixed_width: {columns: {v: 1-200},", "in.txt"),
    ("jsonl: {", "in.jsonl"),
    ("json: {", "in.json"),
];

#[test]
fn an_input_that_is_emptied_or_overwritten_fails_the_step() {
    let commands = [": > FILE", "cat next 1<> FILE"];
    each(READERS.iter().flat_map(|reader| commands.map(|command| (reader, command))), |((reader, file), command)| {
        let sandbox = job(reader, file, &command.replace("FILE", file));
        assert_mentions(sandbox.run(&[], 1).message(), &[file, "changed"]);
        assert!(!sandbox.exists("out.csv"));
    });
}

#[test]
fn an_input_may_be_replaced_removed_or_appended_to() {
    each([("mv next in.csv", "a--a"), ("rm in.csv", "a--a"), ("echo c >> in.csv", "a--ac")], |(command, marks)| {
        let sandbox = job(READERS[0].0, "in.csv", command);
        sandbox.run(&[], 0);
        assert_eq!(sandbox.read("out.csv").lines().map(|line| &line[..1]).collect::<String>(), marks);
    });
}

#[test]
fn a_staged_file_that_is_tampered_with_is_never_published() {
    let commands = [": > $f", "rm $f", "echo more >> $f", "cp $f copy; mv copy $f"];
    let targets = ["out.csv", "rejects.csv"];
    each(targets.iter().flat_map(|target| commands.map(|command| (target, command))), |(target, command)| {
        let relay = format!(
            "n=0; while read -r item; do n=$((n + 1)); [ $n != 3 ] || for f in .{target}.*.part; do {command}; done; echo \"$item\"; done"
        );
        let keys = ["size: 2", "process: [{run: [sh, relay.sh]}]", "skip: {limit: 1, rejects: rejects.csv}"];
        let sandbox = csv_job("n\n1\n2\n3\n4\n", "", &keys);
        sandbox.write("relay.sh", relay);
        assert_mentions(sandbox.run(&[], 1).message(), &[target, "gone or has changed"]);
        assert!(!sandbox.exists("out.csv"));
        sandbox.write("relay.sh", "cat");
        sandbox.restart(&["--from", "load"], 0);
        assert_eq!((sandbox.read("out.csv"), litter(&sandbox)), ("n\n1\n2\n3\n4\n".into(), Vec::new()));
    });
}

#[test]
fn no_output_replaces_what_the_step_needs() {
    let query = "{sql: {db: codes.db, query: SELECT 1 AS n, key: n}}";
    let file = "{csv: {path: codes.csv, types: {n: int}}}";
    let users = [
        "{lookup: {read: READER, match: {n: n}}}",
        "{join: {read: READER, kind: left, match: {n: n}}}",
        "{changes: {since: READER, key: [n]}}",
    ];
    let clashes = [
        (query, "codes.db", "rejects.csv", "database"),
        (query, "sub/../codes.db-wal", "rejects.csv", "database"),
        (query, "link", "rejects.csv", "database"),
        (query, "out.csv", "codes.db", "database"),
        (file, "out.csv", "codes.csv", "input"),
        (file, "out.csv", "in.csv", "input"),
        (file, "state/repository.db", "rejects.csv", "repository"),
        (file, "state/repository.db-key", "rejects.csv", "repository"),
    ];
    let cases = clashes.into_iter().zip(users.into_iter().cycle());
    each(cases, |((reader, output, rejects, word), user)| {
        let keys = [
            format!("process: [{}]", user.replace("READER", reader)),
            format!("skip: {{limit: 1, rejects: {rejects}}}"),
        ];
        let sandbox = csv_job("n\n1\n", "types: {n: int}", &[&keys[0], &keys[1]]);
        edit(&sandbox, "job.yaml", "path: out.csv", &format!("path: {output}"));
        sandbox.sqlite("codes.db", "CREATE TABLE kept AS SELECT 7");
        sandbox.write("codes.csv", "n\n1\n");
        sandbox.write("sub/file", "");
        std::os::unix::fs::symlink("codes.db", sandbox.path("link")).unwrap();
        assert_mentions(sandbox.run(&[], 1).message(), &["is also", word]);
        assert_eq!(sandbox.sqlite("codes.db", "SELECT * FROM kept"), "7");
        assert_eq!([sandbox.read("in.csv"), sandbox.read("codes.csv")], ["n\n1\n"; 2]);
    });
}

#[test]
fn a_run_that_fails_before_it_reads_keeps_the_last_rejects() {
    let faults = [
        ("path: in.csv", "path: missing.csv"),
        ("n: int", "m: int"),
        ("filter: n > 0", "filter: m > 0"),
        ("filter: n > 0", "join: {kind: left, read: {csv: {path: missing.csv}}, match: {n: n}}"),
        ("csv: {path: out.csv}", "sql: {db: missing.db, table: t}"),
    ];
    each(faults, |(old, new)| {
        let keys = ["process: [{filter: n > 0}]", "skip: {limit: 1, rejects: rejects.csv.gz}"];
        let sandbox = csv_job("n\nx\n1\n", "types: {n: int}", &keys);
        sandbox.run(&[], 0);
        let before = gunzip(&sandbox.path("rejects.csv.gz"));
        edit(&sandbox, "job.yaml", old, new);
        sandbox.run(&[], 1);
        assert_eq!((before.lines().count(), gunzip(&sandbox.path("rejects.csv.gz"))), (2, before));
        assert_eq!(litter(&sandbox), [""; 0]);
    });
}
