//! A made-up history at a fixed time, in place of the watcher.

use std::{path::Path, sync::Arc};

use chrono::{DateTime, TimeDelta, Utc};

use crate::{
    console::{
        advice::Advice,
        catalog::{Checked, JobFile, JobRow},
        records::Records,
        skip_groups,
        snapshot::{Log, LogLine, Page, Query, Snapshot},
        tree::Tree,
    },
    definition::{Job, Registry, briefs},
    domain::{Decision, Failure, JobExecution, Metrics, Progress, Skip, Status, StepExecution, Value},
    repository::{PastRun, Unfinished},
};

const ORDERS: &str = r#"name: orders
description: Load the day's orders
params:
  date: {type: date, identifying: true, description: The day to load}
  db: {default: shop.db}
steps:
  - {id: fetch, run: 'true'}
  - id: validate # rejects what can't be loaded
    run: check "$DAY"
    env:
      DAY: ${{ params.date }}
  - id: any_skips
    decision: {cases: {SKIP_FOUND: skip_count > 0}, otherwise: CLEAN}
    on: {SKIP_FOUND: fan_out, CLEAN: celebrate}
  - {id: celebrate, run: 'true', next: report}
  - id: fan_out
    split:
      tell: [{id: notify, run: 'true'}]
      store:
        - id: load
          partition: {list: [{name: eu}, {name: us}, {name: 東京}, {name: rest}]}
          run: 'true'
  - {id: report, run: 'true'}
"#;

/// Seconds after #42 began.
pub fn at(seconds: i64) -> DateTime<Utc> {
    "2026-12-25T02:10:00Z".parse::<DateTime<Utc>>().unwrap() + TimeDelta::seconds(seconds)
}

pub fn checked(source: &str) -> Checked {
    Checked::of(&Job::parse(source.into(), Path::new("/jobs/orders.yaml"), &Registry::new()).unwrap())
}

pub fn orders() -> Checked {
    checked(ORDERS)
}

pub fn step(name: &str, status: Status, (start, end): (i64, i64), read: u64, skipped: u64) -> StepExecution {
    let metrics = Metrics {
        read_count: read,
        write_count: read - skipped,
        write_skip_count: skipped,
        commit_count: read / 1000,
        rollback_count: skipped,
        ..Metrics::default()
    };
    let fraction = (read > 0).then_some(read as f64 / 40_000.0);
    StepExecution {
        id: read as i64,
        name: name.into(),
        status,
        exit_status: status.to_string(),
        started_at: at(start),
        ended_at: (!status.is_running()).then(|| at(end)),
        metrics,
        totals: metrics,
        execution_id: 42,
        partition_of: name.contains(':').then_some(1),
        progress: Progress {
            counts_items: read > 0,
            fraction,
            skip_limit: Some(10).filter(|_| read > 0),
            ..Progress::default()
        },
        ..StepExecution::default()
    }
}

pub fn execution(id: i64, status: Status) -> JobExecution {
    let start = (id - 42) * if id > 40 { 600 } else { 43_200 };
    JobExecution {
        id,
        instance_id: id.min(41),
        job: "orders".into(),
        status,
        exit_status: status.to_string(),
        params: [("date", Value::from("2026-12-25"))].into_iter().collect(),
        context: [("batch", Value::Int(7))].into_iter().collect(),
        started_at: at(start),
        ended_at: (!status.is_running()).then(|| at(start + 20 + id * id % 7 * 25 + 42)),
        restart_of: (id == 42).then_some(41),
        is_restarted: id == 41,
        identifying: vec!["date".into()],
        file: "/jobs/orders.yaml".into(),
        ..JobExecution::default()
    }
}

/// #42, a minute in: at work, or failed in the partition `us`.
pub fn snapshot(status: Status, query: Query) -> Snapshot {
    use Status::{Completed, Failed, Stopped};
    let (job, is_running) = (orders(), status.is_running());
    let cause = "us.csv, line 31,207: UNIQUE constraint failed: orders.id";
    let failure = (!is_running).then(|| Failure { step: Some("load:us".into()), ..Failure::default() });
    let selected = JobExecution {
        failure,
        exit_message: (!is_running).then(|| format!("load:us: {cause}")),
        ..execution(42, status)
    };

    let mut load = step("load", status, (14, 62), 88_000, 3);
    load.progress.partitions = Some((0, 4));
    let mut us = step("load:us", status, (14, 62), 31_000, 3);
    (us.exit_message, us.progress.node) = ((!is_running).then(|| cause.into()), Some("n2".into()));
    us.context.set("revenue", 1250_i64);
    let steps = vec![
        step("validate", Completed, (0, 14), 120_000, 12),
        step("notify", Completed, (14, 16), 0, 0),
        load,
        step("load:eu", Completed, (14, 49), 40_000, 0),
        us,
        step("load:東京", if is_running { status } else { Completed }, (49, 60), 17_000, 0),
    ];
    let fetch = StepExecution { execution_id: 41, ..step("fetch", Completed, (-600, -590), 0, 0) };
    let mut records = Records::after([("fetch".into(), fetch)].into());
    let reason = "skip_count (12) > 0".into();
    let decision = Decision {
        name: "any_skips".into(),
        exit_status: "SKIP_FOUND".into(),
        inputs: vec!["validate".into()],
        reason,
    };
    records.add(steps.clone(), &[decision]);

    let earlier = [(41, Failed), (40, Completed), (39, Stopped), (38, Completed), (37, Completed), (36, Completed)];
    let rows: Vec<_> =
        [selected.clone()].into_iter().chain(earlier.map(|(id, status)| execution(id, status))).collect();
    let column = |execution: &JobExecution| {
        let (size, status) = (execution.id * execution.id % 7 + 1, execution.status);
        let ran =
            [step("fetch", Completed, (0, 10), 0, 0), step("validate", status, (0, size * 3), size as u64 * 20_000, 0)];
        (execution.id, if execution.id == 42 { steps[..3].to_vec() } else { ran.to_vec() })
    };
    let skip = |line| Skip {
        step: "load:us".into(),
        source: "in/us.csv".into(),
        line,
        phase: "write".into(),
        error: "UNIQUE constraint failed: orders.id".into(),
        record: format!("{line},\"two\nlines\",9.50"),
    };
    let line = |text: &str| Arc::new(LogLine { time: at(20), step: Some("load:us".into()), text: text.into() });
    let row = |name: &str, checked, recent| JobRow {
        name: name.into(),
        file: Some(Arc::new(JobFile { path: format!("/jobs/{name}.yaml").into(), checked })),
        recent,
        ..JobRow::default()
    };
    let past = |run: &JobExecution| PastRun {
        id: run.id,
        status: run.status,
        started_at: run.started_at,
        has_failed_listener: false,
    };
    let (unfinished, skips) = (Unfinished { failed: (!is_running).into(), stopped: 1 }, [412, 9_001, 30_412].map(skip));
    Snapshot {
        query,
        jobs: Arc::new(vec![
            row("archive", Ok(orders()), Vec::new()),
            JobRow { unfinished, ..row("orders", Ok(orders()), rows.iter().map(past).collect()) },
            row("refunds", Err("error: unknown key `rn`".into()), Vec::new()),
        ]),
        running: is_running.into(),
        job: Some("orders".into()),
        tree: Arc::new(Tree::build(&job.definition.outline, Some(&selected), &records)),
        warnings: Vec::new(),
        grid: rows.iter().map(column).collect(),
        page: Arc::new(Page { rows, ..Page::default() }),
        execution: Some(selected),
        briefs: Arc::new(briefs(ORDERS)),
        definition: job.definition,
        file_has_changed: !is_running,
        advice: (!is_running)
            .then(|| Advice::Restart("keeps fetch, validate, notify; resumes load (2 of 4 partitions)".into())),
        skip_causes: skips.iter().map(skip_groups::cause).collect(),
        skips: skips.into(),
        log: Arc::new(Log {
            lines: ["connected", "\x1b[31mred\x07\tand 東京", "retrying"].map(line).into(),
            dropped: 0,
        }),
        slot_cause: Some(format!("load:us: {cause}")),
        slot_advice: Some(Advice::Restart(String::new())),
        ..Snapshot::default()
    }
}
