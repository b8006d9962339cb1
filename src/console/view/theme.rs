//! Styles and frames. Only ANSI colours on the terminal's own background, so that any theme works.

use ratatui::{
    Frame,
    layout::Rect,
    style::{Color, Modifier, Style},
    text::{Line, Span},
    widgets::{Block, BorderType},
};

use super::text::{fit, span, total_width};
use crate::{
    console::{
        commands::Pane,
        state::App,
        viewport::{Clickable, Viewport},
    },
    domain::{
        Status,
        schedule::{Slot, SlotStatus},
    },
};

pub(super) const PLAIN: Style = Style::new();
pub(super) const STRONG: Style = PLAIN.add_modifier(Modifier::BOLD);
pub(super) const FAINT: Style = PLAIN.add_modifier(Modifier::DIM);
pub(super) const SELECTED: Style = PLAIN.add_modifier(Modifier::REVERSED);
pub(super) const ACCENT: Style = PLAIN.fg(Color::Cyan);
pub(super) const KEY: Style = STRONG.fg(Color::Cyan);
pub(super) const GOOD: Style = PLAIN.fg(Color::Green);
pub(super) const BAD: Style = PLAIN.fg(Color::Red);
/// Yellow is faint on a light background, so it is for marks and single words, and not for sentences.
pub(super) const WARNING: Style = PLAIN.fg(Color::Yellow);
pub(super) const DECISION: Style = PLAIN.fg(Color::Magenta);
/// A file and a line in it.
pub(super) const PLACE: Style = PLAIN.fg(Color::Magenta);
pub(super) const MATCH: Style = SELECTED.fg(Color::Yellow);

pub(super) fn of(status: Status) -> Style {
    match status {
        Status::Completed => GOOD,
        Status::Failed => BAD,
        Status::Stopping | Status::Stopped => WARNING,
        Status::Starting | Status::Started => ACCENT,
        Status::Abandoned => FAINT,
    }
}

/// For the text that says why something ended so.
pub(super) fn of_cause(status: Status) -> Style {
    if status == Status::Failed { BAD } else { PLAIN }
}

pub(super) fn glyph(status: Status) -> Span<'static> {
    Span::styled(status.glyph(), of(status))
}

pub(super) fn of_slot(status: SlotStatus) -> Style {
    status.of_execution().map_or(WARNING, of)
}

/// None is a slot that is yet to come.
pub(super) fn slot_glyph(slot: Option<&Slot>) -> Span<'static> {
    match slot {
        Some(slot) if slot.is_late => Span::styled(slot.status.glyph(), BAD.patch(STRONG)),
        Some(slot) => Span::styled(slot.status.glyph(), of_slot(slot.status)),
        None => Span::styled("·", FAINT),
    }
}

pub(super) fn status(status: Status) -> Span<'static> {
    Span::styled(format!("{} {status}", status.glyph()), of(status))
}

/// Draws a frame with its title, and gives the area inside. The focused one is heavier, which shows without colour.
pub(super) fn pane(frame: &mut Frame, area: Rect, title: Line<'static>, has_focus: bool) -> Rect {
    let (kind, style) = if has_focus { (BorderType::Thick, ACCENT) } else { (BorderType::Rounded, FAINT) };
    let block = Block::bordered().border_type(kind).border_style(style);
    let inner = block.inner(area);
    frame.render_widget(block, area);
    label(frame, Rect { height: 1, ..area }, title, false);
    inner
}

/// The frame of a pane that can have the focus, which a click gives it.
pub(super) fn pane_of(frame: &mut Frame, area: Rect, title: Line<'static>, app: &App, which: Pane) -> Rect {
    app.clickables.add(area, Clickable::Pane(which));
    pane(frame, area, title, app.pane == which)
}

/// Lets a part of a line be clicked. `before` is what the line has to its left.
pub(super) fn make_clickable(app: &App, line: Rect, before: &[Span], part: &Span, clickable: Clickable) {
    let x = line.x.saturating_add(total_width(before) as u16);
    app.clickables.add(Rect { x, width: part.width() as u16, height: 1, ..line }.intersection(line), clickable);
}

/// A note on the right of a frame's lower edge.
pub(super) fn footnote(frame: &mut Frame, area: Rect, note: Line<'static>) {
    label(frame, Rect { y: area.bottom().saturating_sub(1), height: 1, ..area }, note, true);
}

fn label(frame: &mut Frame, edge: Rect, text: Line<'static>, is_right: bool) {
    let width = text.width().min(usize::from(edge.width.saturating_sub(6)));
    if width > 0 {
        let line = Line::from([vec![Span::raw(" ")], fit(text.spans, width), vec![Span::raw(" ")]].concat());
        let width = width as u16 + 2;
        let area = Rect { x: if is_right { edge.right() - width - 2 } else { edge.x + 1 }, width, ..edge };
        frame.render_widget(ratatui::widgets::Clear, area);
        frame.render_widget(line, area);
    }
}

/// A thumb on a frame's right edge, if there is more than fits.
pub(super) fn scrollbar(frame: &mut Frame, area: Rect, viewport: &Viewport) {
    let (track, last_top) = (usize::from(area.height.saturating_sub(2)), viewport.last_top());
    if last_top > 0 && track > 1 {
        let size = (track * viewport.height.get() / viewport.length.get()).clamp(1, track - 1);
        let start = (viewport.top.get() * (track - size)).div_ceil(last_top);
        for y in start..start + size {
            frame.render_widget(Span::raw("█"), Rect::new(area.right() - 1, area.y + 1 + y as u16, 1, 1));
        }
    }
}

/// A list's row, with the mark in front and, in the focused pane, the bar.
pub(super) fn row(spans: Vec<Span<'static>>, width: usize, is_selected: bool, has_focus: bool) -> Vec<Span<'static>> {
    let mark = Span::styled(if is_selected { "›" } else { " " }, KEY);
    let spans = fit([vec![mark], spans].concat(), width).into_iter();
    match (is_selected, has_focus) {
        (true, true) => spans.map(|span| span.style(SELECTED)).collect(),
        (true, false) => spans.map(|span| span.patch_style(STRONG.remove_modifier(Modifier::DIM))).collect(),
        (false, _) => spans.collect(),
    }
}

/// A pane's title, with the filter that narrows it.
pub(super) fn title(name: &str, filter: &str) -> Line<'static> {
    Line::from_iter([span(name, STRONG)].into_iter().chain(filter_mark(filter)))
}

pub(super) fn filter_mark(filter: &str) -> Option<Span<'static>> {
    (!filter.is_empty()).then(|| span(format!(" /{filter}"), WARNING))
}

/// A key, and what it does.
pub(super) fn hint(key: &str, word: &str) -> Vec<Span<'static>> {
    vec![span(format!(" {key}"), KEY), span(format!(" {word} "), PLAIN)]
}
