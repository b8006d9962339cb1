//! Draws the state. Only the rows that are on the screen are ever built.

mod chrome;
mod definition;
mod detail;
mod grid;
mod lists;
mod log;
mod overlay;
mod schedule;
mod slot;
mod steps;
mod tabs;
mod text;
mod theme;

use ratatui::{
    Frame,
    layout::{Constraint, Layout, Rect},
    style::Color,
    text::Line,
    widgets::{Paragraph, Wrap},
};

use super::{
    commands::View,
    state::{App, Pane, Tab},
};

/// Below this size one level is shown at a time.
const WIDE: (u16, u16) = (110, 28);
const SMALLEST: (u16, u16) = (50, 12);

pub(super) fn draw(frame: &mut Frame, app: &App) {
    let area = frame.area();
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
        Pane::Jobs => lists::jobs(frame, body, app),
        Pane::Executions => lists::executions(frame, body, app),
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

fn side_by_side(frame: &mut Frame, area: Rect, app: &App) {
    let [side, rest] =
        Layout::horizontal([Constraint::Length((area.width / 4).clamp(31, 44)), Constraint::Fill(1)]).areas(area);
    let height = (app.snapshot.jobs.len() + 2).clamp(5, usize::from(area.height / 2)) as u16;
    let [jobs, executions] = Layout::vertical([Constraint::Length(height), Constraint::Fill(1)]).areas(side);
    lists::jobs(frame, jobs, app);
    lists::executions(frame, executions, app);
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
            let has_failed = app.snapshot.restart.is_some();
            let share = match area.height {
                ..14 => 0,
                height if is_reading => height * 2 / 3,
                height if has_failed => (height * 2 / 5).max(8),
                height => (height / 3).max(6),
            };
            let wanted = if share == 0 { usize::MAX } else { app.visible.len() + 3 };
            let height = wanted.max(usize::from(area.height / 3)).min(usize::from(area.height - share)) as u16;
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
