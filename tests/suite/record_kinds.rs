//! Files with several kinds of record.

use serde_json::json;

use crate::{
    cases::{chunk_job, csv_records, each, edit},
    readers::{assert_reads, assert_refuses, copy_job, items},
    sandbox::{Sandbox, assert_mentions},
};

const KINDS: &str = "records: {\
    account: {starts_with: A, as: carry, columns: {account: 2-4}, types: {account: int}}, \
    entry: {matches: '^D[0-9]', columns: {amount: 2-7}, types: {amount: implied(2)}}, \
    remark: {starts_with: D, columns: {note: 2-9}}, \
    trailer: {starts_with: T, as: context, columns: {count: 2-4}, types: {count: int}}, \
    comment: {starts_with: '#', as: ignore}}";

fn statement_job(files: &[&str], keys: &[&str]) -> Sandbox {
    let read = format!("read: {{fixed_width: {{path: '*.txt', {KINDS}}}}}");
    let sandbox = chunk_job(&[&[&read, "write: [{csv: {path: out.csv}}]"], keys].concat());
    (1..).zip(files).for_each(|(number, text)| sandbox.write(&format!("{number}.txt"), text));
    sandbox
}

#[test]
fn each_kind_plays_its_part() {
    let files = ["# hi\nA001\nD000150\nDear Sir\nT002\n\nA002\n?what\nD0x\nD000005\nT009\n", "D000007\n"];
    let sandbox = statement_job(&files, &["skip: {limit: 2, rejects: bad.csv}"]);
    let execution = sandbox.run(&[], 0);
    execution.assert_counts("load", "metrics", &[("read", 4), ("read_skip", 2), ("filter", 0)]);
    assert_eq!(execution.step("load")["context"], json!({"trailer_count": 9}));
    let rows = "record,account,amount,note\nentry,1,1.50,\nremark,1,,ear Sir\nentry,2,0.05,\nentry,,0.07,\n";
    assert_eq!(sandbox.read("out.csv"), rows);
    let rejects = csv_records(&sandbox.read("bad.csv"));
    assert_eq!([&rejects[0][1], &rejects[0][4], &rejects[1][1]], ["8", "?what", "9"]);
}

#[test]
fn a_bad_record_that_is_no_item_is_never_skipped() {
    each([("Aone", "`account` record"), ("Tone", "`trailer` record")], |(bad, kind)| {
        let sandbox = statement_job(&[&format!("A001\n{bad}\nD000001\n")], &["skip: {limit: unlimited}"]);
        assert_mentions(sandbox.run(&[], 1).message(), &["1.txt, line 2", kind, "'one'"]);
    });
}

#[test]
fn csv_records_may_have_fewer_values_but_not_more() {
    let reader = |more: &str| {
        format!(
            "csv {more}records: {{a: {{starts_with: 03, as: carry, columns: [tag, id, unit]}}, \
             b: {{starts_with: 16, columns: [tag, n, note], types: {{n: int}}}}, c: {{starts_with: 17, columns: [tag]}}}}"
        )
    };
    let expected = "{record:'b',tag:'16',id:'x;y',unit:'kg',n:1,note:'two\\n\\'lines\\''} \
                    {record:'c',tag:'17',id:'z',unit:null,n:null,note:null} {record:'b',tag:'16',id:'z',unit:null,n:2,note:null}";
    let text = "03,x;y,kg\r\n16,1,\"two\n\"\"lines\"\"\"\n\n03,z\n17\n16,2";
    assert_reads((&reader(""), text, expected));
    assert_reads((&reader("delimiter: '|', "), text.replace(',', "|"), expected));
    let cases: [(_, &[&str]); 5] = [
        ("16;1;a\n", &["in, line 1", "set `delimiter`"]),
        ("03;1,5;2,5\n", &["in, line 1", "set `delimiter`"]),
        ("16,1,\"a\nb\"\n16,1,a,b\n", &["in, line 3", "found 4 fields"]),
        ("03,\"a\"b\n", &["in, line 1", "`a` record", "closing quote"]),
        ("99,\"a\n16,1\n", &["in, line 1", "still open"]),
    ];
    each(cases, |(text, words)| assert_refuses((&reader(""), text, words)));
}

#[test]
fn kinds_are_told_apart_in_records_without_line_ends() {
    let reader = "fixed_width record_length: 3, encoding: ibm500, records: {\
        a: {starts_with: A, as: carry, columns: {id: 2-3}}, d: {matches: ^D, columns: {n: 2-3}, types: {n: packed(1)}}}";
    let sandbox = copy_job(reader, b"\xc1\xf4\xf2\xc4\x25\x0d\xc4\x15\x0c");
    sandbox.run(&[], 0);
    assert_eq!(items(&sandbox), "{record:'d',id:'42',n:-25.0} {record:'d',id:'42',n:15.0}");
}

#[test]
fn a_restart_remembers_what_was_carried_and_put_in_the_context() {
    each(["\n", "\r"], |ending| {
        // The second account's record lies a frame or more before the failure.
        let entries = |count: u32| (0..count).map(|n| format!("D{n:06}{:40}{ending}", "")).collect::<String>();
        let second = format!("A002{ending}{}D0x{ending}A003{ending}{}", entries(7000), entries(10));
        let sandbox = statement_job(&[&format!("A001\n{}T777\n", entries(50)), &second], &["size: 100"]);
        sandbox.run(&[], 1).assert_counts("load", "metrics", &[("write", 7000)]);
        edit(&sandbox, "2.txt", "A002", "A009");
        assert_mentions(sandbox.restart(&[], 1).message(), &["2.txt", "changed"]);
        edit(&sandbox, "2.txt", "A009", "A002");
        edit(&sandbox, "2.txt", "D0x", "#");
        assert_eq!(sandbox.restart(&[], 0).step("load")["context"], json!({"trailer_count": 777}));
        let rows = |account, count| (0..count).map(move |n| format!("entry,{account},{}.{:02},", n / 100, n % 100));
        assert!(sandbox.read("out.csv").lines().skip(1).eq(rows(1, 50).chain(rows(2, 7000)).chain(rows(3, 10))));
    });
}

#[test]
fn kinds_that_cannot_be_are_refused() {
    let at_load = [
        ("fixed_width", "`columns`"),
        ("fixed_width columns: {x: 1}, records: {a: {starts_with: A}}", "takes the place"),
        ("csv types: {x: int}, records: {a: {starts_with: A}}", "takes the place"),
        ("csv records: {}", "empty"),
        ("csv records: {a: {columns: [x]}}", "`starts_with` or `matches`"),
        ("csv records: {a: {starts_with: A, matches: A}}", "either"),
        ("csv records: {a: {matches: '('}}", "regular expression"),
        ("csv records: {a: {starts_with: A, as: keep}}", "carry"),
    ];
    each(at_load, |(reader, word)| {
        assert_mentions(&copy_job(reader, "").cli(&["validate", "job.yaml"], 2).stderr, &[word])
    });
    let at_start: [(_, _, &[&str]); 3] = [
        ("csv records: {a: {starts_with: A, columns: [Record]}}", "", &["the record `a`", "another name"]),
        ("csv records: {a: {starts_with: A, columns: [x, X]}}", "", &["the record `a`", "repeated"]),
        ("csv records: {a: {starts_with: A, columns: [x], types: {y: int}}}", "", &["the record `a`", "missing `y`"]),
    ];
    each(at_start, assert_refuses);
}
