//! Spilled work: restarts inside a pass, and spills that are lost, damaged, outdated or have no room.

use std::{fs, path::PathBuf};

use crate::{
    cases::{chunk_job, each, edit, files_under, litter, run_with_file_limit},
    sandbox::{Sandbox, assert_mentions},
    sql::run_until_killed,
};

const ROWS: usize = 900;

/// It fails in its last pass, a third of the way through, unless `bad=0` is given.
fn job() -> Sandbox {
    let mut sandbox = chunk_job(&[
        "size: 50",
        "memory: 16MB",
        "scratch: scratch",
        &format!("read: {{range: {{from: 1, to: {ROWS}}}}}"),
        "process:",
        "  - set: {m: n * params.factor}",
        "  - join: {kind: inner, read: {csv: {path: other.csv, types: {n: int}}}, match: {n: n}, take: [version]}",
        "  - sort: [n desc]",
        "  - validate: {good: n != params.bad}",
        "write: [{csv: {path: out.csv}}]",
    ]);
    let params = "params: {bad: {type: int, default: 600}, factor: {type: int, default: 2}}\n";
    sandbox.write("job.yaml", sandbox.read("job.yaml") + params);
    write_other_side(&sandbox, "old");
    sandbox.env.push(("BATCH_TUI_SHRINK".into(), "500".into()));
    sandbox
}

fn write_other_side(sandbox: &Sandbox, version: &str) {
    sandbox.write("other.csv", (1..=ROWS).fold("n,version\n".to_string(), |text, n| format!("{text}{n},{version}\n")));
}

fn output_with(version: &str) -> String {
    (1..=ROWS).rev().fold("n,m,version\n".into(), |text, n| format!("{text}{n},{},{version}\n", 2 * n))
}

fn spills(sandbox: &Sandbox) -> Vec<PathBuf> {
    files_under(&sandbox.path("scratch")).iter().map(|name| sandbox.path("scratch").join(name)).collect()
}

#[track_caller]
fn assert_nothing_is_left(sandbox: &Sandbox) {
    assert_eq!(fs::read_dir(sandbox.path("scratch")).unwrap().count(), 0);
    assert_eq!(litter(sandbox), [""; 0]);
}

#[test]
fn a_restart_goes_on_in_its_pass_and_needs_no_earlier_input() {
    let sandbox = job();
    let failed = sandbox.run(&[], 1);
    failed.assert_counts("load", "totals", &[("read", ROWS as u64), ("write", 300)]);
    assert_mentions(&sandbox.cli(&["show", "job"], 0).stdout, &["time of load", "reading"]);
    fs::remove_file(sandbox.path("other.csv")).unwrap();
    sandbox.restart(&["bad=0"], 0).assert_counts("load", "metrics", &[("read", 0), ("write", 600)]);
    assert!(sandbox.read("out.csv") == output_with("old"));
    assert_nothing_is_left(&sandbox);
}

#[test]
fn a_damaged_spill_fails_the_step_until_it_is_started_over() {
    each(["removed", "cut", "zeroed", "one bit"], |damage| {
        let sandbox = job();
        edit(&sandbox, "job.yaml", "default: 600", &format!("default: {ROWS}"));
        sandbox.run(&[], 1);
        let largest = spills(&sandbox).into_iter().max_by_key(|file| file.metadata().unwrap().len()).unwrap();
        let mut bytes = fs::read(&largest).unwrap();
        match damage {
            "cut" => bytes.truncate(bytes.len() - 1),
            "zeroed" => bytes.fill(0),
            _ => *bytes.last_mut().unwrap() ^= 1,
        }
        if damage == "removed" { fs::remove_file(largest) } else { fs::write(largest, bytes) }.unwrap();
        assert_mentions(sandbox.restart(&["bad=0"], 1).message(), &["spilled", "changed"]);
        assert!(!sandbox.exists("out.csv"));
        sandbox.restart(&["bad=0", "--from", "load"], 0);
        assert!(sandbox.read("out.csv") == output_with("old"));
        assert_nothing_is_left(&sandbox);
    });
}

#[test]
fn a_processor_whose_work_is_spilled_may_not_change() {
    let edits = [
        ("n desc", "n"),
        ("n * params", "n + params"),
        ("default: 2", "default: 2"),
        ("kind: inner", "kind: left"),
        ("- sort: [n desc]", "- filter: n > 0"),
        ("- validate:", "- sort: [m]\n        - validate:"),
    ];
    each(edits, |(old, new)| {
        let sandbox = job();
        sandbox.run(&[], 1);
        edit(&sandbox, "job.yaml", old, new);
        let factor = if old == new { "factor=3" } else { "factor=2" };
        assert_mentions(sandbox.restart(&["bad=0", factor], 1).message(), &["changed"]);
        assert!(!sandbox.exists("out.csv"));
    });
}

#[test]
fn memory_threads_and_the_scratch_folder_may_change() {
    let sandbox = job();
    run_until_killed(&sandbox, "pass-ended:2");
    edit(&sandbox, "job.yaml", "memory: 16MB", "memory: 1GB\n      threads: 3");
    edit(&sandbox, "job.yaml", "scratch: scratch", "scratch: elsewhere");
    sandbox.restart(&["bad=0"], 0);
    assert!(sandbox.read("out.csv") == output_with("old"));
    assert_eq!([files_under(&sandbox.path("scratch")), files_under(&sandbox.path("elsewhere"))].concat(), [""; 0]);
}

#[test]
fn the_other_side_is_wholly_of_one_version() {
    each(["pass-ended:1", "run-written:6", "pass-ended:2", "runs-merged:3", "pass-ended:3"], |point| {
        let sandbox = job();
        run_until_killed(&sandbox, point);
        write_other_side(&sandbox, "new");
        let finished = Sandbox::finish(sandbox.command(&["restart", "job", "bad=0"]));
        match finished.code {
            Some(0) => assert!([output_with("old"), output_with("new")].contains(&sandbox.read("out.csv"))),
            _ => assert_mentions(&finished.stderr, &["other.csv", "changed"]),
        }
    });
}

#[test]
fn preview_spills_to_the_scratch_folder_and_leaves_nothing() {
    let mut sandbox = job();
    sandbox.env.push(("TMPDIR".into(), sandbox.path("missing").display().to_string()));
    assert_eq!(sandbox.json(&["preview", "job.yaml", "load", "--limit", "1"], 0)[0]["n"], ROWS);
    assert_nothing_is_left(&sandbox);
}

#[test]
fn abandoning_removes_the_spills() {
    each([None, Some("run-written:1"), Some("runs-merged:1"), Some("pass-ended:3")], |point| {
        let sandbox = job();
        match point {
            Some(point) => run_until_killed(&sandbox, point),
            None => drop(sandbox.run(&[], 1)),
        }
        assert!(!spills(&sandbox).is_empty());
        sandbox.cli(&["abandon", "job"], 0);
        assert_nothing_is_left(&sandbox);
    });
}

#[test]
fn a_full_scratch_disk_is_a_plain_error_and_a_restart_goes_on() {
    let sandbox = chunk_job(&[
        "memory: 16MB",
        "scratch: scratch",
        "read: {range: {from: 1, to: 9000}}",
        r#"process: [{set: {wide: "lpad('x', 1000, '.')"}}, {sort: [n desc]}, {drop: [wide]}]"#,
        "write: [{csv: {path: out.csv}}]",
    ]);
    let failed = run_with_file_limit(&sandbox, 2048);
    assert_eq!(failed.code, Some(1), "{}", failed.stderr);
    assert_mentions(&failed.stderr, &["can't spill", "too large", "`scratch`"]);
    sandbox.restart(&[], 0).assert_counts("load", "totals", &[("read", 9000), ("write", 9000)]);
    assert!(sandbox.read("out.csv").lines().skip(1).eq((1..=9000).rev().map(|n| n.to_string())));
    assert_nothing_is_left(&sandbox);
}

#[test]
fn partitions_spill_apart_and_restart_here_or_remotely() {
    let (here, remote) = ("", ", remote: {command: [env]}");
    each([(here, &[][..]), (remote, &[]), (remote, &["--local"])], |(place, flags)| {
        let mut sandbox = Sandbox::with_job(&format!(
            r#"
            params: {{bad: {{type: int, default: 7}}}}
            steps:
              - id: load
                partition: {{range: {{from: 1, to: 2000, count: 2}}, threads: 2{place}}}
                chunk:
                  size: 2
                  memory: 16MB
                  read: {{range: {{from: "${{{{ partition.from }}}}", to: "${{{{ partition.to }}}}"}}}}
                  process:
                    - set: {{k: n % 10}}
                    - group: {{by: [k], set: {{total: sum(n)}}}}
                    - validate: {{good: k != params.bad}}
                  write: [{{csv: {{path: "${{{{ partition.name }}}}.csv", header: false}}}}]"#
        ));
        sandbox.env.push(("BATCH_TUI_SHRINK".into(), "100".into()));
        sandbox.run(&[], 1);
        let resumed = sandbox.restart(&[&["bad=-1"], flags].concat(), 0);
        resumed.assert_counts("load", "metrics", &[("read", 0), ("write", 8)]);
        resumed.assert_counts("load", "totals", &[("read", 2000), ("merge", 1980), ("write", 20)]);
        for (file, numbers) in [("0.csv", 1..=1000), ("1.csv", 1001..=2000)] {
            let line = |k| format!("{k},{}\n", numbers.clone().filter(|n| n % 10 == k).sum::<u64>());
            assert_eq!(sandbox.read(file), (0..10).map(line).collect::<String>());
        }
        assert_eq!(litter(&sandbox), [""; 0]);
    });
}

#[test]
fn a_profile_value_that_spilled_work_has_used_may_not_change() {
    let mut sandbox = job();
    edit(&sandbox, "job.yaml", "params.factor", "profile.factor");
    sandbox.write("job.yaml", sandbox.read("job.yaml") + "profiles: {dev: {factor: 2}}\n");
    sandbox.env.push(("BATCH_TUI_PROFILE".into(), "dev".into()));
    sandbox.run(&[], 1);
    edit(&sandbox, "job.yaml", "{factor: 2}", "{factor: 3}");
    assert_mentions(sandbox.restart(&["bad=0"], 1).message(), &["changed"]);
    edit(&sandbox, "job.yaml", "{factor: 3}", "{factor: 2}");
    sandbox.restart(&["bad=0"], 0);
    assert!(sandbox.read("out.csv") == output_with("old"));
}

#[test]
fn a_failed_verify_says_that_a_restart_does_not_read_spilled_input_again() {
    let sandbox = chunk_job(&[
        "read: {csv: {path: in.csv}}",
        "process: [sort: [n]]",
        "write: [csv: {path: out.csv}]",
        "verify: {two rows: steps.load.read_count = 2}",
    ]);
    sandbox.write("in.csv", "n\nb\n");
    assert_mentions(&sandbox.cli(&["run", "job.yaml"], 1).stderr, &["two rows", "not read again", "--from"]);
    sandbox.write("in.csv", "n\nb\na\n");
    sandbox.restart(&["--from", "load"], 0);
    assert_eq!(sandbox.read("out.csv"), "n\na\nb\n");
}
