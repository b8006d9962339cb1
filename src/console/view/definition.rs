//! The job file as it was for the selected execution.

use ratatui::{
    Frame,
    layout::{Margin, Rect},
    text::{Line, Span},
    widgets::Paragraph,
};

use super::{
    text::{fit, gap, highlighted, right, shifted, span, wrapped},
    theme,
};
use crate::console::{
    commands::Pane,
    state::{App, Subject},
    viewport::Clickable,
};

pub(super) fn draw(frame: &mut Frame, area: Rect, app: &App) {
    let (snapshot, viewport, wanted) = (&app.snapshot, &app.viewports.definition, app.filter(Subject::Definition));
    let mut title = theme::title(snapshot.job.as_deref().unwrap_or_default(), wanted);
    let when = snapshot.execution.as_ref().map_or("as it is now".into(), |it| format!("as it was for #{}", it.id));
    title.spans.insert(1, span(format!(" · {when}"), theme::PLAIN));
    title.extend(snapshot.file_has_changed.then(|| span(" · the job file has changed", theme::WARNING)));
    let inner = theme::pane_of(frame, area, title, app, Pane::Main);

    let source: Vec<&str> = snapshot.definition.source.lines().collect();
    let digits = source.len().to_string().len() + 1;
    let line = |at: usize| {
        let number =
            right(&(at + 1).to_string(), digits, if app.marked_line == Some(at) { theme::MATCH } else { theme::FAINT });
        let text = coloured(source[at]).into_iter().flat_map(|part| highlighted(part, wanted, theme::MATCH)).collect();
        Line::from(fit([vec![number, gap(2)], shifted(text, viewport.left)].concat(), usize::from(inner.width)))
    };
    frame.render_widget(
        Paragraph::new(viewport.window(source.len(), inner.height, None).map(line).collect::<Vec<_>>()),
        inner,
    );
    theme::scrollbar(frame, area, viewport);
    let file = snapshot.execution.as_ref().and_then(|execution| execution.file.to_str());
    theme::footnote(frame, area, Line::from(span(file.unwrap_or_default(), theme::FAINT)));
}

/// Colours keys, templates and comments. It goes by one line alone, so it may misjudge the inside of a block of text.
fn coloured(line: &str) -> Vec<Span<'static>> {
    let is_comment = |at: &usize| {
        let before = &line[..*at];
        (before.is_empty() || before.ends_with(' '))
            && ['"', '\''].iter().all(|quote| before.matches(*quote).count() % 2 == 0)
    };
    let (code, comment) =
        line.split_at(line.match_indices('#').map(|(at, _)| at).find(is_comment).unwrap_or(line.len()));
    let (indent, mut rest) = code.split_at(code.len() - code.trim_start_matches([' ', '-']).len());
    let mut spans = vec![span(indent, theme::FAINT)];
    let is_key =
        |(key, after): &(&str, &str)| !key.contains([' ', '{', '[']) && (after.is_empty() || after.starts_with(' '));
    let mut style = theme::PLAIN;
    if let Some((key, after)) = rest.split_once(':').filter(is_key) {
        spans.extend([span(key, theme::ACCENT), span(":", theme::FAINT)]);
        (rest, style) = (after, if key == "id" { theme::STRONG } else { style });
    }
    while let Some((start, length)) = rest.find("${{").and_then(|start| Some((start, rest[start..].find("}}")? + 2))) {
        spans.extend([span(&rest[..start], style), span(&rest[start..start + length], theme::DECISION)]);
        rest = &rest[start + length..];
    }
    spans.extend([span(rest, style), span(comment, theme::FAINT)]);
    spans
}

/// Why a job file can't be loaded.
pub(super) fn faults(frame: &mut Frame, area: Rect, app: &App, faults: &str) {
    let mut title = theme::title(app.snapshot.job.as_deref().unwrap_or_default(), "");
    title.push_span(span(" · invalid file", theme::BAD));
    app.clickables.add(area, Clickable::Pane(Pane::Main));
    let inner = theme::pane(frame, area, title, app.pane >= Pane::Main).inner(Margin::new(1, 0));
    let mut lines = diagnostics(faults, usize::from(inner.width));
    let advice = match app.settings.read_only {
        true => vec![span("The file is read again when it is saved.", theme::FAINT)],
        false => vec![span("E ", theme::KEY), span("opens the file at its first error", theme::PLAIN)],
    };
    lines.extend([Line::default(), Line::from(advice)]);
    frame.render_widget(
        Paragraph::new(lines[app.viewports.detail.window(lines.len(), inner.height, None)].to_vec()),
        inner,
    );
    theme::scrollbar(frame, area, &app.viewports.detail);
}

pub(super) fn diagnostics(text: &str, room: usize) -> Vec<Line<'static>> {
    let style = |line: &str| if line.starts_with("error") { theme::BAD.patch(theme::STRONG) } else { theme::PLAIN };
    text.lines().flat_map(|line| wrapped(gap(0), line, style(line), room)).collect()
}
