//! The Skips tab.

use ratatui::{
    layout::Rect,
    text::{Line, Span},
};

use super::{
    text::{fit, gap, right, shifted, span},
    theme,
};
use crate::{
    console::{commands::Pane, skip_groups::SkipGroup, state::App},
    domain::{
        Skip,
        text::{counted, grouped, shorten},
    },
};

/// Two lines for each skip or cause, and a note for the pane's edge. There must be some.
pub(super) fn lines(app: &App, groups: &[SkipGroup], area: Rect) -> (Vec<Line<'static>>, String) {
    let (viewport, cursor) = (&app.viewports.detail, app.skip_cursor.min(groups.len() - 1));
    let window = viewport.window(groups.len(), (area.height / 2).max(1), Some(cursor));
    app.clickables.add_rows(Rect { height: 2, ..area }, Pane::Detail, window.clone());
    let (room, count_width) = (usize::from(area.width), grouped(groups[0].count).len());
    let lines = window.flat_map(|at| {
        let [what, record] =
            if app.groups_skips { cause(app, groups[at], count_width) } else { skip(app, groups[at].first) };
        let what = theme::row(shifted(what, viewport.left), room, at == cursor, app.pane == Pane::Detail);
        [what, fit(shifted(record, viewport.left), room)].map(Line::from)
    });
    let (shown, all) = (groups.iter().map(|group| group.count).sum::<u64>(), app.skip_count());
    let notes = [
        app.groups_skips.then(|| counted(groups.len() as u64, "cause")),
        (shown < all).then(|| format!("{} of {} shown", grouped(shown), grouped(all))),
        Some("these lines are already committed".into()),
    ];
    (lines.collect(), notes.into_iter().flatten().collect::<Vec<_>>().join(" · "))
}

/// With its step, unless that is the selected one.
fn place(app: &App, skip: &Skip) -> [Span<'static>; 2] {
    let step =
        if app.row().is_some_and(|row| row.key == skip.step) { String::new() } else { format!("{} ", skip.step) };
    [span(step, theme::STRONG), span(format!("{}:{}", skip.source, skip.line), theme::PLACE)]
}

fn record(app: &App, skip: &Skip) -> Span<'static> {
    span(shorten(&skip.record, app.viewports.detail.left + 1000), theme::FAINT)
}

fn error(skip: &Skip) -> [Span<'static>; 2] {
    [span(format!(" {} ", skip.phase), theme::FAINT), span(&skip.error, theme::PLAIN)]
}

fn skip(app: &App, skip: &Skip) -> [Vec<Span<'static>>; 2] {
    [[place(app, skip), error(skip)].concat(), vec![gap(3), record(app, skip)]]
}

/// A cause is shown by its first skip.
fn cause(app: &App, SkipGroup { first, count }: SkipGroup, count_width: usize) -> [Vec<Span<'static>>; 2] {
    let what = [right(&grouped(count), count_width, theme::STRONG), span(" ×", theme::FAINT)];
    let lead = [gap(count_width + 2), span(if count > 1 { "first at " } else { "at " }, theme::FAINT)];
    [[what, error(first)].concat(), [lead, place(app, first), [gap(1), record(app, first)]].concat()]
}
