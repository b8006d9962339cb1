//! Steps by executions, oldest on the left, with the trends of their durations and read counts.

use ratatui::{
    Frame,
    layout::Rect,
    style::Style,
    text::{Line, Span},
    widgets::Paragraph,
};

use super::{
    text::{cell, fit, gap, pairs, right, span, sparkline, width},
    theme,
    times::when,
};
use crate::{
    console::{
        commands::Pane,
        state::{App, Subject},
        viewport::Clickable,
    },
    domain::{
        JobExecution, Status, StepExecution,
        text::{elapsed, grouped},
    },
};

const TREND: usize = 10;
/// Two sparklines, each with the selected execution's value.
const TRENDS_WIDTH: usize = 2 * TREND + 21;

struct Grid<'a> {
    app: &'a App,
    columns: Vec<&'a JobExecution>,
    selected: Option<usize>,
    name_width: usize,
    /// Of the executions' columns together.
    width: usize,
    has_trends: bool,
}

pub(super) fn draw(frame: &mut Frame, area: Rect, app: &App) {
    let (names, has_focus) = (app.grid_steps(), app.pane == Pane::Main);
    let title = format!("{} · steps by executions", app.snapshot.job.as_deref().unwrap_or_default());
    let inner = theme::pane_of(frame, area, theme::title(&title, app.filter(Subject::Steps)), app, Pane::Main);
    let grid = Grid::new(app, &names, usize::from(inner.width));
    if grid.columns.is_empty() {
        return frame
            .render_widget(Line::styled(" No executions yet. Each will be a column here.", theme::FAINT), inner);
    }
    let mut lines =
        grid.durations(usize::from(inner.height.saturating_sub(names.len().min(99) as u16 + 5)).clamp(1, 5));
    lines.push(grid.heading());
    let cursor = app.grid_cursor.min(names.len().saturating_sub(1));
    let height = inner.height.saturating_sub(lines.len() as u16 + 3);
    let window = app.viewports.grid.window(names.len(), height, Some(cursor));
    app.clickables.add_rows(Rect { y: inner.y + lines.len() as u16, height: 1, ..inner }, Pane::Main, window.clone());
    for (x, execution) in (inner.x + grid.name_width as u16..).step_by(2).zip(&grid.columns) {
        app.clickables.add(Rect { x, width: 2, ..inner }, Clickable::Execution(execution.id));
    }
    for at in window {
        lines.push(grid.row(names[at], at == cursor, has_focus));
    }
    lines.push(grid.ids());
    lines.resize(lines.len().max(usize::from(inner.height).saturating_sub(2)).min(lines.len() + 1), Line::default());
    lines.extend(
        grid.summary(names.get(cursor).copied())
            .into_iter()
            .map(|spans| Line::from(fit(spans, usize::from(inner.width)))),
    );
    frame.render_widget(Paragraph::new(lines), inner);
    theme::scrollbar(frame, area, &app.viewports.grid);
}

impl<'a> Grid<'a> {
    fn new(app: &'a App, names: &[&str], room: usize) -> Self {
        let name_width = names.iter().map(|name| width(name)).max().unwrap_or(0).max(9).min(room / 4) + 2;
        let has_trends = room >= name_width + TRENDS_WIDTH + 16;
        let count = ((room - name_width - if has_trends { TRENDS_WIDTH } else { 0 }) / 2).min(70);
        let page = &app.snapshot.page;
        let at = app.execution_id().and_then(|id| page.position(id));
        let newest = at.unwrap_or(0).saturating_sub(count / 2).min(page.rows.len().saturating_sub(count));
        let columns: Vec<_> = page.rows.iter().skip(newest).take(count).rev().collect();
        let selected = columns.iter().position(|execution| Some(execution.id) == app.execution_id());
        Self { app, width: 2 * columns.len().max(count.min(8)), columns, selected, name_width, has_trends }
    }

    fn step(&self, execution: &JobExecution, name: &str) -> Option<&'a StepExecution> {
        self.app.snapshot.grid.get(&execution.id)?.iter().find(|step| step.name == name)
    }

    /// A bar for each execution, `height` lines high.
    fn durations(&self, height: usize) -> Vec<Line<'static>> {
        let time = |execution: &JobExecution| execution.duration(self.app.now);
        let longest = self.columns.iter().map(|execution| time(execution)).max().unwrap_or_default();
        let line = |level: usize| {
            let scale = if level + 1 == height { format!("{} ", elapsed(longest)) } else { String::new() };
            let bars = self.columns.iter().map(|execution| {
                let eighths = time(execution).as_secs_f64() / longest.as_secs_f64().max(0.001) * (8 * height) as f64;
                let here = (eighths.round() as usize).max(1).saturating_sub(8 * level).min(8);
                span(format!("{} ", [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'][here]), theme::of(execution.status))
            });
            Line::from_iter([right(&scale, self.name_width, theme::FAINT)].into_iter().chain(bars))
        };
        (0..height).rev().map(line).collect()
    }

    fn cells(&self, status: impl Fn(&JobExecution) -> Option<Status>, mark: Style) -> Vec<Span<'static>> {
        let cells = self.columns.iter().enumerate().flat_map(|(at, execution)| {
            let glyph = status(execution).map_or(span("·", theme::FAINT), theme::glyph);
            [if Some(at) == self.selected { glyph.patch_style(mark) } else { glyph }, gap(1)]
        });
        fit(cells.collect(), self.width)
    }

    fn heading(&self) -> Line<'static> {
        let mut spans = vec![cell(" execution", self.name_width, theme::STRONG)];
        spans.extend(self.cells(|execution| Some(execution.status), theme::SELECTED));
        spans.extend(
            self.has_trends
                .then(|| [right("DURATION", TREND + 8, theme::FAINT), right("READ", TREND + 12, theme::FAINT)])
                .into_iter()
                .flatten(),
        );
        Line::from(spans)
    }

    fn row(&self, name: &str, is_selected: bool, has_focus: bool) -> Line<'static> {
        let mut spans = theme::row(vec![span(name, theme::PLAIN)], self.name_width - 1, is_selected, has_focus);
        spans.push(gap(1));
        let mark = if is_selected { theme::SELECTED } else { theme::STRONG };
        spans.extend(self.cells(|execution| self.step(execution, name).map(|step| step.status), mark));
        if self.has_trends {
            let end = self.selected.map_or(self.columns.len(), |at| at + 1);
            let steps: Vec<_> =
                self.columns[end.saturating_sub(TREND)..end].iter().map(|it| self.step(it, name)).collect();
            let trend = |value: &dyn Fn(&StepExecution) -> Option<f64>| {
                let values: Vec<_> = steps.iter().map(|step| step.and_then(value)).collect();
                right(&sparkline(&values), TREND, theme::ACCENT)
            };
            let current = steps.last().copied().flatten();
            let read = |step: &StepExecution| step.progress.counts_items.then_some(step.metrics.read_count);
            spans.extend([
                gap(1),
                trend(&|step| Some(step.duration(self.app.now).as_secs_f64())),
                right(&current.map(|step| elapsed(step.duration(self.app.now))).unwrap_or_default(), 7, theme::PLAIN),
                gap(2),
                trend(&|step| read(step).map(|count| count as f64)),
                right(&current.and_then(read).map(grouped).unwrap_or_default(), 10, theme::PLAIN),
            ]);
        }
        Line::from(spans)
    }

    /// Points at the selected column.
    fn ids(&self) -> Line<'static> {
        let pointer =
            |at: usize| [gap(self.name_width + 2 * at), span(format!("↑ #{}", self.columns[at].id), theme::KEY)];
        Line::from_iter(self.selected.map(pointer).into_iter().flatten())
    }

    fn summary(&self, name: Option<&str>) -> Vec<Vec<Span<'static>>> {
        let Some(execution) = self.selected.map(|at| self.columns[at]) else { return Vec::new() };
        let (began, took) = (when(self.app, execution.started_at), elapsed(execution.duration(self.app.now)));
        let about = span(format!(" · {began} · {took}  {}", pairs(&execution.params)), theme::PLAIN);
        let mut lines =
            vec![vec![span(format!(" #{} ", execution.id), theme::STRONG), theme::status(execution.status), about]];
        lines.extend(name.map(|name| match self.step(execution, name) {
            Some(step) => {
                let [read, written] = [step.metrics.read_count, step.metrics.write_count].map(grouped);
                let counts = step.progress.counts_items.then(|| format!("{read} read, {written} written"));
                let facts = [Some(elapsed(step.duration(self.app.now))), step.exit_message.clone().or(counts)];
                let facts: String = facts.iter().flatten().map(|fact| format!(" · {fact}")).collect();
                vec![span(format!(" {name} "), theme::STRONG), theme::status(step.status), span(facts, theme::PLAIN)]
            }
            None => vec![span(format!(" {name} "), theme::STRONG), span("did not run in it", theme::FAINT)],
        }));
        lines
    }
}
