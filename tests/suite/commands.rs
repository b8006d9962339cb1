//! What the commands print, as transcripts, and what `logs` and `purge` promise.

use std::process::Stdio;

use crate::{
    cases::{await_line, each, edit, files_under, steps_job},
    sandbox::{Sandbox, assert_mentions},
};

const ORDERS: &str = "
    description: Loads the day's orders
    params:
      day: {type: date, identifying: true}
    steps:
      - id: fetch
        run: echo fetched 5 lines
      - id: load
        chunk:
          size: 2
          read:
            csv: {path: orders.csv, types: {qty: int, price: decimal}}
          process:
            - filter: qty > 0
            - set: {total: qty * price}
          write:
            - csv: {path: out.csv}
          skip: {limit: 1}
          sums: {total: total}
      - id: any_skips
        decision:
          cases: {SKIP_FOUND: skip_count > 0}
          otherwise: CLEAN
        on: {SKIP_FOUND: warn, CLEAN: end}
      - id: warn
        run: echo some orders were skipped
    ";

fn orders() -> Sandbox {
    let sandbox = Sandbox::with_job(ORDERS);
    sandbox.write("orders.csv", "sku,qty,price\nnut,3,1.10\nbolt,two,0.25\nnail,0,0.05\nscrew,4,free\nhook,1,12.00\n");
    sandbox
}

/// Each command with its standard output, its standard error (marked `2>`) and its exit code.
fn transcript(sandbox: &Sandbox, commands: &[&str]) -> String {
    let mut text = String::new();
    for command in commands {
        let finished = Sandbox::finish(sandbox.command(&command.split(' ').collect::<Vec<_>>()));
        let stderr: String =
            finished.stderr.lines().map(|line| format!("2> {line}").trim_end().to_string() + "\n").collect();
        text += &format!("$ batch-tui {command}\n{stderr}{}[exit {}]\n\n", finished.stdout, finished.code.unwrap());
    }
    let filters = [
        (r"\d{4}-\d\d-\d\dT[\d:.]+Z", "[instant]"),
        (r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d", "YYYY-MM-DD hh:mm:ss"),
        (r"\d\d:\d\d:\d\d", "hh:mm:ss"),
        (r"\b\d+\.\ds\b", "N.Ns"),
        (r#"("(reading|processing|writing|waiting)": )[\d.]+"#, "$1[seconds]"),
        (r"(_seconds\{.*\}) [\d.]+", "$1 [seconds]"),
    ];
    let text = text.replace(sandbox.path("").to_str().unwrap(), "[folder]/");
    filters.iter().fold(text, |text, (old, new)| regex::Regex::new(old).unwrap().replace_all(&text, *new).into())
}

#[test]
fn a_failure_and_its_restart() {
    let sandbox = orders();
    let mut text = transcript(&sandbox, &["list", "run job.yaml day=2026-03-04", "skips job"]);
    edit(&sandbox, "orders.csv", "free", "0.10");
    let after =
        ["restart job", "list", "list job --status failed --limit 1", "show 2", "logs 1", "logs 2 warn", "skips 2"];
    text += &transcript(&sandbox, &after);
    text += &transcript(&sandbox, &["metrics", "purge --older-than 0s --dry-run", "purge --older-than 0s", "list"]);
    insta::assert_snapshot!(text);
}

#[test]
fn json() {
    let commands = [
        "preview job.yaml load day=2026-03-04 --limit 1 --json",
        "run job.yaml day=2026-03-04 --json",
        "list --json",
        "skips 1 --json",
    ];
    insta::assert_snapshot!(transcript(&orders(), &commands));
}

#[test]
fn looking_before_running() {
    let sandbox = orders();
    let commands =
        ["validate job.yaml", "preview job.yaml load day=2026-03-04", "graph job.yaml", "graph job.yaml --mermaid"];
    insta::assert_snapshot!(transcript(&sandbox, &commands));
    assert_eq!(files_under(&sandbox.path("")), ["job.yaml", "orders.csv"]);
}

#[test]
fn help() {
    insta::assert_snapshot!(transcript(&Sandbox::new(), &["--help", "run --help", "restart --help"]));
}

#[test]
fn mistakes() {
    let sandbox = orders();
    sandbox.write(
        "bad.yaml",
        sandbox.read("job.yaml").replace("size:", "sise:").replace("SKIP_FOUND: warn", "SKIP_FOUND: wran"),
    );
    sandbox.run(&["day=2026-03-04"], 1);
    let commands = [
        "run absent.yaml",
        "validate bad.yaml job.yaml",
        "run job.yaml",
        "run job.yaml day=tomorrow",
        "preview job.yaml lod day=2026-03-04",
        "preview job.yaml fetch day=2026-03-04",
        "show 9",
        "show jbo",
        "logs 1 lod",
        "restart 1 day=2026-03-05",
        "restart 1 --from lod",
        "rerun 1",
        "stop 1",
        "abandon 1",
        "restart 1",
        "list --status broken",
        "purge --older-than 90",
        "lsit",
    ];
    insta::assert_snapshot!(transcript(&sandbox, &commands));
}

#[test]
fn a_job_file_without_a_terminal_is_run() {
    let sandbox = steps_job(&["{id: a, run: touch ran}"]);
    sandbox.cli(&["job.yaml"], 0);
    assert!(sandbox.exists("ran"));
}

#[test]
fn preview_calls_a_program_only_when_asked() {
    let sandbox = orders();
    edit(&sandbox, "job.yaml", "- filter: qty > 0", "- run: touch called; cat");
    sandbox.cli(&["preview", "job.yaml", "load", "day=2026-03-04", "--limit", "1"], 0);
    assert!(!sandbox.exists("called"));
    assert_eq!(
        sandbox.json(&["preview", "job.yaml", "load", "day=2026-03-04", "--limit", "1", "--call"], 0)[0]["total"],
        3.3
    );
}

#[test]
fn a_closed_pipe_is_no_error() {
    let sandbox = steps_job(&["{id: a, run: seq 9}"]);
    let commands = [
        "run job.yaml",
        "list",
        "show 1 --json",
        "logs 1",
        "metrics",
        "graph job.yaml",
        "schema",
        "completions bash",
        "--help",
    ];
    each(commands, |command| {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut command = sandbox.command(&command.split(' ').collect::<Vec<_>>());
        assert_eq!(command.stdout(writer.try_clone().unwrap()).stderr(writer).status().unwrap().code(), Some(0));
    });
}

#[test]
fn logs_follow_ends_with_the_execution() {
    let sandbox =
        steps_job(&["{id: a, run: 'echo first; echo > began; until [ -e go ]; do sleep 0.01; done; echo last'}"]);
    let _running = sandbox.spawn(&["run", "job.yaml"]);
    await_line(&sandbox, "began");
    let following = sandbox.command(&["logs", "job", "--follow"]).stdout(Stdio::piped()).spawn().unwrap();
    sandbox.write("go", "");
    assert_mentions(&String::from_utf8(following.wait_with_output().unwrap().stdout).unwrap(), &["first\n", "last\n"]);
}

fn repository_bytes(sandbox: &Sandbox) -> u64 {
    files_under(&sandbox.path("state"))
        .iter()
        .map(|file| sandbox.path("state").join(file).metadata().unwrap().len())
        .sum()
}

#[test]
fn a_log_is_capped_and_purge_gives_its_space_back() {
    let sandbox =
        steps_job(&["{id: a, run: 'echo beginning; yes $(printf %0999d 0) | head -c 60000000; echo; echo ending'}"]);
    sandbox.run(&[], 0);
    assert!(repository_bytes(&sandbox) < 30_000_000);
    let log = sandbox.cli(&["logs", "job"], 0).stdout;
    assert!(log.contains("beginning\n") && log.contains("ending\n"));
    sandbox.cli(&["purge", "--older-than", "0s"], 0);
    assert!(repository_bytes(&sandbox) < 500_000);
}

#[test]
fn purge_keeps_what_is_still_needed() {
    let sandbox = Sandbox::with_job(
        "
        params: {k: {type: int, identifying: true, increment: true}, ok: {type: bool, default: true}}
        steps:
          - {id: call, job: {file: child.yaml}}
          - {id: mark, set: {k: params.k, before: previous.context.k}, promote: [k]}
          - {id: check, assert: params.ok}
        ",
    );
    sandbox.write("child.yaml", "name: child\nsteps: [{id: a, sleep: 0ms}]");
    let ids = || {
        sandbox
            .json(&["list"], 0)
            .as_array()
            .unwrap()
            .iter()
            .map(|listed| listed["id"].as_u64().unwrap())
            .collect::<Vec<_>>()
    };
    sandbox.run(&["ok=false"], 1);
    sandbox.run(&["ok=false"], 1);
    sandbox.cli(&["abandon", "job"], 0);
    sandbox.run(&[], 0);
    sandbox.cli(&["purge", "--older-than", "1h"], 0);
    sandbox.cli(&["purge", "--older-than", "0s", "--dry-run"], 0);
    assert_eq!(ids(), [6, 5, 4, 3, 2, 1]);
    sandbox.cli(&["purge", "--older-than", "0s"], 0);
    assert_eq!(ids(), [2, 1]);
    sandbox.cli(&["run", "job.yaml", "k=3"], 4);
    sandbox.cli(&["run", "job.yaml", "k=2"], 6);
    let next = sandbox.run(&[], 0);
    assert_eq!((&next.0["id"], &next.step("mark")["context"]), (&7.into(), &serde_json::json!({"k": 4, "before": 3})));
    sandbox.cli(&["restart", "1", "ok=true"], 0);
}

#[test]
fn a_parameter_given_as_an_option_and_a_misspelt_sum_are_named() {
    let sandbox =
        crate::cases::chunk_job(&["read: {range: {from: 1, to: 3}}", "write: [{discard: {}}]", "sums: {total: m}"]);
    assert_mentions(&sandbox.cli(&["run", "job.yaml", "--day", "2026-01-01"], 2).stderr, &["day=VALUE"]);
    assert_mentions(&sandbox.cli(&["preview", "job.yaml", "load"], 1).stderr, &["`m`"]);
}

#[test]
fn a_folder_or_a_bare_name_in_the_place_of_a_job_file_is_explained() {
    let sandbox = Sandbox::new();
    sandbox.write("jobs/a.yaml", "name: a\nsteps: [{id: a, sleep: 0s}]");
    for command in ["run", "validate", "graph"] {
        assert_mentions(&sandbox.cli(&[command, "jobs"], 2).stderr, &["error: jobs is a folder", "jobs/NAME.yaml"]);
    }
    for command in ["run", "validate", "test"] {
        assert_mentions(&sandbox.cli(&[command, "a"], 2).stderr, &["error: there is no file a"]);
    }
}

#[test]
fn a_suggested_command_can_be_typed_as_it_stands() {
    let sandbox = Sandbox::new();
    sandbox.write("in.csv", "id\n1\n");
    let drafted = sandbox.cli(&["new", "in.csv", "--output", "Ann's (new).yaml"], 0);
    assert_mentions(&drafted.stderr, &[r"batch-tui 'Ann'\''s (new).yaml'"]);
    assert_mentions(&sandbox.cli(&["init", "my demo"], 0).stdout, &["batch-tui 'my demo/jobs/split.yaml'"]);
}

#[test]
fn help_on_an_unknown_command_names_that_command() {
    assert_mentions(&Sandbox::new().cli(&["help", "nope"], 2).stderr, &["'nope'"]);
}
