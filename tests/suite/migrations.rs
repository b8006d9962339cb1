//! A released repository is upgraded whole.

use crate::{
    cases::edit,
    released::copy_of,
    sandbox::{Execution, Sandbox},
};

const REPOSITORY: &str = "state/repository.db";

fn schema(sandbox: &Sandbox) -> String {
    let sql = "SELECT user_version FROM pragma_user_version UNION ALL SELECT sql FROM sqlite_schema ORDER BY 1";
    sandbox.sqlite(REPOSITORY, sql)
}

#[test]
fn a_kill_in_the_middle_of_the_upgrade_changes_nothing() {
    let sandbox = copy_of("0.1.0");
    let released = schema(&sandbox);
    let mut killed = sandbox.command(&["list"]);
    killed.env("BATCH_TUI_CRASH_AT", "migrating:1");
    assert_eq!(Sandbox::finish(killed).code, None);
    assert_eq!(schema(&sandbox), released);

    let failed = Execution(sandbox.json(&["show", "2"], 0));
    failed.assert_counts("load", "totals", &[("write", 2), ("skip", 1), ("add", 0), ("merge", 0)]);
    assert_eq!(failed.step("load")["error_kind"], "fatal");
    let fresh = Sandbox::new();
    fresh.cli(&["list"], 0);
    assert_eq!(schema(&sandbox), schema(&fresh));
    assert_eq!(sandbox.sqlite(REPOSITORY, "PRAGMA user_version"), "2");

    edit(&sandbox, "in/2026-03-02.csv", "five", "5.00");
    sandbox.restart(&[], 0).assert_counts("load", "totals", &[("write", 4), ("skip", 1)]);
}

#[test]
fn commands_that_start_together_upgrade_once() {
    let sandbox = copy_of("0.1.0");
    let mut commands: Vec<_> = (0..6).map(|_| sandbox.spawn(&["list"])).collect();
    commands.iter_mut().for_each(|command| assert_eq!(command.exit_code(), Some(0)));
}

#[test]
fn the_upgrade_tells_which_executions_were_killed() {
    let killed = "SELECT count(*), sum(was_killed) FROM job_execution";
    for (fixture, expected) in [("0.1.0", "2|0"), ("0.1.0-killed", "10|10")] {
        let sandbox = copy_of(fixture);
        sandbox.cli(&["list"], 0);
        assert_eq!(sandbox.sqlite(REPOSITORY, killed), expected);
    }
}

/// A run of 0.1.0 inserts into these without naming the columns, and reads `earlier_counts` as nine numbers.
#[test]
fn what_a_running_0_1_0_relies_on_stays_as_it_was() {
    let sandbox = copy_of("0.1.0");
    let tables = "SELECT sql FROM sqlite_schema WHERE name IN ('job', 'job_watermark', 'job_execution_params',
        'job_execution_context', 'step_execution_context', 'decision', 'skip', 'log') ORDER BY name";
    let released = sandbox.sqlite(REPOSITORY, tables);
    sandbox.restart(&[], 1);
    assert_eq!(sandbox.sqlite(REPOSITORY, tables), released);
    assert_eq!(
        sandbox.sqlite(REPOSITORY, "SELECT DISTINCT json_array_length(earlier_counts) FROM step_execution"),
        "9"
    );
}

#[test]
fn the_added_and_merged_counts_are_stored_and_shown() {
    let sandbox = Sandbox::with_job(
        "steps: [{id: a, sleep: 0s}, {id: b, assert: params.go}, {id: c, set: {n: steps.a.add_count * steps.a.merge_count}}]
params: {go: {type: bool}}",
    );
    sandbox.run(&["go=no"], 1);
    let counts = "add_count = 2, merge_count = 3, earlier_add_count = 10, earlier_merge_count = 20";
    sandbox.sqlite(REPOSITORY, &format!("UPDATE step_execution SET {counts} WHERE step_name = 'a'"));
    sandbox.latest().unwrap().assert_counts("a", "totals", &[("add", 12), ("merge", 23)]);
    assert!(sandbox.cli(&["show", "job"], 0).stdout.contains("2 added, 3 merged"));
    assert!(sandbox.cli(&["metrics"], 0).stdout.contains("metric=\"merge_count\"} 3"));
    assert_eq!(sandbox.restart(&["go=yes"], 0).step("c")["context"]["n"], 12 * 23);
}
