//! The Detail tab: first what went wrong and the way on, then progress and counts, and then whatever there is room for.

mod background;
mod outcome;
mod page;
mod progress;

use page::Page;
use ratatui::{layout::Rect, text::Line};

use super::{
    log::log_lines,
    text::{fit, gap, span},
    theme,
};
use crate::{
    console::{
        commands::Pane,
        state::App,
        tree::{Absence, Row, RowState},
    },
    domain::{JobExecution, Skip, StepPath, text::grouped},
};

/// So many skips and log lines matter more than the background.
const LEAST_SKIPS: usize = 1;
const LEAST_LOG_LINES: usize = 4;

pub(super) fn lines(app: &App, area: Rect) -> Vec<Line<'static>> {
    let (mut page, height) = (Page::new(usize::from(area.width)), usize::from(area.height));
    let Some(row) = app.row() else { return page.lines };
    let has_records =
        app.has_extra() && matches!(row.state, RowState::Job(_) | RowState::Ran(_) | RowState::Decided(..));
    match &app.snapshot.execution {
        None => never_run(&mut page, app),
        Some(execution) => {
            outcome::add(&mut page, app, row, execution);
            if has_records {
                warnings(&mut page, app, row);
            }
            state(&mut page, app, row, execution);
        }
    }
    rules(&mut page, app, row);

    let (skips, log) = if has_records { (app.snapshot.skips.len(), app.snapshot.log.lines.len()) } else { (0, 0) };
    let mut background = Page::new(page.room);
    background::add(&mut background, app, row);
    // With the focus the pane scrolls, and so has room for everything.
    if app.pane != Pane::Detail {
        let reserved = skips.min(LEAST_SKIPS) + log.min(LEAST_LOG_LINES);
        background.lines.truncate(height.saturating_sub(page.lines.len() + reserved));
    }
    add_apart(&mut page, background.lines, height);
    if has_records {
        glance(&mut page, app, height);
    }
    page.lines
}

/// After an empty line, if there is room for one.
fn add_apart(page: &mut Page, lines: Vec<Line<'static>>, height: usize) {
    let has_room = !lines.is_empty() && page.lines.len() + lines.len() + LEAST_LOG_LINES < height;
    page.lines.extend(has_room.then(Line::default).into_iter().chain(lines));
}

fn state(page: &mut Page, app: &App, row: &Row, execution: &JobExecution) {
    match &row.state {
        RowState::Job(_) => {
            outcome::add_others(page, app, execution);
            progress::job(page, app, execution);
        }
        RowState::Ran(record) | RowState::Kept(record) => progress::step(page, app, row, record),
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
    let left = height.saturating_sub(page.lines.len() + 1 + log.lines.len().min(LEAST_LOG_LINES + 1));
    let line = |skip: &Skip| {
        let file = skip.source.rsplit('/').next().unwrap_or_default();
        let place = span(format!("{file} line {} ({}): ", grouped(skip.line), skip.phase), theme::PLACE);
        Line::from(fit(vec![place, span(&skip.error, theme::PLAIN)], page.room))
    };
    let first_skips: Vec<Line> = skips.iter().take(left.max(LEAST_SKIPS)).map(line).collect();
    page.lines.extend((!first_skips.is_empty() && left > 1).then(Line::default).into_iter().chain(first_skips));
    let count = height.saturating_sub(page.lines.len() + 1).min(log.lines.len());
    if count > 0 {
        page.lines.push(Line::default());
        page.lines.extend(log_lines(app, log.lines.len() - count..log.lines.len(), page.room));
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
        let about = [Some(param.traits()), param.description.clone()];
        page.add(
            span(format!("{} ", param.name), theme::ACCENT),
            &about.into_iter().flatten().collect::<Vec<_>>().join(" · "),
            theme::FAINT,
        );
    }
}
