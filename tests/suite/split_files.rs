//! One writer, many files.

use std::{fs, os::unix::fs::symlink, process::Command};

use crate::{
    cases::{chunk_job, csv_records, each, edit, files_under, gunzip, hidden_files, sheet_cells, steps_job},
    sandbox::{BINARY, Sandbox, assert_mentions},
};

const BY_KEY: &str = r#"csv: {path: "out/${{ file.key }}.csv", split: {by: k}}"#;

/// The items have a key `k`, given as JSON, and their number `n`.
fn splitting(writer: &str, keys: &[&str], more: &[&str]) -> Sandbox {
    let write = format!("write: [{{{writer}}}]");
    let sandbox = chunk_job(&[&["size: 2", "read: {jsonl: {path: in.jsonl}}", &write], more].concat());
    sandbox
        .write("in.jsonl", keys.iter().zip(1..).map(|(k, n)| format!("{{\"k\":{k},\"n\":{n}}}\n")).collect::<String>());
    sandbox
}

/// Every file under `out`, hidden ones too, as `name=text` with `|` for a line end.
fn written(sandbox: &Sandbox) -> Vec<String> {
    let with_text = |name: String| format!("{name}={}", sandbox.read(&format!("out/{name}")).replace('\n', "|"));
    files_under(&sandbox.path("out")).into_iter().map(with_text).collect()
}

#[test]
fn every_file_has_its_own_header_footer_and_numbers() {
    let by_both = r#"path: "out/${{ file.key }}/${{ zeros(file.number, 2) }}", split: {by: k, max_items: 2}"#;
    let layout = "header: '${{ file.key }} ${{ sum(n) }}', item: '${{ file.number }}.${{ item_number() }}'";
    let cases = [
        ("csv", "fields: n, footer: 'END ${{ file.count }}'", ["n|1|3|END 2|", "n|4|END 1|", "n|2|END 1|"]),
        ("fixed_width", "widths: {n: 2}, footer: '${{ file.key }}'", [" 1| 3|a|", " 4|a|", " 2|b|"]),
        ("json", "fields: [n]", [r#"[|{"n":1},|{"n":3}|]|"#, r#"[|{"n":4}|]|"#, r#"[|{"n":2}|]|"#]),
        ("text", layout, ["a 4|1.1|1.2|", "a 4|2.1|", "b 2|1.1|"]),
        ("xml", "header: <a>, item: '${{ n }}', footer: </a>", ["<a>|1|3|</a>|", "<a>|4|</a>|", "<a>|2|</a>|"]),
    ];
    each(cases, |(kind, options, [first, second, third])| {
        let keys = [r#""a""#, r#""b""#, r#""a""#, r#""a""#];
        let verify = "verify: {three: steps.load.context.file_count = 3}";
        let sandbox = splitting(&format!("{kind}: {{{by_both}, {options}}}"), &keys, &[verify]);
        sandbox.run(&[], 0);
        assert_eq!(written(&sandbox), [format!("a/01={first}"), format!("a/02={second}"), format!("b/01={third}")]);
    });
}

#[test]
fn each_file_is_packaged_and_all_writers_count() {
    let writers = r#"jsonl: {path: "out/${{ file.key }}.jsonl.gz", split: {by: k}}},
        {xlsx: {path: "out/${{ file.number }}.xlsx", split: {max_items: 2}}"#;
    let sandbox = splitting(&writers.replace('\n', ""), &["1.0", "2", "1"], &[]);
    assert_eq!(sandbox.run(&[], 0).step("load")["context"]["file_count"], 4);
    assert_eq!(files_under(&sandbox.path("out")), ["1.0.jsonl.gz", "1.xlsx", "2.jsonl.gz", "2.xlsx"]);
    assert_eq!(gunzip(&sandbox.path("out/1.0.jsonl.gz")), "{\"k\":1.0,\"n\":1}\n{\"k\":1,\"n\":3}\n");
    assert_eq!(["1", "2"].map(|name| sheet_cells(&sandbox.path(&format!("out/{name}.xlsx"))).len()), [3, 2]);
}

#[test]
fn a_key_that_cannot_name_a_file_is_invalid_and_older_files_are_named() {
    let long = format!("\"{}\"", "x".repeat(300));
    let keys = ["null", r#""""#, r#""..""#, r#""a/b""#, r#""a\\b""#, r#""a\u0085""#, &long, r#""東 京""#];
    let sandbox = splitting(BY_KEY, &keys, &["skip: {limit: 7, only: [invalid], rejects: out/bad.csv}"]);
    ["old.csv", "東 京.csv", "other.txt"].iter().for_each(|name| sandbox.write(&format!("out/{name}"), "older"));
    assert_mentions(&sandbox.cli(&["run", "job.yaml"], 0).stderr, &["are left: out/old.csv\n"]);
    assert_eq!(csv_records(&sandbox.read("out/bad.csv")).len(), 7);
    assert_eq!(written(&sandbox)[1..], ["old.csv=older", "other.txt=older", "東 京.csv=k,n|東 京,8|"]);
}

#[test]
fn a_function_in_the_path_leads_no_key_out_of_its_folder() {
    let writer = r#"csv: {path: "out/../out/${{ unaccent(trim(file.key)) }}/a.csv", split: {by: k}}"#;
    let sandbox = splitting(writer, &[r#"" ..""#, r#""‥／up""#, r#""é""#], &["skip: {limit: 2, rejects: bad.csv}"]);
    sandbox.run(&[], 0).assert_counts("load", "totals", &[("write", 1), ("write_skip", 2)]);
    assert_eq!(written(&sandbox), ["e/a.csv=k,n|é,3|"]);
    assert_mentions(&sandbox.read("bad.csv"), &["the key ' ..' would lead out of its folder"]);
}

#[test]
fn no_items_give_no_files() {
    let sandbox = splitting(BY_KEY, &["1"], &["process: [{filter: n = 0}]"]);
    assert_eq!(sandbox.run(&[], 0).step("load")["context"]["file_count"], 0);
    assert_eq!(fs::read_dir(sandbox.path("out")).unwrap().count(), 0);
}

#[test]
fn a_split_file_replaces_no_other_output_nor_what_the_step_needs() {
    let path = |path: &str| format!(r#"csv: {{path: "{path}", split: {{by: k}}}}"#);
    let two = |other: &str| format!("{BY_KEY}}}, {{{other}");
    let by_number = r#"csv: {path: "out/${{ file.number }}.csv", split: {max_items: 1}}"#;
    let cases = [
        (path("out/${{ lower(file.key) }}"), r#""a" "b" "A""#, "the keys 'a' and 'A' would both be written to out/a"),
        (two(&path("out/a${{ file.key }}.csv")), r#""b" "ab""#, "out/ab.csv"),
        (format!("{by_number}}}, {{{BY_KEY}"), r#""1""#, "two files would both be out/1.csv"),
        (two("csv: {path: out/all.csv}"), r#""all""#, "another output"),
        (path("${{ file.key }}.jsonl"), r#""in""#, "this step's input"),
        (path("state/${{ file.key }}"), r#""repository.db""#, "the repository"),
        (path("${{ file.key }}"), r#""state""#, "not a regular file"),
    ];
    each(cases, |(writer, keys, fault)| {
        let sandbox = splitting(&writer, &keys.split(' ').collect::<Vec<_>>(), &["skip: {limit: unlimited}"]);
        assert_mentions(sandbox.run(&[], 1).message(), &["in.jsonl, line", fault]);
        sandbox.cli(&["abandon", "job"], 0);
        assert_eq!((written(&sandbox), hidden_files(&sandbox)), (vec![], vec![]));
    });
}

#[test]
fn a_row_that_another_writer_refuses_leaves_no_trace_in_a_split() {
    let writers = r#"csv: {path: "out/${{ file.key }}${{ file.number }}", split: {by: k, max_items: 1}, header: false}},
        {text: {path: few.txt, item: "${{ zeros(item_number() * k, 1) }}"}"#;
    let sandbox = splitting(&writers.replace('\n', ""), &["1", "8", "1", "1", "3", "2"], &["skip: {limit: 2}"]);
    assert_eq!(sandbox.run(&[], 0).step("load")["context"]["file_count"], 4);
    assert_eq!(written(&sandbox), ["11=1,1|", "12=1,3|", "13=1,4|", "21=2,6|"]);
}

#[test]
fn a_restart_notices_a_staged_file_that_is_gone() {
    let sandbox = splitting(BY_KEY, &["1", "2", "null"], &[]);
    sandbox.run(&[], 1);
    let staged = hidden_files(&sandbox).into_iter().find(|file| file.ends_with(".parts/1")).unwrap();
    fs::remove_file(sandbox.path(&staged)).unwrap();
    edit(&sandbox, "in.jsonl", "null", "1");
    assert_mentions(sandbox.restart(&[], 1).message(), &["is gone or has changed"]);
    sandbox.restart(&["--from", "load"], 0);
    assert_eq!(written(&sandbox), ["1.csv=k,n|1,1|1,3|", "2.csv=k,n|2,2|"]);
}

#[test]
fn thousands_of_files_need_few_open_ones_and_a_small_checkpoint() {
    let sandbox = chunk_job(&[
        "read: {range: {from: 1, to: 6000}}",
        r#"write: [{csv: {path: "out/${{ file.key }}.csv", split: {by: n % 2000}}}]"#,
        "verify: {asked: env.GO = 'yes'}",
    ]);
    let limited = |go: &str, arguments: &str| {
        let mut command = Command::new("sh");
        let script = format!("ulimit -n 64; exec \"$0\" {arguments} --db state/repository.db");
        command
            .args(["-c", &script, BINARY])
            .env("GO", go)
            .env("BATCH_TUI_SHRINK", "1000")
            .current_dir(sandbox.path(""));
        Sandbox::finish(command).code
    };
    assert_eq!(limited("no", "run job.yaml"), Some(1));
    let stored = sandbox.sqlite("state/repository.db", "SELECT max(length(checkpoint)) FROM step_execution_context");
    assert!(stored.parse::<usize>().unwrap() < 3000, "{stored}");
    assert_eq!(limited("yes", "restart job"), Some(0));
    let mut expected: Vec<_> =
        (1..=2000).map(|n| format!("{}.csv=n|{n}|{}|{}|", n % 2000, n + 2000, n + 4000)).collect();
    expected.sort();
    assert_eq!(written(&sandbox), expected);
}

#[test]
fn a_folder_may_lie_on_another_file_system() {
    let (sandbox, elsewhere) = (splitting(BY_KEY, &["1", "2"], &[]), tempfile::tempdir_in("/dev/shm").unwrap());
    edit(&sandbox, "job.yaml", ".csv", "/data.csv");
    fs::create_dir(sandbox.path("out")).unwrap();
    symlink(elsewhere.path(), sandbox.path("out/1")).unwrap();
    sandbox.run(&[], 0);
    assert_eq!(written(&sandbox), ["1/data.csv=k,n|1,1|", "2/data.csv=k,n|2,2|"]);
}

#[test]
fn partitions_add_up_their_files_also_when_remote_and_restarted() {
    let step = r#"{id: load, partition: {range: {from: 1, to: 8, count: 2}, remote: {command: [env]}}, chunk: {size: 1,
        read: {range: {from: "${{ partition.from }}", to: "${{ partition.to }}"}}, process: [{validate: {odd: n != 7}}],
        write: [{csv: {path: "out/${{ partition.name || '-' || file.key }}", split: {by: n % 2}}}]}}"#;
    let sandbox = steps_job(&[&step.replace('\n', "")]);
    sandbox.run(&[], 1);
    edit(&sandbox, "job.yaml", "n != 7", "n != 0");
    assert_eq!(sandbox.restart(&[], 0).step("load")["context"]["file_count"], 4);
    assert_eq!(written(&sandbox), ["0-0=n|2|4|", "0-1=n|1|3|", "1-0=n|6|8|", "1-1=n|5|7|"]);

    edit(&sandbox, "job.yaml", "partition.name || '-' || ", "");
    assert_mentions(sandbox.run(&[], 1).message(), &["would both write out/{file.key}"]);
}

#[test]
fn a_path_must_fit_its_split() {
    let cases = [
        ("csv: {path: a, split: {}}", "`by`, `max_items` or both"),
        ("csv: {path: a, split: {by: k}}", "put ${{ file.key }}"),
        ("jsonl: {path: '${{ file.key }}', split: {by: k, max_items: 2}}", "put ${{ file.number }}"),
        ("csv: {path: '${{ file.key }}'}", "`file.key` has no value"),
        ("csv: {path: a, footer: '${{ file.number }}'}", "`file.number` has no value"),
        ("csv: {path: '${{ file.key }}${{ file.count }}', split: {by: k}}", "`footer`"),
        ("csv: {path: '${{ file.key }}', split: {by: file.key}}", "`file` has no value here"),
        ("csv: {path: '${{ file.name }}'}", "`number`"),
    ];
    each(cases, |(writer, fault)| {
        assert_mentions(&splitting(writer, &[], &[]).cli(&["validate", "job.yaml"], 2).stderr, &["job.yaml:", fault]);
    });
}

#[test]
fn validate_warns_of_a_partition_and_a_file_number_that_run_together() {
    let said = |between: &str| {
        let path = format!("'${{{{ partition.from }}}}{between}${{{{ file.number }}}}.csv'");
        let chunk = format!(
            "{{read: {{range: {{from: 1, to: 2}}}}, write: [{{csv: {{path: {path}, split: {{max_items: 1}}}}}}]}}"
        );
        let job = format!("steps: [{{id: a, partition: {{range: {{from: 1, to: 2, count: 2}}}}, chunk: {chunk}}}]");
        Sandbox::with_job(&job).cli(&["validate", "job.yaml"], 0).stderr
    };
    assert_mentions(&said(""), &["warning", "one file would be lost"]);
    assert!(!said("-").contains("warning"));
}
