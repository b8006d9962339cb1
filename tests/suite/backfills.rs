//! `backfill`, what its runs see as `previous`, and child jobs that are reused.

use crate::{
    sandbox::{Sandbox, assert_mentions},
    slots::{NIGHTLY, PAGE, WORK},
};

/// Sets no watermark on 03-03, as a day without new rows doesn't.
const MARK: &str = r#"{id: mark, promote: [day],
    set: {saw: previous.context.day, day: "nullif(to_char(current_date, '%m-%d'), '03-03')"}}"#;

fn saw(sandbox: &Sandbox, job: &str) -> String {
    sandbox.json(&["show", job], 0)["steps"][0]["context"]["saw"].as_str().unwrap_or("null").into()
}

#[test]
fn it_runs_restarts_and_passes_over_as_its_dry_run_says() {
    let sandbox = Sandbox::new();
    sandbox.scheduled("job", "cron: 0 2 * * *, start: 2025-06-01, except: 2025-03-03, deadline: 1h", PAGE, WORK);
    sandbox.write("jobs/job.03-02.bad", "");
    assert_eq!(
        sandbox.backfill("03-01", "03-04", &[], 1),
        ["job 03-01 02:00 run COMPLETED", "job 03-02 02:00 run FAILED"]
    );
    assert!(sandbox.due("03-05 12:00", 0).is_empty());
    let foreseen = sandbox.backfill("03-01", "03-04", &["--dry-run"], 0);
    assert_eq!(foreseen, ["job 03-01 02:00 done COMPLETED", "job 03-02 02:00 restart", "job 03-04 02:00 run"]);
    let done = sandbox.backfill("03-01", "03-04", &["--keep-going"], 1);
    assert_eq!(done[1..], ["job 03-02 02:00 restart FAILED", "job 03-04 02:00 run COMPLETED"]);
    sandbox.cli(&["abandon", "3"], 0);
    sandbox.remove("jobs/job.03-02.bad");
    sandbox.cli(&["purge", "--older-than", "0s"], 0);
    assert_eq!(
        sandbox.backfill("03-02", "03-04", &[], 0),
        ["job 03-02 02:00 done ABANDONED", "job 03-04 02:00 done COMPLETED"]
    );
    assert_eq!(sandbox.backfill("03-02", "03-02", &["--rerun"], 0), ["job 03-02 02:00 run COMPLETED"]);
    assert!(!sandbox.exists("jobs/job.pages"));
}

#[test]
fn it_leaves_a_stopped_slot_to_restart() {
    let sandbox = Sandbox::new();
    sandbox.scheduled("job", NIGHTLY, "", "{id: approve, sleep: 0s, next: stop}");
    assert_eq!(sandbox.backfill("03-01", "03-02", &[], 3), ["job 03-01 02:00 run STOPPED"]);
    assert_eq!(sandbox.backfill("03-01", "03-02", &[], 1), ["job 03-01 02:00 waiting STOPPED"]);
}

#[test]
fn mistakes_run_nothing() {
    let sandbox = Sandbox::new();
    sandbox.scheduled("job", NIGHTLY, "params: {n: {type: int, default: '1'}}", WORK);
    for (from, to, param, words) in [
        ("2025-03-02", "2025-03-01", "n=1", "after the last"),
        ("2025-03-01", "9000-01-01", "n=1", "in the future"),
        ("01.03.2025", "2025-03-01", "n=1", "not a date"),
        ("2025-03-01", "2025-03-02", "m=1", "unknown parameter"),
        ("2025-03-01", "2025-03-02", "n=x", "parameter `n`"),
    ] {
        let refused = sandbox.cli(&["backfill", "jobs/job.yaml", "--from", from, "--to", to, param, "--keep-going"], 2);
        assert_mentions(&refused.stderr, &[words]);
    }
    assert!(sandbox.statuses("job").is_empty());
}

#[test]
fn it_sees_what_was_before_its_slot_and_winds_nothing_back_and_neither_do_its_children() {
    let sandbox = Sandbox::new();
    sandbox.scheduled(
        "job",
        "cron: 0 2 * * *, start: 2025-03-10",
        "",
        &format!("{MARK}, {{id: call, job: {{file: kid.yaml}}}}"),
    );
    sandbox.write("jobs/kid.yaml", format!("name: kid\nsteps: [{MARK}]"));
    let check = |expected: &str| assert_eq!([saw(&sandbox, "job"), saw(&sandbox, "kid")], [expected; 2]);
    sandbox.due("03-10 02:00", 0);
    for (day, expected) in [("03-02", "null"), ("03-01", "null"), ("03-03", "03-02"), ("03-04", "03-02")] {
        sandbox.backfill(day, day, &[], 0);
        check(expected);
    }
    sandbox.cli(&["rerun", "1"], 0);
    check("03-04");
    sandbox.cli(&["rerun", "3"], 0);
    check("03-01");
    sandbox.due("03-11 02:00", 0);
    check("03-10");
    sandbox.backfill("03-12", "03-12", &[], 0);
    sandbox.due("03-13 02:00", 0);
    check("03-12");
}

#[test]
fn once_the_slot_before_is_purged_it_sees_neither_a_later_nor_an_older_one() {
    let sandbox = Sandbox::new();
    sandbox.scheduled("job", NIGHTLY, "", MARK);
    sandbox.backfill("03-05", "03-07", &[], 0);
    sandbox.cli(&["purge", "--older-than", "0s"], 0);
    sandbox.backfill("03-01", "03-01", &[], 0);
    sandbox.backfill("03-06", "03-06", &["--rerun"], 0);
    assert_eq!(saw(&sandbox, "job"), "null");
    sandbox.cli(&["run", "jobs/job.yaml"], 0);
    assert_eq!(saw(&sandbox, "job"), "03-07");
}

#[test]
fn an_earlier_slots_backfill_does_not_keep_a_restarted_one_from_setting_the_watermark() {
    let sandbox = Sandbox::new();
    sandbox.scheduled("job", "cron: 0 2 * * *, start: 2025-03-10", "", &format!("{MARK}, {WORK}"));
    sandbox.write("jobs/job.03-10.bad", "");
    sandbox.due("03-10 02:00", 1);
    sandbox.backfill("03-01", "03-01", &[], 0);
    sandbox.remove("jobs/job.03-10.bad");
    sandbox.cli(&["restart", "1"], 0);
    sandbox.due("03-11 02:00", 0);
    assert_eq!(saw(&sandbox, "job"), "03-10");
}

#[test]
fn reuse_takes_a_complete_childs_exit_status_even_after_a_purge() {
    let sandbox = Sandbox::with_job("steps: [{id: call, job: {file: kid.yaml, params: {day: mon}, reuse: true}}]");
    let kid =
        "name: kid\nparams: {day: {identifying: true}}\nsteps: [{id: a, run: echo >> calls, next: {end: LOADED}}]";
    sandbox.write("kid.yaml", kid);
    for _ in 0..2 {
        assert_eq!(sandbox.run(&[], 0).step("call")["child_execution_id"], 2);
    }
    sandbox.cli(&["purge", "--older-than", "0s"], 0);
    assert_eq!(sandbox.run(&[], 0).step("call")["exit_status"], "LOADED");
    assert_eq!(sandbox.read("calls"), "\n");
}

#[test]
fn the_value_that_tells_slots_apart_can_be_given_for_one_slot_only() {
    let sandbox = Sandbox::new();
    let params = "params: {day: {type: date, default: '${{ current_date }}', identifying: true}, \
                  region: {default: eu, identifying: true}}";
    sandbox.scheduled("job", NIGHTLY, params, WORK);
    let both_days = ["backfill", "jobs/job.yaml", "--from", "2025-03-01", "--to", "2025-03-02", "day=2025-03-01"];
    assert_mentions(&sandbox.cli(&both_days, 2).stderr, &["`day`", "same identifying values"]);
    assert_eq!(
        sandbox.backfill("03-01", "03-02", &["region=us"], 0),
        ["job 03-01 02:00 run COMPLETED", "job 03-02 02:00 run COMPLETED"]
    );
    assert_eq!(sandbox.backfill("03-03", "03-03", &["day=2025-01-01"], 0), ["job 03-03 02:00 run COMPLETED"]);
}
