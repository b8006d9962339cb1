//! The list of the selected job's executions.

use ratatui::{
    Frame,
    layout::Rect,
    text::{Line, Span},
    widgets::Paragraph,
};

use super::{
    text::{cell, gap, right, span, width},
    theme,
    times::{WHEN_WIDTH, slot_time, when},
};
use crate::{
    console::{
        commands::Pane,
        state::{App, Subject},
    },
    domain::{JobExecution, text::elapsed},
};

const STATUS_WIDTH: usize = 10;
const LEAST_NOTES: usize = 10;

pub(super) fn draw(frame: &mut Frame, area: Rect, app: &App) {
    let (page, has_focus, filter) = (&app.snapshot.page, app.pane == Pane::Executions, app.filter(Subject::Executions));
    let inner = theme::pane_of(frame, area, theme::title("Executions", filter), app, Pane::Executions);
    let shown = app.snapshot.execution.as_ref().map(|execution| execution.id);
    let cursor = app.execution_id().or(shown).and_then(|id| page.position(id));
    let window = app.viewports.executions.window(page.rows.len(), inner.height, cursor);
    app.clickables.add_rows(Rect { height: 1, ..inner }, Pane::Executions, window.clone());
    if window.end < page.rows.len() {
        theme::footnote(frame, area, Line::from(span("older ↓", theme::FAINT)));
    }
    let room = usize::from(inner.width);
    let columns = Columns::fitting(app, &page.rows[window.clone()], room);
    let line =
        |at: usize| Line::from(theme::row(columns.cells(app, &page.rows[at]), room, cursor == Some(at), has_focus));
    let mut lines: Vec<Line> = window.map(line).collect();
    let empty = match shown {
        Some(_) => " No match. Esc clears it.",
        None if app.settings.read_only => " None yet.",
        None => " None yet. t starts one.",
    };
    lines.extend(page.rows.is_empty().then(|| Line::styled(empty, theme::FAINT)));
    frame.render_widget(Paragraph::new(lines), inner);
}

/// Which piece of work it is: "slot Dec 24 02:00" or "day=2026-12-25", or just the values.
fn identity(app: &App, execution: &JobExecution, with_names: bool) -> String {
    if let Some(slot) = execution.slot {
        return format!("{}{}", if with_names { "slot " } else { "" }, slot_time(app, app.settings.zone, slot));
    }
    let shown = |name: &String| {
        let value = execution.params.get_or_null(name);
        if with_names { format!("{name}={value}") } else { value.to_string() }
    };
    execution.identifying.iter().map(shown).collect::<Vec<_>>().join(" ")
}

/// Widths, each with its gap. One that is 0 is left out.
struct Columns {
    id: usize,
    identity: usize,
    with_names: bool,
    when: usize,
    time: usize,
    status: usize,
    has_notes: bool,
}

impl Columns {
    /// The identity gets its room first, then the start, the duration, the status in words, and notes.
    fn fitting(app: &App, rows: &[JobExecution], room: usize) -> Self {
        let widest = |text: &dyn Fn(&JobExecution) -> String| {
            rows.iter().map(|row| width(&text(row))).max().filter(|widest| *widest > 0).map_or(0, |widest| widest + 1)
        };
        let id = widest(&|row| format!("#{}", row.id));
        // The last column needs no gap after it.
        let mut left = (room + 1).saturating_sub(4 + id);
        let with_names = widest(&|row| identity(app, row, true)) + WHEN_WIDTH <= left;
        let identity = widest(&|row| identity(app, row, with_names)).min(left);
        left -= identity;
        let mut take =
            |wanted: usize| left.checked_sub(wanted).map_or(0, |rest| std::mem::replace(&mut left, rest) - rest);
        let (when, time) = (take(WHEN_WIDTH), take(widest(&|row| elapsed(row.duration(app.now)))));
        let status = if room > 50 { take(STATUS_WIDTH) } else { 0 };
        Self { id, identity, with_names, when, time, status, has_notes: left >= LEAST_NOTES }
    }

    fn cells(&self, app: &App, execution: &JobExecution) -> Vec<Span<'static>> {
        let status = execution.status;
        // One that has been restarted no longer needs anyone.
        let style = if execution.is_restarted { theme::of(status).patch(theme::FAINT) } else { theme::of(status) };
        let mut spans = vec![
            span(status.glyph(), style),
            span(if execution.listener_error.is_some() { "!" } else { " " }, theme::WARNING),
            cell(
                &format!("#{}", execution.id),
                self.id,
                if execution.is_restarted { theme::FAINT } else { theme::PLAIN },
            ),
            cell(status.as_str(), self.status, style),
            cell(&identity(app, execution, self.with_names), self.identity.saturating_sub(1), theme::PLAIN),
            gap(self.identity.min(1)),
            cell(&when(app, execution.started_at), self.when, theme::FAINT),
        ];
        spans
            .extend((self.time > 0).then(|| right(&elapsed(execution.duration(app.now)), self.time - 1, theme::PLAIN)));
        spans.extend(self.has_notes.then(|| span(format!("  {}", notes(execution).join(" · ")), theme::FAINT)));
        spans
    }
}

fn notes(execution: &JobExecution) -> Vec<String> {
    let is_shown = |name: &str| execution.slot.is_none() && execution.identifying.iter().any(|shown| shown == name);
    let params =
        execution.params.iter().filter(|(name, _)| !is_shown(name)).map(|(name, value)| format!("{name}={value}"));
    let notes = [
        execution.profile.clone(),
        (execution.exit_status != execution.status.as_str()).then(|| execution.exit_status.clone()),
        execution.is_restarted.then(|| "restarted".into()),
        execution.restart_of.map(|id| format!("restart of #{id}")),
        execution.listener_error.is_some().then(|| "listener failed".into()),
    ];
    notes.into_iter().flatten().chain(params).collect()
}
