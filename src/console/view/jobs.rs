//! The list of jobs.

use ratatui::{
    Frame,
    layout::Rect,
    text::{Line, Span},
    widgets::Paragraph,
};

use super::{
    text::{cell, fit, gap, span, total_width, width},
    theme,
    times::{WHEN_WIDTH, when},
};
use crate::{
    console::{
        catalog::JobRow,
        commands::Pane,
        state::{App, Subject},
    },
    domain::{Status, text::grouped},
    repository::Unfinished,
};

/// From this width the list has room for words beside its glyphs.
const ROOMY: usize = 70;
const STATUS_WIDTH: usize = 10;

pub(super) fn draw(frame: &mut Frame, area: Rect, app: &App) {
    let (jobs, has_focus) = (app.jobs(), app.pane == Pane::Jobs);
    let inner = theme::pane_of(frame, area, theme::title("Jobs", app.filter(Subject::Jobs)), app, Pane::Jobs);
    let cursor = app.job_row().and_then(|selected| jobs.iter().position(|job| job.name == selected.name));
    let window = app.viewports.jobs.window(jobs.len(), inner.height, cursor);
    app.clickables.add_rows(Rect { height: 1, ..inner }, Pane::Jobs, window.clone());
    let columns = Columns::fitting(&jobs[window.clone()], usize::from(inner.width));
    let line =
        |at: usize| Line::from(theme::row(columns.cells(app, jobs[at]), columns.room, cursor == Some(at), has_focus));
    let mut lines: Vec<Line> = window.map(line).collect();
    lines.extend(jobs.is_empty().then(|| Line::styled(" No match. Esc clears it.", theme::FAINT)));
    frame.render_widget(Paragraph::new(lines), inner);
    theme::scrollbar(frame, area, &app.viewports.jobs);
}

struct Columns {
    room: usize,
    name: usize,
    /// With the gap after it.
    strip: usize,
}

impl Columns {
    /// The last run and the marks always have their room. Long names take theirs from the strip.
    fn fitting(jobs: &[&JobRow], room: usize) -> Self {
        let widest = |of: &dyn Fn(&JobRow) -> usize| jobs.iter().map(|job| of(job)).max().unwrap_or(0);
        let marks = widest(&|job| total_width(&marks(job, room >= ROOMY))).min(room / 3);
        let left = room.saturating_sub(4 + WHEN_WIDTH + marks + if room >= ROOMY { STATUS_WIDTH } else { 0 });
        let name = widest(&|job| width(&job.name)).min(left);
        Self { room, name, strip: (left - name).min(widest(&|job| job.recent.len()) + 1) }
    }

    fn cells(&self, app: &App, job: &JobRow) -> Vec<Span<'static>> {
        let glyph = match (job.fault(), job.standing()) {
            (Some(_), _) => span("!", theme::BAD),
            (None, Some(status)) => theme::glyph(status),
            (None, None) => span("·", theme::FAINT),
        };
        let is_roomy = self.room >= ROOMY;
        let history = match job.recent.first() {
            _ if job.fault().is_some() => {
                vec![span(if self.strip > 0 { "invalid file" } else { "invalid" }, theme::BAD)]
            }
            None => vec![span("never run", theme::FAINT)],
            Some(last) => {
                let runs = job.recent.iter().take(self.strip.saturating_sub(1)).rev();
                let mut spans = fit(runs.map(|run| theme::glyph(run.status)).collect(), self.strip);
                spans.extend(is_roomy.then(|| cell(last.status.as_str(), STATUS_WIDTH, theme::of(last.status))));
                spans.push(span(when(app, last.started_at), theme::FAINT));
                spans
            }
        };
        let history = fit(history, self.strip + WHEN_WIDTH + if is_roomy { STATUS_WIDTH } else { 0 });
        let mut spans =
            [vec![glyph, gap(1), cell(&job.name, self.name, theme::PLAIN), gap(1)], history, marks(job, is_roomy)]
                .concat();
        let about = job.file.as_ref().and_then(|file| file.outline()?.description.as_deref()?.lines().next());
        spans.extend(about.filter(|_| is_roomy).map(|about| span(about, theme::FAINT)));
        spans
    }
}

/// "4", or "10,000+" where counting has ended.
pub(super) fn unfinished_count(count: u64) -> String {
    if count < Unfinished::MOST_COUNTED { grouped(count) } else { format!("{}+", grouped(count)) }
}

/// What needs someone: "✗4 ■1 !", or the same in words.
fn marks(job: &JobRow, in_words: bool) -> Vec<Span<'static>> {
    let count = |count: u64, status: Status, word: &str| {
        let shown = unfinished_count(count);
        let text = if in_words { format!("{shown} {word} ") } else { format!("{}{shown} ", status.glyph()) };
        (count > 0).then(|| span(text, theme::of(status).patch(theme::STRONG)))
    };
    let marks = [
        count(job.unfinished.failed, Status::Failed, "failed"),
        count(job.unfinished.stopped, Status::Stopped, "stopped"),
        job.has_failed_listener
            .then(|| span(if in_words { "listener failed " } else { "! " }, theme::WARNING.patch(theme::STRONG))),
    ];
    marks.into_iter().flatten().collect()
}
