//! `skip.resubmit`: the skipped records as a file for the same reader. And what no skip's file may replace.

use std::fs;

use crate::{
    cases::{chunk_job, each, edit, gunzip, gzip, kill_at, litter},
    sandbox::{Sandbox, assert_mentions},
};

const CSV: &str = "csv: {path: in, types: {n: int}}";

/// Skips what doesn't parse, and in the last pass what is negative. `again` gets both.
fn job(reader: &str, processors: &str) -> Sandbox {
    chunk_job(&[
        "size: 2",
        &format!("read: {{{reader}}}"),
        &format!("process: [{processors}{{validate: {{negative: n > 0}}}}]"),
        "write: [{csv: {path: out.csv}}]",
        "skip: {limit: 9, resubmit: again}",
    ])
}

/// The text with and without the parts that stand between `<` and `>`.
fn whole_and_skipped(marked: &str) -> [String; 2] {
    [marked.replace(['<', '>'], ""), marked.split(['<', '>']).step_by(2).collect()]
}

#[test]
fn the_skipped_records_keep_their_very_bytes_and_their_margins() {
    type Encode = fn(&str) -> Vec<u8>;
    let utf8: Encode = |text| text.into();
    let latin: Encode = |text| text.chars().map(|c| c as u8).collect();
    let utf16: Encode = |text| text.encode_utf16().flat_map(u16::to_be_bytes).collect();
    let ebcdic: Encode = |text| {
        let byte = |c| [0x60, 0x15, 0x25, 0xa7, 0x40]["-\n~x ".find(c).unwrap()];
        text.chars().map(|c| c.to_digit(10).map_or_else(|| byte(c), |digit| 0xf0 + digit as u8)).collect()
    };
    let fixed = "fixed_width: {path: in, columns: {n: 1-2}, types: {n: int}";
    let kinds = "csv: {path: in, records: {head: {starts_with: H, as: carry, columns: [a, b]}, \
                 row: {starts_with: R, columns: [c, n], types: {n: int}}, end: {starts_with: T, as: ignore}}}";
    let cases = [
        (CSV, utf8, "\u{feff}Title\r\n\r\na;n\r\n<b;1\r\n\r\n>\"two\r\n\"\"lines\";x\r\n<\"c\nd\";2\r>=é ;-1\r\n<e;3>"),
        (CSV, utf8, "a,n\n<b,1\n>short\n<c,2\n>d,-1"),
        (CSV, utf8, "a,n\n<b,1\n>"),
        (CSV, utf8, "a,n"),
        (CSV, latin, "a,n\n<b,1\n>not UTF-8: ß,2\n"),
        (CSV, utf16, "\u{feff}a\tn\r\n<\u{a0a}\t1\r\n>\u{d0a}\t-1\r\n<b\t2\r\n>"),
        ("csv: {path: in, types: {n: int}, skip_lines: 1, footer_lines: 2}", utf8, "T\na,n\nb,x\n<c,1\n>END\n\n2\n\n"),
        ("csv: {path: in, columns: [a, n], types: {n: int}}", utf8, "\u{feff}<a,1\n>b,-1\n"),
        ("jsonl: {path: in}", utf8, "<{\"n\": 1}\n\n>{ \"n\" : -1 }\r\n{broken\n<{\"n\": 2}\n>"),
        (&format!("{fixed}, encoding: latin1, skip_lines: 1}}"), latin, "März\n< 1ä\n>-1ß  \n"),
        (&format!("{fixed}, encoding: ibm037, footer_lines: 1}}"), ebcdic, "< 1\n>-1~< 2~> x\n99\n"),
        (&format!("{fixed}, record_length: 3, skip_lines: 1}}"), latin, "top< 1\n>-1ÿ< 2\r> x\0"),
        (kinds, utf8, "H,\"1\n\"\n<R,1\n>R,x\nH,2\n<R,2\n>R,-1\n?\nT\n"),
    ];
    each(cases, |(reader, encode, marked)| {
        for processors in ["", "{sort: [n]}, "] {
            let (sandbox, [whole, skipped]) = (job(reader, processors), whole_and_skipped(marked));
            sandbox.write("in", encode(&whole));
            sandbox.run(&[], 0);
            assert_eq!(
                fs::read(sandbox.path("again")).unwrap().escape_ascii().to_string(),
                encode(&skipped).escape_ascii().to_string()
            );
            assert_eq!(litter(&sandbox), [""; 0]);
        }
    });
}

#[test]
fn line_breaks_are_counted_alike_across_every_buffer() {
    let sandbox = job("csv: {path: in.gz, types: {n: int}, footer_lines: 1}", "");
    edit(&sandbox, "job.yaml", "limit: 9, resubmit: again", "limit: unlimited, resubmit: again.gz");
    let row = |n: usize| {
        format!("{},{}{}", "é".repeat(n % 5), if n.is_multiple_of(97) { -1 } else { 1 }, ["\r\n", "\r", "\r\n"][n % 3])
    };
    let file = |rows: String| format!("a,n\n{rows}END");
    sandbox.write("in.gz", gzip(&file((0..60_000).map(row).collect())));
    sandbox.run(&[], 0);
    assert_eq!(gunzip(&sandbox.path("again.gz")), file((0..60_000).step_by(97).map(row).collect()));
}

#[test]
fn a_globs_records_are_put_under_one_header() {
    let sandbox = job("csv: {path: in/*, types: {n: int}}", "");
    sandbox.write("in/1", "a,n\nfine,1\n");
    sandbox.write("in/2", "n,a\n-1,no line break");
    sandbox.write("in/3", "Other title\na;n\nb, c;-2\nshort\n\"q\"\"\";-3\n");
    let done = sandbox.cli(&["run", "job.yaml"], 0);
    assert_eq!(sandbox.read("again"), "n,a\n-1,no line break\n-2,\"b, c\"\n-3,\"q\"\"\"\n");
    assert_mentions(&done.stderr, &["in/3, line 4 is left out", "under the preamble of in/2"]);
}

#[test]
fn a_record_is_there_once_and_a_group_not_at_all() {
    let sandbox = job("jsonl: {path: in}", "{explode: {field: n}}, ");
    sandbox.write("in", "{\"n\": [1, 2]}\n{\"n\": [-1, 3, -2]}\n");
    sandbox.run(&[], 0);
    assert_eq!(sandbox.read("again"), "{\"n\": [-1, 3, -2]}\n");

    let sandbox = job(CSV, "{group: {by: [a], set: {n: sum(n)}}}, ");
    sandbox.write("in", "a,n\nb,1\nb,-5\nc,x\n");
    assert_mentions(&sandbox.cli(&["run", "job.yaml"], 0).stderr, &["`resubmit` lacks 1 skipped item"]);
    assert_eq!(sandbox.read("again"), "a,n\nc,x\n");
}

#[test]
fn it_is_there_after_a_failure_and_the_same_after_any_kill() {
    let [whole, skipped] = whole_and_skipped("a,n\n<b,1\n>c,x\n<d,2\n>e,-1\n<f,3\n>g,-2\nEND\n");
    let prepare = || {
        let sandbox = job("csv: {path: in, types: {n: int}, footer_lines: 1}", "{throttle: 999999}, ");
        edit(&sandbox, "job.yaml", "csv: {path: out.csv}", "sql: {db: out.db, table: t, create: true}");
        sandbox.write("in", &whole);
        sandbox
    };
    let sandbox = prepare();
    edit(&sandbox, "job.yaml", "limit: 9", "limit: 2");
    sandbox.run(&[], 1);
    assert_eq!(sandbox.read("again"), skipped.replace("g,-2\n", ""));
    edit(&sandbox, "job.yaml", "limit: 2", "limit: 3");
    sandbox.restart(&[], 0);
    assert_eq!(sandbox.read("again"), skipped);

    each(["files-written:2", "chunk-committed:2", "files-finished:1", "publishing:1", "renamed:1"], |point| {
        let sandbox = prepare();
        kill_at(&sandbox, &["run", "job.yaml"], point);
        sandbox.restart(&[], 0);
        assert_eq!((sandbox.read("again"), litter(&sandbox)), (skipped.clone(), Vec::new()));
    });
}

#[test]
fn a_record_that_has_changed_since_is_never_taken_for_the_skipped_one() {
    let sandbox = job(CSV, "{sort: [n]}, ");
    sandbox.write("in", "a,n\nb,x\nc,1\n");
    edit(&sandbox, "job.yaml", "n > 0", "nn > 0");
    sandbox.run(&[], 1);
    edit(&sandbox, "job.yaml", "nn > 0", "n > 0");
    edit(&sandbox, "in", "b,x\n", "");
    assert_mentions(sandbox.restart(&[], 1).message(), &["in, line 2 has changed since it was skipped"]);
}

#[test]
fn other_readers_are_refused_at_load() {
    each(["range: {from: 1, to: 2}", "json: {path: in}", "xlsx: {path: in}", "run: {command: 'true'}"], |reader| {
        let refusal = job(reader, "").cli(&["validate", "job.yaml"], 2).stderr;
        assert_mentions(&refusal, &["job.yaml:", "`resubmit`", "`fixed_width`"]);
    });
}

#[test]
fn neither_file_of_skips_replaces_an_input_or_the_job() {
    let paths =
        [("in/2.csv", "input"), ("./in/../in/1.csv", "input"), ("job.yaml", "job file"), ("out.csv", "same target")];
    each(paths, |(path, role)| {
        for option in ["rejects", "resubmit"] {
            let sandbox = job("csv: {path: in/*.csv, types: {n: int}}", "");
            edit(&sandbox, "job.yaml", "resubmit: again", &format!("{option}: {path}"));
            ["in/1.csv", "in/2.csv"].iter().for_each(|name| sandbox.write(name, "n\n1\n"));
            assert_mentions(sandbox.run(&[], 1).message(), &[role]);
            assert_eq!([sandbox.read("in/1.csv"), sandbox.read("in/2.csv")], ["n\n1\n"; 2]);
            sandbox.cli(&["validate", "job.yaml"], 0);
        }
    });
}

#[test]
fn a_glob_passes_over_earlier_rejects_but_would_read_what_is_resubmitted() {
    let sandbox = job("csv: {path: in/*.csv, types: {n: int}}", "");
    sandbox.write("in/1.csv", "n\n1\n-1\n");
    edit(&sandbox, "job.yaml", "resubmit: again", "rejects: in/bad.csv");
    for _ in 0..2 {
        sandbox.run(&[], 0).assert_counts("load", "totals", &[("read", 2)]);
    }
    edit(&sandbox, "job.yaml", "rejects: in/bad.csv", "resubmit: in/again.csv");
    assert_mentions(sandbox.run(&[], 1).message(), &["in/again.csv", "input"]);
}
