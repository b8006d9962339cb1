//! The Detail tab: first what went wrong and what `r` would do, then progress and counts.

use std::time::Duration;

use ratatui::{
    layout::Rect,
    style::Style,
    text::{Line, Span},
};

use super::{
    log::log_lines,
    text::{clock, fit, gap, span, sparkline, when, wrapped},
    theme,
};
use crate::{
    console::{
        state::App,
        tree::{Absence, Row, RowState},
    },
    domain::{
        JobExecution, Status, StepExecution, StepPath,
        text::{counted, elapsed, grouped},
    },
};

const CAUSE_LINES: usize = 4;

struct Page {
    lines: Vec<Line<'static>>,
    room: usize,
}

impl Page {
    fn add(&mut self, lead: Span<'static>, text: &str, style: Style) {
        self.lines.extend(wrapped(lead, text, style, self.room));
    }

    /// Leaves out the parts that are empty.
    fn facts(&mut self, parts: impl IntoIterator<Item = String>, style: Style) {
        let parts: Vec<String> = parts.into_iter().filter(|part| !part.is_empty()).collect();
        if !parts.is_empty() {
            self.add(gap(0), &parts.join(" · "), style);
        }
    }
}

pub(super) fn lines(app: &App, area: Rect) -> Vec<Line<'static>> {
    let mut page = Page { lines: Vec::new(), room: usize::from(area.width) };
    let Some(row) = app.row() else { return page.lines };
    let Some(execution) = &app.snapshot.execution else {
        never_run(&mut page, app);
        rules(&mut page, app, row);
        return page.lines;
    };
    outcome(&mut page, app, row, execution);
    if app.has_extra() && matches!(row.state, RowState::Job(_) | RowState::Ran(_) | RowState::Decided(..)) {
        warnings(&mut page, app, row);
    }
    match &row.state {
        RowState::Job(_) => job(&mut page, app, execution),
        RowState::Ran(record) | RowState::Kept(record) => step(&mut page, app, row, record),
        RowState::Decided(decision, target) => {
            page.add(span("◆ ", theme::DECISION), &format!("{} → {target}", decision.exit_status), theme::STRONG);
            page.add(span("because ", theme::FAINT), &decision.reason, theme::PLAIN);
            if !decision.inputs.is_empty() {
                page.add(span("looked at ", theme::FAINT), &decision.inputs.join(", "), theme::PLAIN);
            }
        }
        RowState::Group(status) => {
            let how = if row.kind == "split" {
                "a split: its flows run side by side"
            } else {
                "a flow: its steps run in turn"
            };
            page.lines.push(Line::from(vec![theme::status(*status), span(format!(" · {how}"), theme::FAINT)]));
        }
        RowState::Absent(absence) => {
            let why = match absence {
                Absence::Pending => "Pending: the run has yet to get here.",
                Absence::NotReached => "Not reached: the run ended before it got here.",
                Absence::NotTaken => "Not taken: the run went another way.",
            };
            page.add(gap(0), why, theme::FAINT);
        }
    }
    rules(&mut page, app, row);
    if app.has_extra() && matches!(row.state, RowState::Job(_) | RowState::Ran(_) | RowState::Decided(..)) {
        glance(&mut page, app, usize::from(area.height));
    }
    page.lines
}

fn warnings(page: &mut Page, app: &App, row: &Row) {
    for warning in &app.snapshot.warnings {
        let step = warning.step.as_ref().filter(|step| **step != row.key);
        let text = step.map_or_else(|| warning.text.clone(), |step| format!("{step}: {}", warning.text));
        page.add(span("warning: ", theme::WARNING), &text, theme::PLAIN);
    }
}

/// Gives the room that is left to the first skips and the end of the log.
fn glance(page: &mut Page, app: &App, height: usize) {
    let (skips, log) = (&app.snapshot.skips, &app.snapshot.log);
    for skip in skips.iter().take(height.saturating_sub(page.lines.len()).max(1)) {
        let file = skip.source.rsplit('/').next().unwrap_or_default();
        let place = span(format!("{file} line {} ({}): ", grouped(skip.line), skip.phase), theme::WARNING);
        page.lines.push(Line::from(fit(vec![place, span(&skip.error, theme::PLAIN)], page.room)));
    }
    let count = height.saturating_sub(page.lines.len() + 1).min(log.lines.len());
    if count > 0 {
        page.lines.push(Line::default());
        page.lines.extend(log_lines(app, log.lines.len() - count..log.lines.len(), page.room));
    }
}

/// The cause of a failure, and the way on from it.
fn outcome(page: &mut Page, app: &App, row: &Row, execution: &JobExecution) {
    let (status, message) = match &row.state {
        RowState::Job(status) => (*status, &execution.exit_message),
        RowState::Ran(step) => (step.status, &step.exit_message),
        _ => return,
    };
    // Only the start of a long cause comes before the advice, which must never be pushed out of sight.
    let mut cause = message.iter().flat_map(|text| text.lines());
    let start = cause.by_ref().take(CAUSE_LINES).collect::<Vec<_>>().join("\n");
    if !start.is_empty() {
        page.add(
            span(format!("{} ", status.glyph()), theme::of(status)),
            &start,
            theme::of(status).patch(theme::STRONG),
        );
    }
    match app.snapshot.restart.as_ref().filter(|_| matches!(status, Status::Failed | Status::Stopped)) {
        Some(Ok(plan)) if app.settings.read_only => page.add(span("A restart ", theme::STRONG), plan, theme::PLAIN),
        Some(Ok(plan)) => page.add(span("r ", theme::KEY), plan, theme::PLAIN),
        Some(Err(why)) => page.add(span("! ", theme::WARNING), why, theme::PLAIN),
        None => {}
    }
    for line in cause {
        page.add(span("│ ", theme::FAINT), line, theme::PLAIN);
    }
}

fn job(page: &mut Page, app: &App, execution: &JobExecution) {
    let outline = &app.snapshot.definition.outline;
    page.facts(outline.description.clone(), theme::PLAIN);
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
    if app.job_row().is_some_and(|job| job.fault().is_some()) && app.snapshot.restart.is_none() {
        page.add(span("! ", theme::WARNING), "the job file is now invalid; t says why", theme::PLAIN);
    }
}

fn step(page: &mut Page, app: &App, row: &Row, step: &StepExecution) {
    let (metrics, progress) = (&step.metrics, &step.progress);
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
    page.facts(progress.time.map(|time| time.to_string()), theme::PLAIN);
    if let Some(child) = step.child_id {
        page.add(span("Enter ", theme::KEY), &format!("opens the child job, #{child}"), theme::PLAIN);
    }
    let has_own_exit = !step.status.is_running() && step.exit_status != step.status.as_str();
    let facts = [
        Some(row.kind.clone()),
        matches!(row.state, RowState::Kept(_)).then(|| format!("completed in #{}", step.execution_id)),
        has_own_exit.then(|| format!("exit status {}", step.exit_status)),
        progress.node.as_ref().map(|node| format!("on {node}")),
        Some(format!("began {}", clock(app, step.started_at))),
        step.ended_at.map(|_| format!("took {}", elapsed(step.duration(app.now)))),
        progress.position.as_ref().filter(|_| step.status.is_running()).map(|position| format!("at {position}")),
    ];
    page.facts(facts.into_iter().flatten(), theme::FAINT);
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

/// The element's transitions.
fn rules(page: &mut Page, app: &App, row: &Row) {
    let id = Some(StepPath(&row.key).id()).filter(|_| row.step().is_none_or(|step| step.partition_of.is_none()));
    if let Some(element) = app.snapshot.definition.outline.all_elements().find(|element| Some(&*element.id) == id) {
        let rules = element.on.iter().map(|(pattern, target)| format!("on {pattern} → {target}"));
        page.facts(rules.chain(element.next.iter().map(|target| format!("next → {target}"))), theme::FAINT);
    }
}

fn never_run(page: &mut Page, app: &App) {
    if !app.settings.read_only {
        page.add(span("t ", theme::KEY), "starts this job", theme::PLAIN);
    }
    page.facts(app.snapshot.definition.outline.description.clone(), theme::PLAIN);
    let file = app.snapshot.job_row(app.snapshot.job.as_deref()).and_then(|job| job.file.as_ref());
    for param in file.and_then(|file| file.checked.as_ref().ok()).iter().flat_map(|job| &job.params) {
        let about = [Some(super::overlay::traits(param)), param.description.clone()];
        page.add(
            span(format!("{} ", param.name), theme::ACCENT),
            &about.into_iter().flatten().collect::<Vec<_>>().join(" · "),
            theme::FAINT,
        );
    }
}
