//! The lines above and below the panes.

use ratatui::{
    Frame,
    layout::Rect,
    style::Modifier,
    text::{Line, Span},
};

use super::{
    jobs::unfinished_count,
    text::{fit, gap, span, total_width, width},
    theme::{self, hint},
};
use crate::{
    console::{
        commands::{Binding, Command, Pane, View, bindings},
        state::{App, Overlay},
        viewport::Clickable,
    },
    domain::{
        Status,
        text::{counted, grouped},
    },
};

const VIEWS: [View; 4] = [View::Executions, View::Grid, View::Definition, View::Schedule];

/// The right side wins where both don't fit.
fn spread(frame: &mut Frame, area: Rect, left: Vec<Span<'static>>, right: Vec<Span<'static>>) {
    let left = fit(left, usize::from(area.width).saturating_sub(total_width(&right)));
    frame.render_widget(Line::from([left, right].concat()), area);
}

/// Gives the notes for which there was no room.
pub(super) fn header(frame: &mut Frame, area: Rect, app: &App) -> Vec<Span<'static>> {
    let room = usize::from(area.width);
    let age = span(format!(" updated {}s ago ", app.age()), if app.age() > 5 { theme::WARNING } else { theme::FAINT });
    let mut right = notes(app);
    // The other views' names give way to the notes, and the notes to each other from the last on.
    let wanted = total_width(&views(app, true)) + total_width(&right) + if app.age() > 5 { age.width() } else { 0 };
    let left = views(app, wanted <= room);
    for (at, view) in (left.len() - VIEWS.len()..).zip(VIEWS) {
        theme::make_clickable(app, area, &left[..at], &left[at], Clickable::View(view));
    }
    right.push(age);
    let left_out = keep_within(&mut right, room.saturating_sub(total_width(&left)));
    spread(frame, area, left, right);
    left_out
}

/// Gives the last spans, which don't fit.
fn keep_within(spans: &mut Vec<Span<'static>>, room: usize) -> Vec<Span<'static>> {
    let fitting = (0..=spans.len()).rfind(|count| total_width(&spans[..*count]) <= room);
    spans.split_off(fitting.unwrap_or(0))
}

fn views(app: &App, names_all: bool) -> Vec<Span<'static>> {
    let view = |(number, view): (usize, View)| match view == app.view {
        true => span(format!("[{number} {view:?}]"), theme::STRONG),
        false if names_all => span(format!(" {number} {view:?} "), theme::FAINT),
        false => span(format!(" {number} "), theme::FAINT),
    };
    let views = (1..).zip(VIEWS).map(view);
    [span(" batch-tui ", theme::KEY.add_modifier(Modifier::REVERSED)), gap(1)].into_iter().chain(views).collect()
}

fn notes(app: &App) -> Vec<Span<'static>> {
    let (snapshot, overview) = (&app.snapshot, &app.snapshot.overview);
    let (unfinished, listeners) =
        (snapshot.unfinished(), snapshot.jobs.iter().filter(|job| job.has_failed_listener).count() as u64);
    let count = |count: u64, status: Status, word: &str| {
        (count > 0).then(|| span(format!(" {} {} {word} ", status.glyph(), unfinished_count(count)), theme::of(status)))
    };
    let (late, is_neglected) = (overview.late_count(), overview.jobs.iter().any(|job| job.is_neglected(app.now)));
    let notes = [
        app.settings.read_only.then(|| span(" read-only ", theme::WARNING)),
        is_neglected.then(|| span(" no scheduler ", theme::WARNING)),
        (late > 0).then(|| span(format!(" ! {} late ", grouped(late)), theme::BAD.patch(theme::STRONG))),
        count(unfinished.failed, Status::Failed, "failed"),
        count(unfinished.stopped, Status::Stopped, "stopped"),
        count(snapshot.running as u64, Status::Started, "running"),
        (listeners > 0).then(|| span(format!(" ! {} failed ", counted(listeners, "listener")), theme::WARNING)),
    ];
    notes.into_iter().flatten().collect()
}

pub(super) fn breadcrumb(frame: &mut Frame, area: Rect, app: &App, mut notes: Vec<Span<'static>>) {
    let mut levels = vec!["Jobs".to_string()];
    if app.pane > Pane::Jobs {
        levels.extend(app.trail.iter().map(|(parent, step)| format!("#{parent} {step}")));
        levels.extend(app.snapshot.job.clone());
    }
    if app.pane > Pane::Executions {
        levels.extend(app.snapshot.execution.as_ref().map(|execution| format!("#{}", execution.id)));
    }
    if app.pane > Pane::Main {
        levels.extend(app.row().map(|row| if row.key.is_empty() { "all steps".into() } else { row.key.clone() }));
    }
    keep_within(&mut notes, usize::from(area.width) * 3 / 5);
    let last = levels.pop().unwrap_or_default();
    let before = levels.iter().map(|level| span(format!(" {level} ›"), theme::FAINT));
    spread(frame, area, before.chain([span(format!(" {last}"), theme::STRONG)]).collect(), notes);
}

pub(super) fn footer(frame: &mut Frame, area: Rect, app: &App, is_wide: bool) {
    let message = match (&app.overlay, &app.notice, &app.poll_error) {
        (Some(Overlay::Prompt(subject, input)), ..) => {
            let before: String = input.value().chars().take(input.cursor()).collect();
            frame.set_cursor_position((area.x + (2 + width(&before)).min(usize::from(area.width) - 1) as u16, area.y));
            let keys = [hint("Enter", if subject.is_searched() { "search" } else { "keep" }), hint("Esc", "clear")];
            return spread(frame, area, vec![span(" /", theme::KEY), span(input.value(), theme::PLAIN)], keys.concat());
        }
        (Some(_), None, _) => return,
        (_, Some(notice), _) if notice.is_refusal => {
            Some(vec![span(" ! ", theme::WARNING.patch(theme::STRONG)), span(&notice.text, theme::STRONG)])
        }
        (_, Some(notice), _) => Some(vec![span(format!(" {}", notice.text), theme::STRONG)]),
        (_, _, Some(error)) => Some(vec![span(format!(" ✗ {error}"), theme::BAD)]),
        _ => None,
    };
    if let Some(message) = message {
        return spread(frame, area, message, Vec::new());
    }

    let command = |binding: &Binding| binding.keys[0].1;
    let is_offered = |binding: &&Binding| match command(binding) {
        // With one level on the screen, the way between levels is in and out.
        Command::Pane(_) if !is_wide => false,
        Command::Back if !is_wide => app.pane > Pane::Jobs || app.offers(Command::Back),
        command => app.offers(command),
    };
    let offered = bindings().filter(|binding| !binding.word.is_empty()).filter(is_offered);
    let (right, mut left): (Vec<_>, Vec<_>) =
        offered.partition(|binding| matches!(command(binding), Command::Help | Command::Quit));
    let hints = |bindings: &[&Binding]| -> Vec<Span<'static>> {
        bindings
            .iter()
            .flat_map(|binding| hint(binding.label, word_now(app, command(binding)).unwrap_or(binding.word)))
            .collect()
    };
    let room = usize::from(area.width).saturating_sub(total_width(&hints(&right)));
    while total_width(&hints(&left)) > room
        && let Some(least_needed) = (0..left.len()).max_by_key(|at| app.rank(command(left[*at])))
    {
        left.remove(least_needed);
    }
    spread(frame, area, hints(&left), hints(&right));
}

/// Where a command does something other than its usual word says.
fn word_now(app: &App, command: Command) -> Option<&'static str> {
    match command {
        Command::Filter if app.subject().is_searched() => Some("search"),
        Command::GroupSkips if app.groups_skips => Some("ungroup"),
        Command::Sideways(_) if app.view == View::Schedule => Some("slot"),
        Command::Pause if app.selected_slot().is_some_and(|(job, ..)| job.is_paused) => Some("resume"),
        _ => None,
    }
}
