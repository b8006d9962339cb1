//! The Schedule view: a row for each job, those that need someone first.

use ratatui::{
    Frame,
    layout::{Constraint, Layout, Rect},
    style::{Modifier, Style},
    text::{Line, Span},
    widgets::Paragraph,
};

use super::{
    slot,
    text::{cell, fit, gap, span, width},
    theme,
    times::slot_time,
};
use crate::{
    console::{
        commands::Pane,
        schedule_rows::{COMING_SLOTS, Health, ScheduleRow, strip},
        state::{App, Subject},
    },
    domain::{Status, schedule::SlotStatus, text::grouped},
    schedule::Standing,
};

const STATE: usize = 8;
const SHORTEST_STRIP: usize = 7;
const LONGEST_STRIP: usize = 22;

pub(super) fn draw(frame: &mut Frame, area: Rect, app: &App) {
    let rows = app.schedule_rows();
    let cursor = app.schedule_cursor(&rows);
    let least_detail = if rows.is_empty() || area.height < 14 { 0 } else { (area.height / 4).max(7) };
    let wanted = if least_detail == 0 { usize::MAX } else { rows.len() + 3 };
    let height = wanted.min(usize::from(area.height - least_detail)) as u16;
    let [list, detail] = Layout::vertical([Constraint::Length(height), Constraint::Fill(1)]).areas(area);
    let inner = theme::pane(frame, list, title(app, &rows), true);
    let Some(selected) = rows.get(cursor) else { return frame.render_widget(Paragraph::new(nothing(app)), inner) };

    let window = app.viewports.schedules.window(rows.len(), inner.height.saturating_sub(1), Some(cursor));
    app.clickables.add_rows(Rect { y: inner.y + 1, height: 1, ..inner }, Pane::Main, window.clone());
    let columns = Columns::fitting(app, &rows[window.clone()], usize::from(inner.width));
    let lines = window.map(|at| columns.line(app, rows[at], at == cursor));
    frame.render_widget(Paragraph::new([columns.header()].into_iter().chain(lines).collect::<Vec<_>>()), inner);
    theme::scrollbar(frame, list, &app.viewports.schedules);
    if app.viewports.schedules.last_top() > 0 {
        let place = format!("{} of {}", grouped(cursor as u64 + 1), grouped(rows.len() as u64));
        theme::footnote(frame, list, Line::from(span(place, theme::FAINT)));
    }
    if least_detail > 0 {
        slot::draw(frame, detail, app, *selected);
    }
}

/// "Schedule · 1 late · 7 fine"
fn title(app: &App, rows: &[ScheduleRow]) -> Line<'static> {
    let mut title = theme::title("Schedule", app.filter(Subject::Schedules));
    for alike in rows.chunk_by(|one, next| one.health() == next.health()) {
        let (health, count) = (alike[0].health(), grouped(alike.len() as u64));
        title.extend([span(" · ", theme::FAINT), span(format!("{count} {}", health.word()), look_of(health).1)]);
    }
    title
}

fn nothing(app: &App) -> Vec<Line<'static>> {
    let lines: &[&str] = match app.filter(Subject::Schedules) {
        "" => &[" No job here has a schedule. This gives one:", "", "   schedule:", "     cron: 0 2 * * mon-fri"],
        _ => &[" No match. Esc clears it."],
    };
    lines.iter().map(|line| Line::styled(*line, theme::FAINT)).collect()
}

fn look_of(health: Health) -> (&'static str, Style) {
    let of_status = |status: Status| (status.glyph(), theme::of(status));
    match health {
        Health::Broken | Health::Late => ("!", theme::BAD.patch(theme::STRONG)),
        Health::Failed => of_status(Status::Failed),
        Health::Stopped => of_status(Status::Stopped),
        Health::Unreported => ("!", theme::WARNING),
        Health::Missed => (SlotStatus::Missed.glyph(), theme::WARNING),
        Health::Waiting => (SlotStatus::Waiting.glyph(), theme::WARNING),
        Health::Running => of_status(Status::Started),
        Health::Paused => ("‖", theme::WARNING),
        Health::Fine => of_status(Status::Completed),
        Health::New => ("·", theme::FAINT),
    }
}

/// Widths. One that is 0 is left out.
struct Columns {
    room: usize,
    name: usize,
    words: usize,
    strip: usize,
    last: usize,
    next: usize,
}

impl Columns {
    /// The name and the next slot get their room first, then the words, the strip and the last slot's time.
    fn fitting(app: &App, rows: &[ScheduleRow], room: usize) -> Self {
        let jobs = || rows.iter().filter_map(|row| if let ScheduleRow::Job(job, _) = row { Some(*job) } else { None });
        let widest = |text: &dyn Fn(&Standing) -> String| jobs().map(|job| width(&text(job))).max().unwrap_or(0);
        let next = widest(&|job| next_text(app, job)).max(4);
        let mut left = room.saturating_sub(3 + 1 + STATE + 1 + SHORTEST_STRIP + 2 + next);
        let mut take = |wanted: usize, least: usize| {
            let given = Some(wanted.min(left)).filter(|given| *given >= least).unwrap_or(0);
            left -= given;
            given
        };
        let name =
            take(rows.iter().map(|row| width(row.name())).max().unwrap_or(0).clamp(3, (room / 4).max(16)) + 1, 1);
        let words = take(widest(&|job| job.schedule.timetable.cron.in_words()).clamp(8, 44) + 2, 10);
        let strip = SHORTEST_STRIP + take(9, 0);
        let last_width = widest(&|job| last_text(app, job)).max(4) + 2;
        let last = take(last_width, last_width);
        Self { room, name, words, strip: strip + take(LONGEST_STRIP - strip, 0), last, next }
    }

    fn header(&self) -> Line<'static> {
        // It ends above the latest slots, since a short strip is empty on its left.
        let slots = format!("{:>1$}", "SLOTS", self.strip - COMING_SLOTS);
        let columns =
            [("", 3), ("JOB", self.name + 1), ("", STATE + 1), ("SCHEDULE", self.words), (&slots, self.strip + 2)];
        let columns = columns.into_iter().chain([("LAST", self.last), ("NEXT", self.next)]);
        Line::from_iter(columns.map(|(name, width)| cell(name, width, theme::FAINT)))
    }

    fn line(&self, app: &App, row: ScheduleRow, is_selected: bool) -> Line<'static> {
        let ((glyph, style), word) = (look_of(row.health()), row.health().word());
        let mut spans = vec![span(glyph, style), gap(1), cell(row.name(), self.name, theme::PLAIN), gap(1)];
        spans.push(cell(word, STATE + 1, style));
        let mut marked = None;
        match row {
            ScheduleRow::Refused(refused) => {
                spans.push(span(refused.message.lines().next().unwrap_or_default(), theme::BAD))
            }
            ScheduleRow::Job(job, _) => {
                let words = job.schedule.timetable.cron.in_words();
                spans.extend([cell(&words, self.words.saturating_sub(1), theme::PLAIN), gap(self.words.min(1))]);
                let (glyphs, cursor) = self.strip(job, is_selected.then(|| app.slot_cursor(job)));
                marked = cursor.map(|at| spans.len() + at);
                spans.extend(glyphs);
                let next_style = if job.is_paused { theme::WARNING } else { theme::PLAIN };
                spans.extend([
                    gap(2),
                    cell(&last_text(app, job), self.last, theme::FAINT),
                    span(next_text(app, job), next_style),
                ]);
            }
        }
        // Without the usual bar, which would hide the strip's colours and its own cursor.
        let mut spans = theme::row(spans, self.room, is_selected, false);
        if let Some(slot) = marked.and_then(|at| spans.get_mut(at + 1)) {
            slot.style = slot.style.add_modifier(Modifier::REVERSED);
        }
        Line::from(fit(spans, self.room))
    }

    /// The latest slots of all rows stand in one column. Gives the cursor's place among the spans too.
    fn strip(&self, job: &Standing, cursor: Option<usize>) -> (Vec<Span<'static>>, Option<usize>) {
        let mut glyphs: Vec<Span> = strip(job).into_iter().map(|(_, slot)| theme::slot_glyph(slot)).collect();
        glyphs.resize(job.recent.len() + COMING_SLOTS, gap(1));
        let first = glyphs.len().saturating_sub(self.strip).min(cursor.unwrap_or(usize::MAX));
        let shown: Vec<Span> = glyphs.into_iter().skip(first).take(self.strip).collect();
        ([vec![gap(self.strip - shown.len())], shown].concat(), cursor.map(|at| at - first + 1))
    }
}

fn next_text(app: &App, job: &Standing) -> String {
    match job.next {
        _ if job.is_paused => "paused".into(),
        Some(next) => slot_time(app, job.schedule.timetable.zone, next),
        None => "never".into(),
    }
}

fn last_text(app: &App, job: &Standing) -> String {
    job.recent.last().map(|slot| slot_time(app, job.schedule.timetable.zone, slot.time)).unwrap_or_default()
}
