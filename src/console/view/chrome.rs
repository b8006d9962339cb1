//! The lines above and below the panes.

use ratatui::{
    Frame,
    layout::Rect,
    style::Modifier,
    text::{Line, Span},
};

use super::{
    text::{fit, gap, span, width},
    theme,
};
use crate::{
    console::{
        commands::View,
        commands::{Binding, Command, bindings},
        state::{App, Overlay, Pane},
    },
    domain::{Status, text::grouped},
};

fn total(spans: &[Span]) -> usize {
    spans.iter().map(Span::width).sum()
}

/// The right side wins where both don't fit.
fn spread(frame: &mut Frame, area: Rect, left: Vec<Span<'static>>, right: Vec<Span<'static>>) {
    let left = fit(left, usize::from(area.width).saturating_sub(total(&right)));
    frame.render_widget(Line::from([left, right].concat()), area);
}

/// Gives the note of the last update, if there was no room for it.
pub(super) fn header(frame: &mut Frame, area: Rect, app: &App) -> Option<Span<'static>> {
    let room = usize::from(area.width);
    let age = span(format!(" updated {}s ago ", app.age()), if app.age() > 5 { theme::WARNING } else { theme::FAINT });
    let mut right = notes(app);
    // The other views' names give way to the notes, and the notes to each other from the last on.
    let has_room = total(&views(app, true)) + total(&right) + if app.age() > 5 { age.width() } else { 0 } <= room;
    let left = views(app, has_room);
    let left_out = (total(&left) + total(&right) + age.width() > room).then(|| age.clone());
    right.push(age);
    while !right.is_empty() && total(&left) + total(&right) > room {
        right.pop();
    }
    spread(frame, area, left, right);
    left_out
}

fn views(app: &App, names_all: bool) -> Vec<Span<'static>> {
    let view = |(number, view): (usize, View)| match view == app.view {
        true => span(format!("[{number} {view:?}]"), theme::STRONG),
        false if names_all => span(format!(" {number} {view:?} "), theme::FAINT),
        false => span(format!(" {number} "), theme::FAINT),
    };
    let views = (1..).zip([View::Executions, View::Grid, View::Definition, View::Schedule]).map(view);
    [span(" batch-tui ", theme::KEY.add_modifier(Modifier::REVERSED)), gap(1)].into_iter().chain(views).collect()
}

fn notes(app: &App) -> Vec<Span<'static>> {
    let (snapshot, overview) = (&app.snapshot, &app.snapshot.overview);
    let failed = snapshot.jobs.iter().filter(|job| job.recent.first() == Some(&Status::Failed)).count();
    let count = |count: usize, status: Status, word: &str| {
        (count > 0).then(|| span(format!(" {} {count} {word} ", status.glyph()), theme::of(status)))
    };
    let (late, is_neglected) = (overview.late_count(), overview.jobs.iter().any(|job| job.is_neglected(app.now)));
    let notes = [
        app.settings.read_only.then(|| span(" read-only ", theme::WARNING)),
        is_neglected.then(|| span(" no scheduler ", theme::WARNING)),
        (late > 0).then(|| span(format!(" ! {} late ", grouped(late)), theme::BAD.patch(theme::STRONG))),
        count(snapshot.running, Status::Started, "running"),
        count(failed, Status::Failed, "failed"),
    ];
    notes.into_iter().flatten().collect()
}

pub(super) fn breadcrumb(frame: &mut Frame, area: Rect, app: &App, note: Option<Span<'static>>) {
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
    let last = levels.pop().unwrap_or_default();
    let before = levels.iter().map(|level| span(format!(" {level} ›"), theme::FAINT));
    spread(frame, area, before.chain([span(format!(" {last}"), theme::STRONG)]).collect(), Vec::from_iter(note));
}

pub(super) fn hint(key: &str, word: &str) -> Vec<Span<'static>> {
    vec![span(format!(" {key}"), theme::KEY), span(format!(" {word} "), theme::PLAIN)]
}

pub(super) fn footer(frame: &mut Frame, area: Rect, app: &App, is_wide: bool) {
    let message = match (&app.overlay, &app.notice, &app.poll_error) {
        (Some(Overlay::Prompt(subject, input)), ..) => {
            let before: String = input.value().chars().take(input.cursor()).collect();
            frame.set_cursor_position((area.x + (2 + width(&before)).min(usize::from(area.width) - 1) as u16, area.y));
            let keys = [hint("Enter", if subject.is_searched() { "search" } else { "keep" }), hint("Esc", "clear")];
            return spread(frame, area, vec![span(" /", theme::KEY), span(input.value(), theme::PLAIN)], keys.concat());
        }
        (Some(_), ..) => return,
        (_, Some(notice), _) if notice.is_refusal => {
            Some(span(format!(" ! {}", notice.text), theme::WARNING.patch(theme::STRONG)))
        }
        (_, Some(notice), _) => Some(span(format!(" {}", notice.text), theme::STRONG)),
        (_, _, Some(error)) => Some(span(format!(" ✗ {error}"), theme::BAD)),
        _ => None,
    };
    if let Some(message) = message {
        return spread(frame, area, vec![message], Vec::new());
    }

    let command = |binding: &Binding| binding.keys[0].1;
    let is_offered = |binding: &&Binding| match command(binding) {
        // With one level on the screen, the way between levels is in and out.
        Command::Pane(_) if !is_wide => false,
        Command::Back if !is_wide => app.pane > Pane::Jobs || app.offers(Command::Back),
        command => !binding.word.is_empty() && app.offers(command),
    };
    let (mut left, mut right) = (Vec::new(), Vec::new());
    for binding in bindings().filter(is_offered) {
        match command(binding) {
            Command::Help | Command::Quit => right.extend(hint(binding.label, binding.word)),
            Command::Filter if app.subject().is_searched() => left.push(hint(binding.label, "search")),
            Command::Sideways(_) if app.view == View::Schedule => left.push(hint(binding.label, "slot")),
            Command::Pause if app.selected_slot().is_some_and(|(job, ..)| job.is_paused) => {
                left.push(hint(binding.label, "resume"))
            }
            _ => left.push(hint(binding.label, binding.word)),
        }
    }
    while !left.is_empty() && total(&left.concat()) + total(&right) > usize::from(area.width) {
        left.pop();
    }
    spread(frame, area, left.concat(), right);
}
