//! `due`, `schedules`, `pause` and the gauges, on a clock that `--now` sets.

use chrono::{TimeDelta, Utc};

use crate::{
    sandbox::{Sandbox, assert_mentions},
    slots::{NIGHTLY, PAGE, WORK, at, brief},
};

const NONE: [&str; 0] = [];
const DAY: &str = r#"params: {day: {type: date, default: "${{ current_date }}", identifying: true}}"#;

fn nightly(more: &str, top: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.scheduled("job", &format!("{NIGHTLY}, {more}"), top, WORK);
    sandbox
}

#[test]
fn a_slot_is_the_clock_of_its_run_its_children_its_restart_and_its_rerun() {
    let (sandbox, clock) = (Sandbox::new(), "{id: clock, set: {now: current_timestamp, day: current_date}}");
    sandbox.scheduled(
        "job",
        NIGHTLY,
        "timezone: Asia/Tokyo",
        &format!("{WORK}, {clock}, {{id: kid, job: {{file: kid.yaml}}}}"),
    );
    sandbox.write("jobs/kid.yaml", format!("name: kid\ntimezone: Asia/Tokyo\nsteps: [{clock}]"));
    sandbox.write("jobs/job.03-01.bad", "");
    assert_eq!(sandbox.due("03-01 12:00", 1), ["job 02-28 17:00 run FAILED"]);
    sandbox.remove("jobs/job.03-01.bad");
    for command in ["restart", "rerun"] {
        sandbox.cli(&[command, "job"], 0);
        for job in ["job", "kid"] {
            let shown = sandbox.json(&["show", job], 0);
            let context =
                &shown["steps"].as_array().unwrap().iter().find(|step| step["name"] == "clock").unwrap()["context"];
            assert_eq!((&shown["slot"], &context["day"]), (&"2025-02-28T17:00:00.000Z".into(), &"2025-03-01".into()));
            assert!(context["now"].as_str().unwrap().starts_with("2025-02-28T17:00:00"));
        }
    }
    assert_eq!(sandbox.json(&["schedules", "--now", &at("03-01 12:00")], 0)[0]["last_execution_id"], 4);
}

#[test]
fn mistakes_are_located() {
    let sandbox = Sandbox::new();
    sandbox.write("short.txt", "2025-03-01\n1.3.2025\n");
    for (yaml, words) in [
        ("schedule: {cron: 0 0 30 2 *}", &["job.yaml:2:18", "never fires"][..]),
        ("schedule:\n  cron: */5 * * * *", &["job.yaml:3", "double quotes"]),
        ("schedule:\n  cron: @daily", &["job.yaml:3", "double quotes"]),
        ("schedule: {cron: '*/90 * * * *'}", &["job.yaml:2:18", "every 90 minutes"]),
        ("schedule: {cron: 0 */48 * * *}", &["job.yaml:2:18", "every 48 hours"]),
        ("schedule: 0 2 * * *", &["job.yaml:2:11", "such as `cron: ...`"]),
        ("schedule: {catch_up: 1d}", &["job.yaml:2", "`cron` is missing"]),
        ("schedule: {cron: '@daily', start: 25-03-01}", &["job.yaml:2:35", "2026-12-25"]),
        ("schedule: {cron: '@daily', deadline: 4}", &["job.yaml:2:38", "not a duration"]),
        ("schedule: {cron: '@daily', catch_up: 9999999y}", &["job.yaml:2:38", "100 years"]),
        ("schedule: {cron: '${{ env.WHEN }}'}", &["job.yaml:2:18", "no templates"]),
        ("schedule: {cron: '@daily', except: gone.txt}", &["job.yaml:2:36", "gone.txt"]),
        ("schedule: {cron: '@daily', except: short.txt}", &["job.yaml:2:36", "line 2", "1.3.2025"]),
        ("schedule: {cron: '@daily', after: job}", &["job.yaml:2", "circle"]),
        ("schedule: {cron: '@daily', restart: {limit: 1}}\nrestartable: false", &["job.yaml:2", "restartable"]),
        ("schedule: {cron: '@daily'}\nparams: {region: {}}", &["job.yaml:2", "`region` needs a default"]),
    ] {
        sandbox.job(&format!("{yaml}\nsteps: [{{id: a, sleep: 0s}}]"));
        assert_mentions(&sandbox.cli(&["validate", "job.yaml"], 2).stderr, words);
    }
    sandbox.job("steps: [{id: a, sleep: 0s, listeners: {on_late: page}}]");
    assert_mentions(&sandbox.cli(&["validate", "job.yaml"], 2).stderr, &["the job's `listeners`"]);
    sandbox
        .job("schedule: {cron: '@daily'}\nlisteners: {on_late: page}\nsteps: [{id: a, set: {b: previous.context.b}}]");
    assert_mentions(&sandbox.cli(&["validate", "job.yaml"], 0).stderr, &["without `in_order`", "without a `deadline`"]);
    sandbox
        .job("schedule: {cron: '@daily'}\nparams: {a: {default: eu, identifying: true}}\nsteps: [{id: a, sleep: 0s}]");
    assert_mentions(&sandbox.cli(&["validate", "job.yaml"], 0).stderr, &["only the first will run"]);
}

#[test]
fn a_file_of_holidays_is_read_as_people_save_it() {
    let text = "\u{feff}# Holidays\r\n2025-03-02 \r\n\r\n\t2025-03-03 # Carnival";
    for bytes in
        [text.into(), text.replace("\r\n", "\r").into_bytes(), text.encode_utf16().flat_map(u16::to_le_bytes).collect()]
    {
        let sandbox = nightly("catch_up: 7d, except: holidays.txt", "");
        sandbox.write("jobs/holidays.txt", bytes);
        let listed = sandbox.json(&["due", "--dry-run", "--now", &at("03-04 12:00")], 0);
        assert_eq!(brief(&listed), ["job 03-01 02:00 run", "job 03-04 02:00 run"]);
    }
}

#[test]
fn an_edit_replays_nothing_and_neither_does_a_clock_that_is_set_back() {
    let sandbox = nightly("catch_up: 7d", "");
    sandbox.write("jobs/job.03-01.bad", "");
    sandbox.due("03-02 12:00", 1);
    let edited = "cron: 0 6 * * *, start: 2025-02-01, catch_up: 90d, deadline: 1d, restart: {limit: 1, after: 0s}";
    sandbox.scheduled("job", edited, PAGE, WORK);
    assert_eq!([sandbox.due("03-01 12:00", 0), sandbox.due("03-02 13:00", 0)].concat(), NONE);
    assert_eq!(sandbox.due("03-03 12:00", 0), ["job 03-03 06:00 run COMPLETED"]);
}

#[test]
fn slots_go_on_while_a_file_is_broken_or_gone_but_not_while_it_has_no_schedule() {
    let sandbox = nightly("catch_up: 7d", "");
    let sound = sandbox.read("jobs/job.yaml");
    sandbox.due("03-01 12:00", 0);
    sandbox.write("jobs/job.yaml", "");
    sandbox.due("03-02 12:00", 1);
    sandbox.remove("jobs/job.yaml");
    sandbox.due("03-03 12:00", 0);
    assert!(!sandbox.cli(&["metrics"], 0).stdout.contains("late_slots{"));
    sandbox.write("jobs/job.yaml", &sound);
    sandbox.due("03-03 13:00", 0);
    sandbox.write("jobs/job.yaml", format!("name: job\nsteps: [{WORK}]"));
    sandbox.due("03-05 12:00", 0);
    sandbox.write("jobs/job.yaml", &sound);
    sandbox.due("03-06 12:00", 0);
    assert_eq!(sandbox.lines("jobs/job.days"), ["03-01", "03-02", "03-03", "03-06"]);
}

#[test]
fn what_is_broken_is_reported_and_stops_nothing_else() {
    let sandbox = nightly("", "");
    sandbox.scheduled("twin", NIGHTLY, "", WORK);
    sandbox.write("jobs/old/twin.yml", sandbox.read("jobs/twin.yaml"));
    sandbox.scheduled("hen", &format!("{NIGHTLY}, after: egg, deadline: 1h"), PAGE, WORK);
    sandbox.scheduled("egg", &format!("{NIGHTLY}, after: [job, hen]"), "", WORK);
    sandbox.scheduled("ancient", "cron: '* * * * *', start: 2020-01-01", "", WORK);
    sandbox.scheduled("picky", NIGHTLY, "params: {n: {default: '1', check: params.n = '2'}}", WORK);
    sandbox.write("jobs/settings.yaml", "colour: blue");
    sandbox.write("jobs/.draft.yaml", "name: [");
    std::os::unix::fs::symlink("..", sandbox.path("jobs/old/up")).unwrap();
    let errors = sandbox.cli(&["due", "--now", &at("03-01 12:00")], 1).stderr;
    assert_mentions(
        &errors,
        &["twin.yml", "hen → egg → hen", "a later `start`", "picky for 2025-03-01 02:00 UTC can't start"],
    );
    assert_eq!(errors.lines().count(), 5, "{errors}");
    assert_eq!(sandbox.json(&["list"], 0).as_array().unwrap().len(), 1);
    assert_mentions(&sandbox.read("jobs/hen.pages"), &["is late", "circle"]);
}

#[test]
fn a_slot_that_waits_for_a_missed_one_runs_after_its_backfill_or_is_missed_and_reported() {
    let sandbox = nightly("", "");
    sandbox.scheduled("close", &format!("{NIGHTLY}, after: job, catch_up: 3d, in_order: true"), PAGE, WORK);
    assert_eq!(sandbox.due("03-03 12:00", 0)[3..], [1, 2, 3].map(|day| format!("close 03-0{day} 02:00 waiting")));
    let quiet = sandbox.cli(&["due", "--now", &at("03-03 13:00")], 0);
    assert_eq!(quiet.stdout + &quiet.stderr, "");
    assert_mentions(
        &sandbox.cli(&["schedules", "--now", &at("03-03 13:00")], 0).stdout,
        &["3 waiting", "needs a backfill"],
    );
    sandbox.backfill("03-02", "03-02", &[], 0);
    assert_eq!(sandbox.due("03-04 02:01", 0)[0], "close 03-01 02:00 missed");
    assert_eq!(sandbox.lines("jobs/close.days"), ["03-02", "03-03", "03-04"]);
    assert!(matches!(&sandbox.lines("jobs/close.pages")[..], [only] if only.starts_with("2025-03-01T02:00")));
}

#[test]
fn restarts_end_at_the_limit_and_on_late_gets_the_cause_once() {
    let sandbox = nightly("restart: {limit: 2, after: 0s}, deadline: 4h", PAGE);
    sandbox.write("jobs/job.03-01.bad", "");
    assert_eq!(
        sandbox.due("03-01 02:00", 1),
        ["run", "restart", "restart"].map(|action| format!("job 03-01 02:00 {action} FAILED"))
    );
    assert_eq!(sandbox.due("03-01 05:59", 0), NONE);
    assert_eq!(
        [sandbox.due("03-01 06:00", 0), sandbox.due("03-01 07:00", 0)].concat(),
        ["job 03-01 02:00 late FAILED"]
    );
    assert!(
        matches!(&sandbox.lines("jobs/job.pages")[..], [only] if only.contains("#3 failed") && only.contains("code 1"))
    );
    let gauge = |count| format!("batch_tui_job_late_slots{{job_name=\"job\"}} {count}\n");
    let next = "batch_tui_job_next_slot_timestamp_seconds{job_name=\"job\"} 1740880800\n";
    assert_mentions(&sandbox.cli(&["metrics"], 0).stdout, &[&gauge(1), next, "\nbatch_tui_scheduler_last_look"]);
    sandbox.remove("jobs/job.03-01.bad");
    sandbox.cli(&["restart", "job"], 0);
    assert_mentions(&sandbox.cli(&["metrics"], 0).stdout, &[&gauge(0)]);
}

#[test]
fn an_on_late_that_fails_is_shown_without_its_secret_and_fails_nothing() {
    let listener =
        r#"listeners: {on_late: [sh, -c, 'echo "$0 $1" >&2; exit 7', "${{ secrets.PAGER }}", "${{ params.day }}"]}"#;
    let mut sandbox = nightly("deadline: 1h", &format!("{listener}\n{DAY}"));
    sandbox.env.push(("PAGER".into(), "hunter2".into()));
    let now = at("03-01 12:00");
    assert_mentions(&sandbox.cli(&["due", "--now", &now], 0).stderr, &["code 7: *** 2025-03-01"]);
    assert_mentions(&sandbox.cli(&["schedules", "--now", &now], 0).stdout, &["COMPLETED", "code 7: *** 2025-03-01"]);
}

#[test]
fn an_instance_with_a_slots_identifying_values_stands_for_it() {
    let sandbox = nightly("catch_up: 7d", DAY);
    sandbox.cli(&["run", "jobs/job.yaml", "day=2025-03-01"], 0);
    let today = format!("jobs/job.{}.bad", Utc::now().format("%m-%d"));
    sandbox.write(&today, "");
    sandbox.cli(&["run", "jobs/job.yaml", "day=2025-03-02"], 1);
    sandbox.remove(&today);
    let foreseen = brief(&sandbox.json(&["due", "--dry-run", "--now", &at("03-03 12:00")], 0));
    assert_eq!(foreseen, ["job 03-01 02:00 done COMPLETED", "job 03-02 02:00 restart", "job 03-03 02:00 run"]);
    let done = sandbox.due("03-03 12:00", 0);
    assert_eq!(
        done,
        ["01 02:00 done", "02 02:00 restart", "03 02:00 run"].map(|entry| format!("job 03-{entry} COMPLETED"))
    );
}

#[test]
fn a_slot_that_was_done_by_hand_is_neither_missed_nor_late_nor_kept_waiting() {
    let sandbox = nightly("catch_up: 2d, deadline: 12h, after: other", &format!("{DAY}\n{PAGE}"));
    sandbox.scheduled("other", "cron: 0 1 3 * *, start: 2025-03-01", "", "{id: a, run: 'false'}");
    for day in 1..=3 {
        sandbox.cli(&["run", "jobs/job.yaml", &format!("day=2025-03-0{day}")], 0);
    }
    let listed = &sandbox.json(&["schedules", "--now", &at("03-03 12:00")], 0)[0];
    assert_eq!((&listed["late"], &listed["missed"], &listed["last_execution_id"]), (&0.into(), &0.into(), &3.into()));
    let report = sandbox.due("03-03 12:00", 1);
    assert_eq!(report[..3], [1, 2, 3].map(|day| format!("job 03-0{day} 02:00 done COMPLETED")));
    assert_eq!([&report[3..], &sandbox.due("03-03 23:00", 0)].concat(), ["other 03-03 01:00 run FAILED"]);
    assert!(!sandbox.exists("jobs/job.pages"));
}

#[test]
fn a_pause_misses_its_slots_and_holds_back_older_ones() {
    let sandbox = Sandbox::new();
    let [yesterday, later] = [-1, 3].map(|days| (Utc::now() + TimeDelta::days(days)).date_naive());
    sandbox.scheduled("job", &format!("cron: '@daily', start: {yesterday}, catch_up: 9d"), "", WORK);
    sandbox.write("jobs/plain.yaml", format!("name: plain\nsteps: [{WORK}]"));
    assert_mentions(&sandbox.cli(&["pause", "jbo"], 2).stderr, &["did you mean `job`"]);
    assert_mentions(&sandbox.cli(&["pause", "plain"], 2).stderr, &["no schedule"]);
    sandbox.cli(&["pause", "job"], 0);
    let actions = || {
        let report = sandbox.json(&["due", "--now", &format!("{later}T12:00:00Z")], 0);
        report.as_array().unwrap().iter().map(|entry| entry["action"].as_str().unwrap().to_string()).collect::<Vec<_>>()
    };
    assert_eq!(actions(), ["missed", "missed", "missed", "waiting", "waiting"]);
    sandbox.cli(&["resume", "jobs/job.yaml"], 0);
    assert_eq!(actions(), ["run", "run"]);
}

#[test]
fn a_command_wins_over_a_folder_of_its_name_unless_it_stands_alone() {
    let sandbox = nightly("", "");
    sandbox.write("schedules/empty", "");
    assert_mentions(&sandbox.cli(&["schedules", "jobs"], 0).stdout, &["daily at 02:00"]);
    assert_mentions(&sandbox.cli(&["--db", "other.db", "schedules"], 2).stderr, &["terminal", "schedules FOLDER"]);
    assert_mentions(&sandbox.cli(&["due", "nowhere"], 2).stderr, &["nowhere is not a folder"]);
}

#[test]
fn a_slot_overtakes_only_one_that_waits_for_a_failure() {
    for (spoilt, code, order) in [("none", 0, &["03-01", "03-02", "03-03"][..]), ("03-01", 1, &["03-02", "03-03"])] {
        let sandbox = nightly("catch_up: 7d", DAY);
        sandbox.scheduled("next", &format!("{NIGHTLY}, catch_up: 7d, after: [job]"), "", WORK);
        sandbox.cli(&["run", "jobs/job.yaml", "day=2025-03-02"], 0);
        sandbox.write(&format!("jobs/job.{spoilt}.bad"), "");
        sandbox.due("03-03 12:00", code);
        assert_eq!(sandbox.lines("jobs/next.days"), order);
    }
}
