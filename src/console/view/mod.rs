//! Draws the state. Only the rows that are on the screen are ever built.

mod backfill;
mod chrome;
mod definition;
mod detail;
mod executions;
mod grid;
mod jobs;
mod log;
mod overlay;
mod preview;
mod schedule;
mod skips;
mod slot;
mod steps;
mod tabs;
mod text;
mod theme;
mod times;

use ratatui::{
    Frame,
    layout::{Constraint, Layout, Rect},
    style::Color,
    text::Line,
    widgets::{Paragraph, Wrap},
};

use super::{
    catalog::RECENT_RUNS,
    commands::{Pane, Tab, View},
    state::App,
};

/// Below this size one level is shown at a time.
const WIDE: (u16, u16) = (110, 28);
const SMALLEST: (u16, u16) = (50, 12);
/// The height below which a second pane isn't worth its frame.
const LEAST_PANE: u16 = 6;

pub(super) fn draw(frame: &mut Frame, app: &App) {
    let area = frame.area();
    app.clickables.clear();
    if area.width < SMALLEST.0 || area.height < SMALLEST.1 {
        let notice = format!("Too small: the console needs {}x{}. q quits.", SMALLEST.0, SMALLEST.1);
        return frame.render_widget(Paragraph::new(notice).wrap(Wrap { trim: true }), area);
    }
    let is_wide = area.width >= WIDE.0 && area.height >= WIDE.1;
    let has_breadcrumb = !is_wide && app.view != View::Schedule;
    let heights =
        [Constraint::Length(1), Constraint::Length(has_breadcrumb.into()), Constraint::Fill(1), Constraint::Length(1)];
    let [header, breadcrumb, body, footer] = Layout::vertical(heights).areas(area);
    let left_out = chrome::header(frame, header, app);
    match app.pane {
        _ if app.polled_at.is_none() => {}
        _ if app.view == View::Schedule => schedule::draw(frame, body, app),
        _ if app.snapshot.jobs.is_empty() => welcome(frame, body),
        _ if is_wide => side_by_side(frame, body, app),
        Pane::Jobs => {
            let next = if app.snapshot.execution.is_some() { executions::draw } else { main };
            above(frame, body, app, app.jobs().len(), jobs::draw, next);
        }
        Pane::Executions if app.view == View::Executions => {
            above(frame, body, app, app.snapshot.page.rows.len(), executions::draw, tabs::draw)
        }
        Pane::Executions => executions::draw(frame, body, app),
        Pane::Main => main(frame, body, app),
        Pane::Detail => tabs::draw(frame, body, app),
    }
    chrome::breadcrumb(frame, breadcrumb, app, left_out);
    chrome::footer(frame, footer, app, is_wide);
    overlay::draw(frame, body, app);
    if !app.settings.has_color {
        frame.buffer_mut().content.iter_mut().for_each(|cell| (cell.fg, cell.bg) = (Color::Reset, Color::Reset));
    }
}

type Draw = fn(&mut Frame, Rect, &App);

/// Draws a list, and in the room that it leaves, what its selection leads to.
fn above(frame: &mut Frame, area: Rect, app: &App, row_count: usize, list: Draw, next: Draw) {
    let needed = row_count.clamp(1, area.height.into()) as u16 + 2;
    if area.height < needed + LEAST_PANE {
        return list(frame, area, app);
    }
    let [upper, lower] = Layout::vertical([Constraint::Length(needed), Constraint::Fill(1)]).areas(area);
    list(frame, upper, app);
    next(frame, lower, app);
}

fn side_by_side(frame: &mut Frame, area: Rect, app: &App) {
    let [side, rest] =
        Layout::horizontal([Constraint::Length((area.width / 10 * 3).clamp(36, 52)), Constraint::Fill(1)]).areas(area);
    // The jobs get what no job's executions need, so that the panes stay put as the selection moves.
    let for_executions = match app.snapshot.jobs.iter().map(|job| job.recent.len()).max().unwrap_or(0) {
        RECENT_RUNS.. => area.height.div_ceil(2),
        most => (most as u16 + 2).max(LEAST_PANE),
    };
    let height = (app.snapshot.jobs.len() + 2).clamp(5, usize::from(area.height - for_executions)) as u16;
    let [jobs, executions] = Layout::vertical([Constraint::Length(height), Constraint::Fill(1)]).areas(side);
    jobs::draw(frame, jobs, app);
    executions::draw(frame, executions, app);
    main(frame, rest, app);
}

fn main(frame: &mut Frame, area: Rect, app: &App) {
    let job = app.snapshot.job_row(app.snapshot.job.as_deref());
    match (job.and_then(|job| job.fault()).filter(|_| app.snapshot.execution.is_none()), app.view) {
        (Some(faults), _) => definition::faults(frame, area, app, faults),
        (None, View::Grid) => grid::draw(frame, area, app),
        (None, View::Definition) => definition::draw(frame, area, app),
        (None, View::Executions | View::Schedule) => {
            // The steps take what they need, and leave the detail at least its share.
            let is_reading = app.pane == Pane::Detail && app.tab != Tab::Detail;
            let has_failed = app.snapshot.advice.is_some();
            let share = match area.height {
                ..14 => 0,
                height if is_reading => height * 2 / 3,
                height if has_failed => (height * 2 / 5).max(8),
                height => (height / 3).max(6),
            };
            let wanted = if share == 0 { usize::MAX } else { app.visible.len() + 3 };
            let height = wanted.min(usize::from(area.height - share)) as u16;
            let [steps, detail] = Layout::vertical([Constraint::Length(height), Constraint::Fill(1)]).areas(area);
            steps::draw(frame, steps, app);
            if share > 0 {
                tabs::draw(frame, detail, app);
            }
        }
    }
}

fn welcome(frame: &mut Frame, area: Rect) {
    let command = |command: &str, what: &str| {
        Line::from(vec![text::cell(command, 28, theme::KEY), text::span(what, theme::FAINT)])
    };
    let lines = vec![
        Line::styled("No jobs here, and nothing has run yet.", theme::STRONG),
        Line::default(),
        command("batch-tui init", "writes examples"),
        command("batch-tui jobs/split.yaml", "starts one"),
        command("batch-tui FOLDER", "lists its jobs"),
        Line::default(),
        Line::styled("Runs started elsewhere appear by themselves.", theme::FAINT),
    ];
    let inner = theme::pane(frame, area, Line::default(), false);
    frame.render_widget(Paragraph::new(lines), inner.centered(Constraint::Length(44), Constraint::Length(7)));
}
