//! The pane under the schedules, about the selected slot and its job; and the slots that a backfill would run.

use std::time::Duration;

use ratatui::{
    Frame,
    layout::{Margin, Rect},
    text::Line,
    widgets::Paragraph,
};

use super::{
    definition::diagnostics,
    text::{fit, gap, span, wrapped},
    theme,
    times::slot_time,
};
use crate::{
    console::{
        backfill::Foresight,
        schedule_rows::{ScheduleRow, slot_story},
        state::App,
    },
    domain::{
        schedule::{Slot, SlotStatus, Time},
        text::{counted, grouped, shorten},
    },
    schedule::{Action, Entry, Standing},
};

const FORESEEN_LINES: usize = 6;

pub(super) fn draw(frame: &mut Frame, area: Rect, app: &App, row: ScheduleRow) {
    let room = usize::from(area.width - 4);
    let mut title = theme::title(row.name(), "");
    let lines = match (row, app.selected_slot()) {
        (ScheduleRow::Refused(refused), _) => diagnostics(&refused.message, room),
        (_, Some((job, time, slot))) => {
            let zone = job.schedule.timetable.zone;
            title.push_span(span(format!(" · {} {}", zone.clock(time).format("%a"), zone.label(time)), theme::PLAIN));
            [slot_lines(app, job, time, slot, room), job_lines(app, job, room)].concat()
        }
        (ScheduleRow::Job(job, _), None) => job_lines(app, job, room),
    };
    let inner = theme::pane(frame, area, title, false);
    frame.render_widget(Paragraph::new(lines), inner.inner(Margin::new(1, 0)));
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
        let cause = app.snapshot.slot_cause.as_ref().filter(|_| app.has_extra()).and_then(|cause| cause.lines().next());
        lines.extend(cause.into_iter().flat_map(|cause| wrapped(gap(0), &shorten(cause, room * 3 / 2), style, room)));
    }
    let advice = match slot.map(|slot| slot.status) {
        Some(SlotStatus::Missed) if !app.settings.read_only => "; b backfills it",
        _ => "",
    };
    let story = slot_story(job, slot).map(|story| format!("It {story}{advice}."));
    lines.extend(story.iter().flat_map(|story| wrapped(gap(0), story, theme::PLAIN, room)));
    lines
}

fn deadline(app: &App, job: &Standing, time: Time, slot: &Slot) -> Option<(String, ratatui::style::Style)> {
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

/// For the backfill's form.
pub(super) fn foresight(foresight: &Result<Foresight, String>, room: usize) -> Vec<Line<'static>> {
    let Foresight { slot_count, entries } = match foresight {
        Ok(foresight) => foresight,
        Err(fault) => return wrapped(gap(2), fault, theme::WARNING, room),
    };
    let verb = |entry: &Entry| match entry.action {
        Action::Run => "to run",
        Action::Restart => "to restart",
        Action::Done => "done before",
        _ => "in the way",
    };
    let count = |wanted: &&str| entries.iter().filter(|entry| verb(entry) == *wanted).count() as u64;
    let counts = ["to run", "to restart", "done before", "in the way"].iter().filter(|verb| count(verb) > 0);
    let counts: String = counts.map(|verb| format!(" · {} {verb}", grouped(count(verb)))).collect();
    let among = if entries.len() < *slot_count { format!(", of the first {}", entries.len()) } else { String::new() };
    let summary = format!("{}{counts}{among}", counted(*slot_count as u64, "slot"));
    let acted_on: Vec<&Entry> = entries.iter().filter(|entry| entry.action != Action::Done).collect();
    let line = |entry: &&Entry| {
        let day = entry.zone.clock(entry.slot).format("%a");
        let text =
            format!("  {day} {}  {}", entry.zone.label(entry.slot), entry.reason.as_deref().unwrap_or(verb(entry)));
        Line::from(fit(vec![span(text, theme::PLAIN)], room))
    };
    let mut lines = wrapped(gap(2), &summary, theme::STRONG, room);
    lines.extend(acted_on.iter().take(FORESEEN_LINES).map(line));
    lines.extend((acted_on.len() > FORESEEN_LINES).then(|| Line::styled("  …", theme::FAINT)));
    lines
}
