//! Measures, cuts and wraps text by its width on the screen. All that users wrote comes through `span`.

use ratatui::{
    style::Style,
    text::{Line, Span},
};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::domain::{Context, text::printable};

pub(super) fn span(text: impl AsRef<str>, style: Style) -> Span<'static> {
    Span::styled(printable(text.as_ref()).into_owned(), style)
}

pub(super) fn width(text: &str) -> usize {
    printable(text).width()
}

pub(super) fn total_width(spans: &[Span]) -> usize {
    spans.iter().map(Span::width).sum()
}

pub(super) fn gap(width: usize) -> Span<'static> {
    Span::raw(" ".repeat(width))
}

/// The length in bytes of the longest start of `text` that fits.
fn fitting(text: &str, width: usize) -> usize {
    let mut used = 0;
    let overflow = text.char_indices().find(|(_, character)| {
        // This selector widens the emoji before it.
        used += if *character == '\u{fe0f}' { 1 } else { character.width().unwrap_or(0) };
        used > width
    });
    overflow.map_or(text.len(), |(at, _)| at)
}

/// Pads or cuts to exactly this width.
pub(super) fn fit(spans: Vec<Span<'static>>, width: usize) -> Vec<Span<'static>> {
    let is_cut = width > 0 && total_width(&spans) > width;
    let (mut left, mut fitted) = (width - usize::from(is_cut), Vec::new());
    for span in spans {
        if span.width() > left {
            let start = &span.content[..fitting(&span.content, left)];
            left = left.saturating_sub(start.width());
            fitted.push(Span::styled(format!("{start}{}", if is_cut { "…" } else { "" }), span.style));
            break;
        }
        left -= span.width();
        fitted.push(span);
    }
    fitted.push(gap(left));
    fitted
}

pub(super) fn cell(text: &str, width: usize, style: Style) -> Span<'static> {
    Span::styled(fit(vec![span(text, style)], width).iter().map(|part| &*part.content).collect::<String>(), style)
}

pub(super) fn right(text: &str, width: usize, style: Style) -> Span<'static> {
    Span::styled(format!("{text:>width$}"), style)
}

/// Leaves out the first columns, for scrolling sideways.
pub(super) fn shifted(spans: Vec<Span<'static>>, mut columns: usize) -> Vec<Span<'static>> {
    let shift = |span: Span<'static>| {
        let rest = Span::styled(span.content[fitting(&span.content, columns)..].to_string(), span.style);
        columns = columns.saturating_sub(span.width());
        rest
    };
    spans.into_iter().map(shift).collect()
}

/// Breaks at spaces where it can. Lines after the first are indented by the width of `lead`.
pub(super) fn wrapped(lead: Span<'static>, text: &str, style: Style, width: usize) -> Vec<Line<'static>> {
    let (indent, mut lead, mut lines) = (lead.width(), Some(lead), Vec::new());
    let room = width.saturating_sub(indent).max(2);
    for line in text.lines().chain(text.is_empty().then_some("")).map(printable) {
        let mut rest = &*line;
        loop {
            let end = fitting(rest, room);
            let space = rest[..end].rfind(' ').filter(|at| end < rest.len() && *at > end / 2);
            let (start, after) = rest.split_at(space.map_or(end, |at| at + 1));
            lines.push(Line::from(vec![
                lead.take().unwrap_or_else(|| gap(indent)),
                Span::styled(start.to_string(), style),
            ]));
            rest = after;
            if rest.is_empty() {
                break;
            }
        }
    }
    lines
}

/// Marks where `wanted`, which is in lower case, occurs.
pub(super) fn highlighted(span: Span<'static>, wanted: &str, mark: Style) -> Vec<Span<'static>> {
    let (text, lower) = (&*span.content, span.content.to_lowercase());
    let (mut parts, mut done) = (Vec::new(), 0);
    // Where lower case changes the length, the positions don't carry over.
    for (at, _) in lower.match_indices(wanted).filter(|_| !wanted.is_empty() && lower.len() == text.len()) {
        if let (Some(before), Some(found)) = (text.get(done..at), text.get(at..at + wanted.len())) {
            parts.extend([Span::styled(before.to_string(), span.style), Span::styled(found.to_string(), mark)]);
            done = at + wanted.len();
        }
    }
    parts.push(Span::styled(text[done..].to_string(), span.style));
    parts
}

/// A gap stands for a missing value.
pub(super) fn sparkline(values: &[Option<f64>]) -> String {
    let highest = values.iter().flatten().copied().fold(f64::MIN_POSITIVE, f64::max);
    let bar = |value: f64| ['▁', '▂', '▃', '▄', '▅', '▆'][((value / highest * 5.0).round() as usize).min(5)];
    values.iter().map(|value| value.map_or(' ', bar)).collect()
}

pub(super) fn pairs(context: &Context) -> String {
    context.iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cells_have_their_width_whatever_they_hold() {
        for (text, expected) in [("ab", "ab   "), ("東京都庁", "東京…"), ("a東京都", "a東… "), ("\x1b[2J", "␛[2J ")]
        {
            assert_eq!(cell(text, 5, Style::new()).content, expected);
        }
    }
}
