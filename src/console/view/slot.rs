//! The pane under the schedules, about the selected slot, its job and the job's other slots.

use std::time::Duration;

use ratatui::{
    Frame,
    layout::{Margin, Rect},
    style::Style,
    text::{Line, Span},
    widgets::Paragraph,
};

use super::{
    definition::diagnostics,
    text::{cell, fit, gap, span, width, wrapped},
    theme,
    times::slot_time,
};
use crate::{
    console::{
        schedule_rows::{ScheduleRow, slot_story, strip},
        state::App,
        viewport::Clickable,
    },
    domain::{
        schedule::{Slot, SlotStatus, Time},
        text::{counted, grouped, shorten},
    },
    schedule::Standing,
};

const CAUSE_LINES: usize = 3;
/// The list of slots needs an empty line, its heading and two rows.
const LEAST_LIST: u16 = 4;
const STATUS_WIDTH: usize = 13;
const EXECUTION_WIDTH: usize = 11;
const ENDED_WIDTH: usize = 18;

pub(super) fn draw(frame: &mut Frame, area: Rect, app: &App, row: ScheduleRow) {
    let room = usize::from(area.width - 4);
    let mut title = theme::title(row.name(), "");
    let lines = match (row, app.selected_slot()) {
        (ScheduleRow::Refused(refused), _) => diagnostics(&refused.message, room),
        (_, Some((job, time, slot))) => {
            title.push_span(span(format!(" · {}", in_full(job, time)), theme::PLAIN));
            [slot_lines(app, job, time, slot, room), job_lines(app, job, room)].concat()
        }
        (ScheduleRow::Job(job, _), None) => job_lines(app, job, room),
    };
    let inner = theme::pane(frame, area, title, false);
    let left = usize::from(inner.height).saturating_sub(lines.len()) as u16;
    frame.render_widget(Paragraph::new(lines), inner.inner(Margin::new(1, 0)));
    if let (ScheduleRow::Job(job, _), LEAST_LIST..) = (row, left) {
        list(frame, Rect { y: inner.bottom() - left + 1, height: left - 1, ..inner }, app, job);
    }
}

/// The slots of the job's strip in words, the latest first.
fn list(frame: &mut Frame, area: Rect, app: &App, job: &Standing) {
    let (slots, cursor, room) = (strip(job), app.slot_cursor(job), usize::from(area.width));
    let Some(last) = slots.len().checked_sub(1) else { return };
    let time_width = slots.iter().map(|(time, _)| width(&in_full(job, *time))).max().unwrap_or(0) + 2;
    let headings = [
        ("", 1),
        ("SLOT", time_width),
        ("STATUS", STATUS_WIDTH),
        ("EXECUTION", EXECUTION_WIDTH),
        ("ENDED", ENDED_WIDTH),
    ];
    let mut lines = vec![Line::from_iter(headings.map(|(name, width)| cell(name, width, theme::FAINT)))];
    let window = app.viewports.slots.window(slots.len(), area.height - 1, Some(last.saturating_sub(cursor)));
    for (y, at) in (area.y + 1..).zip(window.map(|row| last - row)) {
        let (time, slot) = slots[at];
        let time_cell = cell(&in_full(job, time), time_width, if slot.is_some() { theme::PLAIN } else { theme::FAINT });
        let cells = [time_cell].into_iter().chain(outcome_cells(app, job, time, slot)).collect();
        lines.push(Line::from(theme::row(cells, room, at == cursor, false)));
        app.clickables.add(Rect { y, height: 1, ..area }, Clickable::Slot(at));
    }
    frame.render_widget(Paragraph::new(lines), area);
}

/// "Fri 2026-12-25 02:00 CET"
fn in_full(job: &Standing, time: Time) -> String {
    let zone = job.schedule.timetable.zone;
    format!("{} {}", zone.clock(time).format("%a"), zone.label(time))
}

fn outcome_cells(app: &App, job: &Standing, time: Time, slot: Option<&Slot>) -> Vec<Span<'static>> {
    let Some(slot) = slot else { return vec![span("· to come", theme::FAINT)] };
    let status = format!("{} {}", slot.status.glyph(), slot.status.as_str());
    let mut cells = vec![cell(&status, STATUS_WIDTH, theme::of_slot(slot.status))];
    // A slot that never ran has the reason in the place of its execution.
    if let Some(id) = slot.execution_id {
        let ended = slot.ended_at.map(|end| slot_time(app, job.schedule.timetable.zone, end)).unwrap_or_default();
        cells.extend([cell(&format!("#{id}"), EXECUTION_WIDTH, theme::PLAIN), cell(&ended, ENDED_WIDTH, theme::FAINT)]);
    }
    let lateness = deadline(app, job, time, slot).map(|(text, style)| span(text, style));
    let lead = if lateness.is_some() { " · " } else { "" };
    cells.extend(lateness);
    cells.extend(slot_story(job, Some(slot)).map(|story| span(format!("{lead}{story}"), theme::FAINT)));
    cells
}

fn slot_lines(app: &App, job: &Standing, time: Time, slot: Option<&Slot>, room: usize) -> Vec<Line<'static>> {
    let mut lines = Vec::new();
    if let Some(slot) = slot {
        let style = theme::of_slot(slot.status);
        let mut spans =
            vec![span(format!("{} {}", slot.status.glyph(), slot.status.as_str()), style.patch(theme::STRONG))];
        spans.extend(slot.execution_id.map(|id| span(format!(" #{id}"), theme::PLAIN)));
        spans.extend(deadline(app, job, time, slot).map(|(text, style)| span(format!(" · {text}"), style)));
        spans.extend(restarts(app, job, slot).map(|text| span(format!(" · {text}"), theme::PLAIN)));
        lines.push(Line::from(fit(spans, room)));
        if let Some(cause) = app.snapshot.slot_cause.as_ref().filter(|_| app.has_extra()) {
            let style = slot.status.of_execution().map_or(theme::PLAIN, theme::of_cause);
            lines.extend(brief(cause).flat_map(|line| wrapped(gap(0), &shorten(line, room * 3 / 2), style, room)));
        }
    }
    let advice = match slot.map(|slot| slot.status) {
        Some(SlotStatus::Missed) if !app.settings.read_only => "; b backfills it",
        _ => "",
    };
    let story = slot_story(job, slot).map(|story| format!("It {story}{advice}."));
    lines.extend(story.iter().flat_map(|story| wrapped(gap(0), story, theme::PLAIN, room)));
    lines
}

/// The first line of a cause and its last ones, since a command's output ends with its error.
fn brief(cause: &str) -> impl Iterator<Item = &str> {
    let left_out = cause.lines().count().saturating_sub(CAUSE_LINES);
    cause.lines().take(1).chain(cause.lines().skip(1 + left_out))
}

fn deadline(app: &App, job: &Standing, time: Time, slot: &Slot) -> Option<(String, Style)> {
    let by = slot_time(app, job.schedule.timetable.zone, time + job.schedule.deadline?);
    match slot {
        Slot { is_late: true, .. } => Some((format!("late since {by}"), theme::BAD)),
        Slot { is_watched: true, .. } => Some((format!("late from {by}"), theme::FAINT)),
        Slot { late_reason: Some(_), status: SlotStatus::Launched(_), .. } => Some(("was late".into(), theme::WARNING)),
        _ => None,
    }
}

fn restarts(app: &App, job: &Standing, slot: &Slot) -> Option<String> {
    let (done, limit) = (slot.restart_count, job.schedule.restart?.limit);
    match job.restart_time(slot) {
        Some(time) => {
            Some(format!("restart {} of {limit} at {}", done + 1, slot_time(app, job.schedule.timetable.zone, time)))
        }
        None => (done > 0).then(|| format!("restarted {done} of {}", counted(limit.into(), "time"))),
    }
}

fn job_lines(app: &App, job: &Standing, room: usize) -> Vec<Line<'static>> {
    let zone = job.schedule.timetable.zone;
    let looked =
        job.looked_at.map_or_else(|| "yet".into(), |then| format!("since {}", slot_time(app, app.settings.zone, then)));
    let warnings = [
        job.fault.as_ref().filter(|_| job.waiting.is_empty()).map(|fault| format!("It doesn't run: {fault}")),
        job.failed_call().map(|(time, error)| format!("For {}, {error}", zone.label(time))),
        job.is_neglected(app.now).then(|| format!("No `batch-tui scheduler` or `due` has looked at it {looked}.")),
    ];
    let warnings =
        warnings.into_iter().flatten().flat_map(|text| wrapped(span("! ", theme::WARNING), &text, theme::PLAIN, room));
    warnings.chain(wrapped(gap(0), &rules(job).join(" · "), theme::FAINT, room)).collect()
}

fn rules(job: &Standing) -> Vec<String> {
    let schedule = &job.schedule;
    let count = |count: u64, word: &str| (count > 0).then(|| format!("{} {word}", grouped(count)));
    let rules = [
        count(job.late_count, "late"),
        count(job.missed_count, "missed"),
        Some(schedule.timetable.cron.in_words()),
        schedule.timetable.zone.name().map(String::from),
        (!schedule.after.is_empty()).then(|| format!("after {}", schedule.after.join(", "))),
        schedule.in_order.then(|| "in order".into()),
        schedule.catch_up.map(|catch_up| format!("catch up {}", as_written(catch_up))),
        schedule.deadline.map(|deadline| format!("deadline {}", as_written(deadline))),
    ];
    rules.into_iter().flatten().collect()
}

/// In the largest unit that fits it exactly: "90d", "36h".
fn as_written(time: Duration) -> String {
    let units = [(86_400_000, "d"), (3_600_000, "h"), (60_000, "m"), (1000, "s")];
    let (length, unit) =
        units.into_iter().find(|(length, _)| time.as_millis().is_multiple_of(*length)).unwrap_or((1, "ms"));
    format!("{}{unit}", time.as_millis() / length)
}
