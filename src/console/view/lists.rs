//! The jobs, and the selected job's executions.

use ratatui::{Frame, layout::Rect, text::Line, widgets::Paragraph};

use super::{
    text::{cell, fit, gap, pairs, right, slot_time, span, when, width},
    theme,
};
use crate::{
    console::{
        catalog::JobRow,
        state::{App, Pane, Subject},
    },
    domain::{JobExecution, text::elapsed},
};

/// From this width a list has room for words beside its glyphs.
const ROOMY: usize = 46;
const STRIP: usize = 12;

pub(super) fn jobs(frame: &mut Frame, area: Rect, app: &App) {
    let (jobs, has_focus) = (app.jobs(), app.pane == Pane::Jobs);
    let inner = theme::pane(frame, area, theme::title("Jobs", app.filter(Subject::Jobs)), has_focus);
    let room = usize::from(inner.width);
    let cursor = app.job_row().and_then(|selected| jobs.iter().position(|job| job.name == selected.name));
    let longest = jobs.iter().map(|job| width(&job.name)).max().unwrap_or(0);
    // Long names take room from the strip, down to what "never run" needs.
    let name_width = longest.max(8).min(room.saturating_sub(if room < ROOMY { 13 } else { 28 }));
    let strip = (room - name_width - 4).min(STRIP);

    let line = |at: usize| {
        let job: &JobRow = jobs[at];
        let glyph = match (job.fault(), job.recent.first()) {
            (Some(_), _) => span("!", theme::BAD),
            (None, Some(status)) => theme::glyph(*status),
            (None, None) => span("·", theme::FAINT),
        };
        let history = match job.fault() {
            Some(_) => vec![span(if strip < STRIP { "invalid" } else { "invalid file" }, theme::BAD)],
            None if job.recent.is_empty() => vec![span("never run", theme::FAINT)],
            None => job.recent.iter().take(strip).rev().map(|status| theme::glyph(*status)).collect(),
        };
        let mut spans =
            [vec![glyph, gap(1), cell(&job.name, name_width, theme::PLAIN), gap(1)], fit(history, strip)].concat();
        if room >= ROOMY {
            let (word, style) = job.recent.first().map_or(("", theme::PLAIN), |last| (last.as_str(), theme::of(*last)));
            let about = job.file.as_ref().and_then(|file| file.outline()?.description.as_deref()?.lines().next());
            spans.extend([gap(1), cell(word, 10, style), span(about.unwrap_or_default(), theme::FAINT)]);
        }
        Line::from(theme::row(spans, room, cursor == Some(at), has_focus))
    };
    let mut lines: Vec<Line> = app.viewports.jobs.window(jobs.len(), inner.height, cursor).map(line).collect();
    lines.extend(jobs.is_empty().then(|| Line::styled(" No match. Esc clears it.", theme::FAINT)));
    frame.render_widget(Paragraph::new(lines), inner);
    theme::scrollbar(frame, area, &app.viewports.jobs);
}

pub(super) fn executions(frame: &mut Frame, area: Rect, app: &App) {
    let (page, has_focus, filter) = (&app.snapshot.page, app.pane == Pane::Executions, app.filter(Subject::Executions));
    let inner = theme::pane(frame, area, theme::title("Executions", filter), has_focus);
    let room = usize::from(inner.width);
    let shown = app.snapshot.execution.as_ref().map(|execution| execution.id);
    let cursor = app.execution_id().or(shown).and_then(|id| page.position(id));
    let id_width = page.rows.first().map_or(0, |newest| newest.id.to_string().len()) + 1;

    let line = |at: usize| {
        let execution: &JobExecution = &page.rows[at];
        let (status, time) = (execution.status, elapsed(execution.duration(app.now)));
        let mut spans =
            vec![theme::glyph(status), gap(1), cell(&format!("#{}", execution.id), id_width + 1, theme::PLAIN)];
        spans.extend((room >= ROOMY).then(|| cell(status.as_str(), 10, theme::of(status))));
        spans.push(cell(&when(app, execution.started_at), 12, theme::FAINT));
        if room >= ROOMY {
            let slot = execution.slot.map(|slot| format!("slot {}", slot_time(app, app.settings.zone, slot)));
            let mut notes = vec![slot.unwrap_or_default(), pairs(&execution.params)];
            notes.extend((execution.exit_status != status.as_str()).then(|| execution.exit_status.clone()));
            notes.extend(execution.restart_of.map(|id| format!("restart of #{id}")));
            notes.retain(|note| !note.is_empty());
            spans.extend([right(&time, 8, theme::PLAIN), gap(2), span(notes.join(" · "), theme::FAINT)]);
        } else if let Some(left) = room.checked_sub(id_width + 17).filter(|left| *left > time.len()) {
            spans.push(right(&time, left, theme::PLAIN));
        }
        Line::from(theme::row(spans, room, cursor == Some(at), has_focus))
    };
    let window = app.viewports.executions.window(page.rows.len(), inner.height, cursor);
    if window.end < page.rows.len() {
        theme::footnote(frame, area, Line::from(span("older ↓", theme::FAINT)));
    }
    let mut lines: Vec<Line> = window.map(line).collect();
    let empty = match shown {
        Some(_) => " No match. Esc clears it.",
        None if app.settings.read_only => " None yet.",
        None => " None yet. t starts one.",
    };
    lines.extend(page.rows.is_empty().then(|| Line::styled(empty, theme::FAINT)));
    frame.render_widget(Paragraph::new(lines), inner);
}
