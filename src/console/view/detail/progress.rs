//! How far a job or a step has got, and what it has counted.

use std::time::Duration;

use ratatui::text::Line;

use super::page::Page;
use crate::{
    console::{
        state::App,
        tree::{Row, RowState},
        view::{
            text::{gap, span, sparkline},
            theme,
            times::{clock, when},
        },
    },
    domain::{
        JobExecution, Status, StepExecution,
        text::{counted, elapsed, grouped},
    },
};

const MOST_WAITS: usize = 3;

pub(super) fn job(page: &mut Page, app: &App, execution: &JobExecution) {
    let outline = &app.snapshot.definition.outline;
    page.facts(outline.description.clone(), theme::PLAIN);
    let waiting =
        app.snapshot.tree.rows.iter().filter_map(Row::step).filter_map(|step| Some((&step.name, step.wait.as_ref()?)));
    for (name, wait) in waiting.take(MOST_WAITS) {
        waits(page, &format!("{name} {}", wait.describe(app.now)));
    }
    let metrics = &app.snapshot.tree.metrics;
    let counts = [
        (metrics.read_count, "read"),
        (metrics.add_count, "added"),
        (metrics.write_count, "written"),
        (metrics.filter_count, "filtered"),
        (metrics.merge_count, "merged"),
        (app.skip_count(), "skipped"),
    ];
    let counts =
        counts.iter().filter(|(count, _)| *count > 0).map(|(count, word)| format!("{} {word}", grouped(*count)));
    page.facts(counts, theme::PLAIN);
    let times = [
        format!("began {}", when(app, execution.started_at)),
        execution.ended_at.map(|_| format!("took {}", elapsed(execution.duration(app.now)))).unwrap_or_default(),
        format!("instance {}", execution.instance_id),
        execution.file.file_name().unwrap_or_default().to_string_lossy().into_owned()
            + if app.snapshot.file_has_changed { " (changed since)" } else { "" },
    ];
    page.facts(times, theme::FAINT);
}

pub(super) fn step(page: &mut Page, app: &App, row: &Row, step: &StepExecution) {
    let (metrics, progress) = (&step.metrics, &step.progress);
    if let Some(wait) = &step.wait {
        waits(page, &wait.describe(app.now));
    }
    page.facts(
        progress.pass.as_ref().filter(|_| step.status != Status::Completed).map(ToString::to_string),
        theme::STRONG,
    );
    page.lines.extend(gauge(app, row, step, page.room));
    let some = |count: u64, noun: &str| if count > 0 { counted(count, noun) } else { String::new() };
    let items = |count: u64, word: &str| if count > 0 { format!("{} {word}", grouped(count)) } else { String::new() };
    let limit = progress.skip_limit.map(|limit| format!(" of {}", grouped(limit))).unwrap_or_default();
    // The limit applies to the step's attempts together.
    let totals = &step.totals;
    let [read, process, write] =
        [totals.read_skip_count, totals.process_skip_count, totals.write_skip_count].map(grouped);
    let skips =
        format!("skips {}{limit} (read {read}, process {process}, write {write})", grouped(totals.skip_count()));
    let counts = [
        row.partitions
            .map(|(done, all)| format!("{} of {} done", grouped(done), counted(all, "partition")))
            .unwrap_or_default(),
        items(metrics.add_count, "added"),
        items(metrics.merge_count, "merged"),
        some(metrics.commit_count, "commit"),
        some(metrics.rollback_count, "rollback"),
        items(metrics.retry_count, "retried"),
        if totals.skip_count() > 0 || progress.skip_limit.is_some_and(|limit| limit > 0) {
            skips
        } else {
            String::new()
        },
    ];
    page.facts(counts, theme::PLAIN);
    if totals.read_count > metrics.read_count || matches!(row.state, RowState::Kept(_)) && totals.read_count > 0 {
        let (read, written) = (grouped(totals.read_count), grouped(totals.write_count));
        page.facts([format!("{read} read and {written} written by all its attempts")], theme::PLAIN);
    }
    page.facts(progress.time.map(|time| format!("{time} for the target")), theme::PLAIN);
    if let Some(child) = step.child_id {
        page.add(span("Enter ", theme::KEY), &format!("opens the child job, #{child}"), theme::PLAIN);
    }
    let has_own_exit = !step.status.is_running() && step.exit_status != step.status.as_str();
    // A later pass reads what was spilled, in which a position means nothing to anyone.
    let is_in_input = step.status.is_running() && progress.pass.as_ref().is_none_or(|pass| pass.number == 1);
    let facts = [
        Some(row.kind.clone()),
        matches!(row.state, RowState::Kept(_)).then(|| format!("completed in #{}", step.execution_id)),
        has_own_exit.then(|| format!("exit status {}", step.exit_status)),
        progress.node.as_ref().map(|node| format!("on {node}")),
        Some(format!("began {}", clock(app, step.started_at))),
        step.ended_at.map(|_| format!("took {}", elapsed(step.duration(app.now)))),
        progress.position.as_ref().filter(|_| is_in_input).map(|position| format!("at {position}")),
    ];
    page.facts(facts.into_iter().flatten(), theme::FAINT);
}

fn waits(page: &mut Page, text: &str) {
    page.add(span("◌ ", theme::WARNING), text, theme::PLAIN);
}

/// "████████░░ 78%   646/s ▂▃▅▆▆▇   about 14s left"
fn gauge(app: &App, row: &Row, step: &StepExecution, room: usize) -> Option<Line<'static>> {
    let (mut spans, style) = (Vec::new(), theme::of(step.status));
    if let Some(fraction) =
        row.fraction.map(|done| if step.status == Status::Completed { 1.0 } else { done.clamp(0.0, 1.0) })
    {
        let size = (room / 3).min(30);
        let done = (fraction * size as f64) as usize;
        let percent = span(format!(" {}%   ", (fraction * 100.0) as u8), theme::STRONG);
        spans.extend([span("█".repeat(done), style), span("░".repeat(size - done), theme::FAINT), percent]);
    }
    if step.metrics.read_count > 0 {
        let rate = app.rates.rate(step, app.now);
        let rate = if rate < 10.0 { format!("{rate:.1}") } else { grouped(rate.round() as u64) };
        let trend: Vec<_> = app.rates.trend(step).into_iter().map(Some).collect();
        let shown = &trend[trend.len().saturating_sub(room.saturating_sub(40) / 2)..];
        spans.extend([span(format!("{rate}/s "), theme::PLAIN), span(sparkline(shown), style), gap(2)]);
    }
    spans.extend(
        app.rates.time_left(row, app.now).map(|left| span(format!("about {} left", roughly(left)), theme::PLAIN)),
    );
    (!spans.is_empty()).then(|| Line::from(spans))
}

fn roughly(time: Duration) -> String {
    match time.as_secs() {
        seconds @ ..90 => format!("{}s", seconds + 1),
        seconds @ ..5400 => format!("{} min", (seconds + 30) / 60),
        seconds => format!("{:.1} h", seconds as f64 / 3600.0),
    }
}
