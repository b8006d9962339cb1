//! `due` and `scheduler` side by side, killed, and on the real clock.

use chrono::{TimeDelta, Utc};
use rustix::process::{Pid, Signal, kill_process};

use crate::{
    dice::{Dice, seeds},
    sandbox::{Sandbox, until},
    slots::{NIGHTLY, PAGE, WAIT, WORK, at},
};

const WEEK: [&str; 5] = ["03-01", "03-02", "03-03", "03-04", "03-05"];
const ALONE: &str = "{id: alone, run: 'mkdir $BATCH_JOB.busy; sleep 0.02; rmdir $BATCH_JOB.busy'}";

fn chain() -> Sandbox {
    let (sandbox, rules) =
        (Sandbox::new(), format!("{NIGHTLY}, catch_up: 7d, deadline: 1h, restart: {{limit: 9, after: 0s}}"));
    sandbox.scheduled("first", &format!("{rules}, in_order: true"), PAGE, &format!("{ALONE}, {WORK}"));
    sandbox.scheduled("second", &format!("{rules}, after: first"), PAGE, &format!("{ALONE}, {WORK}"));
    sandbox
}

/// Calls `due` until all is done, and checks that it was done once. Gives the number of calls of `on_late`.
fn finish(sandbox: &Sandbox) -> usize {
    until("every slot to complete", || {
        Sandbox::finish(sandbox.command(&["due", "--now", &at("03-05 12:00")]));
        let left = "SELECT count(*) FROM slot WHERE status <> 'COMPLETED' OR late_call = 'DUE'";
        (sandbox.sqlite("state/repository.db", left) == "0").then_some(())
    });
    assert_eq!(sandbox.sqlite("state/repository.db", "SELECT count(*) FROM job_instance"), "10");
    let check = |job: &str| {
        let (mut days, pages) =
            (sandbox.lines(&format!("jobs/{job}.days")), sandbox.lines(&format!("jobs/{job}.pages")));
        days.sort();
        assert_eq!(days, WEEK);
        assert!(
            WEEK.iter().all(|day| pages.iter().filter(|page| page[5..].starts_with(day)).count() <= 1),
            "{pages:?}"
        );
        pages.len()
    };
    check("first") + check("second")
}

#[test]
fn several_at_once_do_everything_once_and_leave_nothing() {
    let sandbox = chain();
    let mut all: Vec<_> = (0..4).map(|_| sandbox.spawn(&["due", "--now", &at("03-05 12:00")])).collect();
    all.iter_mut().for_each(|due| assert_eq!(due.exit_code(), Some(0)));
    assert_eq!([sandbox.lines("jobs/first.days"), sandbox.lines("jobs/second.days")], [WEEK; 2]);
    assert_eq!(finish(&sandbox), 10);
}

#[test]
fn a_kill_at_any_crash_point_loses_no_slot_and_repeats_none() {
    for point in ["looking:1", "looked:1", "looking:3", "looked:4", "launched:1", "late-call-claimed:1"] {
        let sandbox = chain();
        let mut due = sandbox.command(&["due", "--now", &at("03-05 12:00")]);
        due.env("BATCH_TUI_CRASH_AT", point);
        let killed = Sandbox::finish(due);
        assert!(killed.code.is_none() || killed.stderr.contains("SIGKILL"), "{point}: {}", killed.stderr);
        let pages = finish(&sandbox);
        assert!(pages == 0 || !point.starts_with("late-call"), "{point}: {pages}");
    }
}

#[test]
fn kills_at_random_moments_lose_no_slot_and_repeat_none() {
    for seed in seeds(2) {
        let (sandbox, mut dice) = (chain(), Dice::new(seed));
        for _ in 0..8 {
            let _both = [0, 1].map(|_| sandbox.spawn(&["due", "--now", &at("03-05 12:00")]));
            std::thread::sleep(std::time::Duration::from_millis(dice.below(150) as u64));
        }
        finish(&sandbox);
    }
}

#[test]
fn no_more_run_at_a_time_than_max_runs_allows() {
    let sandbox = Sandbox::new();
    let meet = "{id: a, timeout: 90s, run: 'touch in.$$; until [ $(ls in.* | wc -l) -ge 2 ]; do sleep 0.02; done'}";
    sandbox.scheduled("job", &format!("{NIGHTLY}, catch_up: 7d"), "concurrent: true", meet);
    sandbox.cli(&["due", "--max-runs", "2", "--now", &at("03-05 12:00")], 0);
    let most =
        "SELECT max((SELECT count(*) FROM job_execution WHERE start_time <= e.start_time AND end_time > e.start_time))
                FROM job_execution AS e";
    assert_eq!(sandbox.sqlite("state/repository.db", most), "2");
}

/// Daily, with the latest slot half a day ago, so that no new one comes during a test.
fn past_slots(days: i64) -> String {
    let latest = Utc::now() - TimeDelta::hours(12);
    let start = (latest - TimeDelta::days(days - 1)).date_naive();
    format!("cron: 0 {} * * *, start: {start}, catch_up: 30d", latest.format("%H"))
}

#[test]
fn a_scheduler_restarts_notices_edits_and_is_outlived_by_runs_that_hang_without_harm() {
    let sandbox = Sandbox::new();
    sandbox.scheduled("hangs", &past_slots(5), "concurrent: true", WAIT);
    let flaky = "{id: a, run: 'test -e tried || { touch tried; exit 1; }'}";
    sandbox.scheduled("flaky", &format!("{}, restart: {{limit: 1, after: 300ms}}", past_slots(1)), "", flaky);
    sandbox.scheduled("mended", &format!("{}, except: holidays.txt", past_slots(1)), "", WORK);
    let mut scheduler = sandbox.spawn(&["scheduler"]);
    let await_statuses =
        |job: &str, expected: &[&str]| until(job, || (sandbox.statuses(job) == expected).then_some(()));
    await_statuses("hangs", &["STARTED"; 3]);
    await_statuses("flaky", &["FAILED", "COMPLETED"]);
    sandbox.write("jobs/holidays.txt", "");
    await_statuses("mended", &["COMPLETED"]);
    kill_process(Pid::from_child(&scheduler.0), Signal::TERM).unwrap();
    assert_eq!(scheduler.exit_code(), Some(0));
    sandbox.write("jobs/go", "");
    await_statuses("hangs", &["COMPLETED"; 3]);
}

#[test]
fn a_backfill_waits_for_the_jobs_run() {
    let sandbox = Sandbox::new();
    sandbox.scheduled("job", NIGHTLY, "", WAIT);
    let mut due = sandbox.spawn(&["due", "--now", &at("03-02 12:00")]);
    until("the slot to start", || (sandbox.statuses("job") == ["STARTED"]).then_some(()));
    let mut backfill = sandbox.command(&["backfill", "jobs/job.yaml", "--from", "2025-03-01", "--to", "2025-03-02"]);
    backfill.stdout(std::process::Stdio::null()).stderr(std::fs::File::create(sandbox.path("said")).unwrap());
    let mut backfill = crate::sandbox::Spawned(backfill.spawn().unwrap());
    until("the backfill to wait", || sandbox.read("said").contains("waiting").then_some(()));
    sandbox.write("jobs/go", "");
    assert_eq!([due.exit_code(), backfill.exit_code()], [Some(0); 2]);
    assert_eq!(sandbox.statuses("job"), ["COMPLETED"; 2]);
}
