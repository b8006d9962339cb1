//! What the file writers write, byte for byte, and when it appears.

use std::fs;

use calamine::Data;

use crate::{
    cases::{chunk_job, each, edit, gunzip, hidden_files, sheet_cells, steps_job},
    sandbox::{Sandbox, assert_mentions},
};

const TYPED: &str = "t,n,d,b,day\né,-1,1.50,yes,4.3.2026\n\"a,\"\"b\",,,,\n";

fn write_job(writers: &str, input: &str) -> Sandbox {
    let types = if input == TYPED { "{n: int, d: decimal, b: bool, day: date}" } else { "{}" };
    let read = format!("read: {{csv: {{path: in.csv, types: {types}}}}}");
    let sandbox = chunk_job(&[&read, &format!("write: [{writers}]")]);
    sandbox.write("in.csv", input);
    sandbox
}

#[test]
fn text_formats() {
    let json = "{\"t\":\"é\",\"n\":-1,\"d\":1.50,\"b\":true,\"day\":\"2026-03-04\"}\n\
                {\"t\":\"a,\\\"b\",\"n\":null,\"d\":null,\"b\":null,\"day\":null}\n";
    let cases: &[(&str, &str, &[u8])] = &[
        ("csv: {path: out}", TYPED, "t,n,d,b,day\né,-1,1.50,true,2026-03-04\n\"a,\"\"b\",,,,\n".as_bytes()),
        ("csv: {path: out, delimiter: ';', header: false}", "a,b\n\"1,2\",3;4\n", b"1,2;\"3;4\"\n"),
        (
            "csv: {path: out, line_ending: crlf, encoding: windows-1252, footer: 'é,\"'}",
            "a\n€\n",
            b"a\r\n\x80\r\n\xe9,\"\r\n",
        ),
        ("csv: {path: out, footer: 'N=${{ steps.load.write_count }}'}", "a,b\n", b"a,b\nN=0\n"),
        ("csv: {path: out}", "a,b\n=1,\"x\ry\"\n", b"a,b\n=1,\"x\ry\"\n"),
        (
            "csv: {path: out, escape_formulas: true}",
            "a,b,c,d,e,f\n=1,+1,-1,@a,'q,x=\n",
            b"a,b,c,d,e,f\n'=1,'+1,'-1,'@a,''q,x=\n",
        ),
        (
            "fixed_width: {path: out, widths: {d: 6, t: 5, b: 5}}",
            TYPED,
            "  1.50é    true \n      a,\"b      \n".as_bytes(),
        ),
        ("fixed_width: {path: out, widths: {a: 2}, line_ending: crlf, footer: END}", "a\n1\n", b"1 \r\nEND\r\n"),
        ("fixed_width: {path: out, widths: {a: 4, b: 1}, units: bytes}", "a,b\né,x\n", "é  x\n".as_bytes()),
        ("fixed_width: {path: out, widths: {a: 3}, units: bytes, encoding: shift_jis}", "a\n山\n", b"\x8e\x52 \n"),
        (
            "fixed_width: {path: out, widths: {a: 4}, units: bytes, encoding: utf-16be}",
            "a\né\n",
            b"\xfe\xff\0\xe9\0 \0\n",
        ),
        ("jsonl: {path: out}", TYPED, json.as_bytes()),
        ("jsonl: {path: out}", "a\n\\\t\u{1}\n", b"{\"a\":\"\\\\\\t\\u0001\"}\n"),
    ];
    each(cases, |(writer, input, expected)| {
        let sandbox = write_job(&format!("{{{writer}}}"), input);
        sandbox.run(&[], 0);
        assert_eq!(
            fs::read(sandbox.path("out")).unwrap().escape_ascii().to_string(),
            expected.escape_ascii().to_string()
        );
    });
}

#[test]
fn an_item_that_one_writer_cannot_take_is_left_out_of_all() {
    let cases = [
        ("fixed_width: {path: out, widths: {a: 2}}", "wide"),
        ("fixed_width: {path: out, widths: {a: 9}}", "\"x\ny\""),
        ("fixed_width: {path: out, widths: {a: 2}, units: bytes}", "éa"),
        ("fixed_width: {path: out, widths: {a: 2}, units: bytes, encoding: ascii}", "é"),
        ("csv: {path: out, encoding: windows-1252}", "日本"),
        ("xlsx: {path: out}", &"x".repeat(32768)),
    ];
    each(0..cases.len(), |case| {
        let (writer, cell) = cases[case];
        let sandbox = write_job(&format!("{{csv: {{path: all.csv}}}}, {{{writer}}}"), &format!("a\nok\n{cell}\nok\n"));
        assert_mentions(sandbox.run(&[], 1).message(), &["line 3", "`a`"]);
        edit(&sandbox, "job.yaml", "write:", "skip: {limit: 1, only: [invalid]}\n      write:");
        sandbox.restart(&[], 0).assert_counts("load", "totals", &[("read", 3), ("write", 2), ("write_skip", 1)]);
        assert_eq!(sandbox.read("all.csv"), "a\nok\nok\n");
    });
}

#[test]
fn when_routes_items_and_one_that_no_writer_takes_is_invalid() {
    let sandbox = chunk_job(&[
        "read: {range: {from: 1, to: 6}}",
        "write: [{csv: {path: a/b/even.csv}, when: n % 2 = 0}, {csv: {path: thirds.csv.gz}, when: n % 3 = 0}, {discard: {}, when: n = 1}]",
        "skip: {limit: 1}",
        "sums: {total: n}",
    ]);
    let run = sandbox.run(&[], 0);
    run.assert_counts("load", "metrics", &[("read", 6), ("write", 5), ("write_skip", 1), ("commit", 1)]);
    assert_eq!(run.step("load")["context"]["total"], 16);
    assert_eq!(sandbox.read("a/b/even.csv"), "n\n2\n4\n6\n");
    assert_eq!(gunzip(&sandbox.path("thirds.csv.gz")), "n\n3\n6\n");
    assert_eq!(sandbox.json(&["skips", "job"], 0)[0]["phase"], "write");
}

#[test]
fn xlsx_keeps_types_and_text_is_never_a_formula() {
    let sandbox = write_job("{xlsx: {path: out.xlsx, sheet: Data}}", TYPED);
    edit(&sandbox, "in.csv", "é", "=1+1");
    sandbox.run(&[], 0);
    let cells = sheet_cells(&sandbox.path("out.xlsx"));
    assert_eq!(cells[1][..4], [Data::String("=1+1".into()), Data::Float(-1.0), Data::Float(1.5), Data::Bool(true)]);
    assert!(matches!(cells[1][4], Data::DateTime(_)));
    assert_eq!((cells.len(), &cells[2][1]), (3, &Data::Empty));
}

#[test]
fn a_failed_step_leaves_the_older_file_and_a_step_may_replace_its_input() {
    let sandbox = chunk_job(&[
        "size: 1",
        "read: {csv: {path: n.csv, types: {n: int}}}",
        "process: [{set: {n: n * 2}}]",
        "write: [{csv: {path: n.csv}}]",
    ]);
    sandbox.write("n.csv", "n\n1\nx\n");
    sandbox.run(&[], 1);
    edit(&sandbox, "n.csv", "1\nx", "1\n2");
    sandbox.restart(&[], 0);
    assert_eq!((sandbox.read("n.csv"), hidden_files(&sandbox)), ("n\n2\n4\n".into(), vec![]));
}

#[test]
fn two_writers_or_running_steps_cannot_share_a_target() {
    let sandbox = write_job("{csv: {path: out.csv}}, {jsonl: {path: ./out.csv}}", "a\n1\n");
    let refused = Sandbox::finish(sandbox.command(&["run", "job.yaml"]));
    assert!(matches!(refused.code, Some(1 | 2)) && refused.stderr.contains("out.csv"), "{}", refused.stderr);

    let slow = "{id: slow, chunk: {size: 1, read: {range: {from: 1, to: 9999}}, process: [{throttle: 20}], write: [{csv: {path: out.csv}}]}}";
    let sandbox = steps_job(&[slow]);
    sandbox.write("other.yaml", sandbox.read("job.yaml").replace("name: job", "name: other").replace("9999", "1"));
    let _running = sandbox.spawn(&["run", "job.yaml"]);
    sandbox.await_step("slow", |step| step["metrics"]["commit_count"] != 0);
    assert_mentions(&sandbox.cli(&["run", "other.yaml"], 1).stderr, &["out.csv"]);
}
