//! Memory is bounded in bytes, whatever the items' size, number or keys.

use std::fs;

use crate::{
    cases::{await_line, chunk_job},
    sandbox::{Execution, Sandbox},
};

/// What the manual promises for `memory: 16MB`.
const MOST_MEGABYTES: u64 = 96;

/// Runs the job, with a last step that keeps the process alive until its peak has been read.
#[track_caller]
fn run_within_the_bound(sandbox: &Sandbox) -> Execution {
    let pause = "{id: pause, run: 'echo > paused; while [ -e paused ]; do sleep 0.02; done'}";
    sandbox.write("job.yaml", format!("{}    on: {{'*': pause}}\n  - {pause}\n", sandbox.read("job.yaml")));
    sandbox.cli(&["validate", "job.yaml"], 0);
    let mut running = sandbox.spawn(&["run", "job.yaml"]);
    await_line(sandbox, "paused");
    let status = fs::read_to_string(format!("/proc/{}/status", running.0.id())).unwrap();
    fs::remove_file(sandbox.path("paused")).unwrap();
    running.exit_code();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB")).unwrap();
    assert!(peak.parse::<u64>().unwrap() < MOST_MEGABYTES << 10, "{peak} kB");
    sandbox.latest().unwrap()
}

fn job(read: &str, processors: &str) -> Sandbox {
    let (read, process) = (format!("read: {read}"), format!("process: [{processors}]"));
    chunk_job(&["memory: 16MB", "threads: 32", &read, &process, "write: [{csv: {path: out.csv}}]"])
}

/// 110 MB of items.
fn wide_items(count: u64, processors: &str) -> Sandbox {
    let sandbox = job(
        &format!("{{range: {{from: 1, to: {count}}}}}"),
        &format!(
            "{{lookup: {{read: {{csv: {{path: wide.csv}}}}, match: {{key: \"'a'\"}}, take: [wide]}}}}, {processors}"
        ),
    );
    sandbox.write("wide.csv", format!("key,wide\na,{}\n", "x".repeat(110_000_000 / count as usize)));
    sandbox
}

#[test]
fn cells_of_a_megabyte() {
    let sandbox = job("{csv: {path: in.csv}}", "{set: {more: cell}}, {drop: [cell]}");
    sandbox.write("in.csv", "cell\n".to_string() + &("x".repeat(1 << 20) + "\n").repeat(110));
    run_within_the_bound(&sandbox).assert_counts("load", "totals", &[("write", 110), ("commit", 1)]);
}

#[test]
fn a_sort_of_cells_of_a_megabyte() {
    let sandbox = wide_items(110, "{sort: [n desc]}, {drop: [wide]}");
    run_within_the_bound(&sandbox);
    assert!(sandbox.read("out.csv").lines().skip(1).eq((1..=110).rev().map(|n| n.to_string())));
}

#[test]
fn one_item_that_explodes_into_far_more_than_the_bound() {
    let sandbox = job("{csv: {path: in.csv}}", "{explode: {field: list, separator: ;}}");
    sandbox.write("in.csv", format!("list,wide\n{}a,{}\n", "a;".repeat(1099), "x".repeat(100_000)));
    run_within_the_bound(&sandbox).assert_counts("load", "totals", &[("add", 1099), ("write", 1100)]);
}

#[test]
fn one_key_that_holds_all_the_items() {
    let join = "{join: {kind: inner, read: {range: {from: 1, to: 1}}, match: {n: k}}}";
    let sandbox =
        wide_items(1100, &format!("{{set: {{k: 1}}}}, {join}, {{distinct: {{by: [k], keep: last}}}}, {{select: [n]}}"));
    run_within_the_bound(&sandbox);
    assert_eq!(sandbox.read("out.csv"), "n\n1100\n");
}

#[test]
fn keys_and_distinct_values_that_fill_far_more_than_the_bound() {
    let groups = "{set: {k: n || wide}}, {group: {by: [k]}}, {group: {set: {keys: count(distinct k)}}}";
    let sandbox = wide_items(1100, groups);
    run_within_the_bound(&sandbox);
    assert_eq!(sandbox.read("out.csv"), "keys\n1100\n");
}
