//! The `run` reader: any program's JSON lines.

use rustix::process::Signal;

use crate::{
    cases::{await_line, chunk_job, csv_records, each, edit, kill_at, signal},
    sandbox::{Sandbox, assert_mentions, is_alive, until},
};

fn job(script: &str, options: &str, keys: &[&str]) -> Sandbox {
    let read = format!("read: {{run: {{command: [sh, dump.sh], {options}}}}}");
    let sandbox = chunk_job(&[&[&read, "write: [{csv: {path: out.csv}}]"], keys].concat());
    sandbox.write("dump.sh", script);
    sandbox
}

fn dump(first: u64, last: u64) -> String {
    format!("seq {first} {last} | sed 's/.*/{{\"n\": &}}/'\n")
}

fn output(last: u64) -> String {
    (1..=last).fold("n\n".into(), |text, n| format!("{text}{n}\n"))
}

#[test]
fn lines_are_read_as_in_a_jsonl_file() {
    let script = r#"cat; echo chatter >&2
        printf '\357\273\277{"n": 1, "sum": "10.50"}\r\n\n{"n": "\377"}\nhello\n{"sum": 12345678901234567.80, "late": true}'"#;
    let sandbox = job(script, "types: {sum: decimal}", &["skip: {limit: 2, rejects: bad.csv}"]);
    sandbox.run(&[], 0);
    assert_eq!(sandbox.read("out.csv"), "n,sum,late\n1,10.50,\n,12345678901234567.80,true\n");
    let rejects = csv_records(&sandbox.read("bad.csv"));
    assert_eq!(
        [&*rejects[0][1], &rejects[0][3], &rejects[1][1], &rejects[1][4]],
        ["3", "the bytes aren't UTF-8", "4", "hello"]
    );
    assert_mentions(&sandbox.cli(&["logs", "job", "load"], 0).stdout, &["chatter"]);
}

#[test]
fn a_failure_fails_the_step_and_its_broken_last_line_is_no_record() {
    let broken = format!("{}printf '{{\"n\": 25'; echo ORA-03113 >&2; exit 3", dump(1, 2500));
    let sandbox = job(&broken, "", &["size: 1", "skip: {limit: 9}"]);
    let failed = sandbox.run(&[], 1);
    assert_mentions(failed.message(), &["exited with code 3", "ORA-03113"]);
    failed.assert_counts("load", "totals", &[("write", 2500), ("skip", 0)]);
    each([dump(2, 3000), dump(1, 2499)], |other| {
        sandbox.write("dump.sh", other);
        assert_mentions(sandbox.restart(&[], 1).message(), &["changed"]);
    });
    sandbox.write("dump.sh", dump(1, 3000));
    sandbox.restart(&[], 0);
    assert_eq!(sandbox.read("out.csv"), output(3000));
}

#[test]
fn programs_that_give_no_records() {
    let cases = [("exit 4", "exited with code 4"), ("kill -9 $$", "signal 9"), ("yes | tr -d '\\n'", "over 16 MiB")];
    each(cases, |(script, cause)| assert_mentions(job(script, "", &[]).run(&[], 1).message(), &[cause]));
    job("true", "types: {n: int}", &[]).run(&[], 0).assert_counts("load", "totals", &[("read", 0)]);
}

#[test]
fn a_stop_and_a_preview_end_the_program() {
    let sandbox = job(&format!("echo $$ > pid; {}exec sleep 600", dump(1, 25)), "columns: [n]", &["size: 10"]);
    let await_end = || {
        let pid = await_line(&sandbox, "pid").parse().unwrap();
        until("the program to end", || (!is_alive(pid)).then_some(()));
    };
    assert_eq!(sandbox.json(&["preview", "job.yaml", "load", "--limit", "3"], 0).as_array().unwrap().len(), 3);
    await_end();
    let mut process = sandbox.spawn(&["run", "job.yaml"]);
    sandbox.await_step("load", |step| step["totals"]["write_count"] == 20);
    signal(&process, Signal::TERM);
    process.exit_code();
    await_end();
    sandbox.write("dump.sh", dump(1, 30));
    sandbox.restart(&[], 0).assert_counts("load", "metrics", &[("read", 10)]);
    assert_eq!(sandbox.read("out.csv"), output(30));
}

#[test]
fn kills_lose_and_double_nothing() {
    let sandbox = job(&dump(1, 30_000), "", &["size: 7000", "process: [{throttle: 99999999}]"]);
    edit(&sandbox, "job.yaml", "csv: {path: out.csv}", "sql: {db: out.db, table: t, create: true}");
    kill_at(&sandbox, &["run", "job.yaml"], "chunk-committed:1");
    kill_at(&sandbox, &["restart", "job"], "rows-uncommitted:2");
    kill_at(&sandbox, &["restart", "job"], "chunk-committed:3");
    sandbox.restart(&[], 0);
    assert_eq!(sandbox.sqlite("out.db", "SELECT count(*), count(DISTINCT n), max(n) FROM t"), "30000|30000|30000");
}
