//! The boxes that open over the panes.

use ratatui::{
    Frame,
    layout::{Constraint, Margin, Rect},
    style::Modifier,
    text::{Line, Span},
    widgets::{Clear, Paragraph},
};

use super::{
    backfill,
    definition::diagnostics,
    preview,
    text::{cell, fit, gap, right, shifted, span, width, wrapped},
    theme::{self, hint},
};
use crate::console::{
    commands::{Binding, SECTIONS},
    form::Form,
    request::Verb,
    state::{App, Overlay},
};

const WIDTH: u16 = 78;
/// The widths of the help's two columns.
const HELP_COLUMNS: [usize; 2] = [39, 35];

struct Dialog {
    title: String,
    lines: Vec<Line<'static>>,
    keys: Vec<Span<'static>>,
    /// Its column and line.
    cursor: Option<(usize, usize)>,
}

pub(super) fn draw(frame: &mut Frame, body: Rect, app: &App) {
    let outer = WIDTH.min(body.width);
    let room = usize::from(outer - 4);
    let plain = |title: &str, lines, keys| Dialog { title: title.into(), lines, keys, cursor: None };
    let dialog = match &app.overlay {
        None | Some(Overlay::Prompt(..)) => return,
        Some(Overlay::Preview(open)) => return preview::draw(frame, body, app, open),
        Some(Overlay::Help) => plain("Keys", help(room), hint("Esc", "close")),
        Some(Overlay::Refusal(why)) => plain("Refused", diagnostics(why, room), hint("Esc", "close")),
        Some(Overlay::Confirm(question)) => {
            let reasons = question.reasons.iter().flat_map(|reason| wrapped(gap(0), reason, theme::PLAIN, room));
            plain(&question.title, reasons.collect(), [hint("y", "yes"), hint("any other key", "no")].concat())
        }
        Some(Overlay::Form(form)) => {
            let mut dialog = fields(form, room);
            // A fault that a field already shows is not shown again.
            if let Some(foresight) = app
                .snapshot
                .foresight
                .as_ref()
                .filter(|foresight| foresight.as_ref().err() != form.error.as_ref() || foresight.is_ok())
            {
                dialog.lines.extend([Line::default()].into_iter().chain(backfill::foresight(foresight, room)));
            }
            dialog
        }
    };
    // What is behind fades, so that the box is the one thing to read.
    frame.buffer_mut().set_style(body, theme::FAINT.remove_modifier(Modifier::REVERSED | Modifier::BOLD));
    let padding = u16::from(dialog.lines.len() + 4 <= usize::from(body.height));
    let height = (dialog.lines.len().min(usize::from(body.height)) as u16 + 2 + 2 * padding).min(body.height);
    let area = body.centered(Constraint::Length(outer), Constraint::Length(height));
    frame.render_widget(Clear, area);
    let inner = theme::pane(frame, area, theme::title(&dialog.title, ""), true).inner(Margin::new(1, padding));
    let last_needed = dialog.cursor.map(|(_, line)| line + usize::from(line > app.viewports.overlay.top.get()));
    let window = app.viewports.overlay.window(dialog.lines.len(), inner.height, last_needed);
    if let Some((column, line)) = dialog.cursor {
        frame.set_cursor_position((inner.x + column as u16, inner.y + line.saturating_sub(window.start) as u16));
    }
    frame.render_widget(Paragraph::new(dialog.lines[window].to_vec()), inner);
    theme::scrollbar(frame, area, &app.viewports.overlay);
    theme::footnote(frame, area, Line::from(dialog.keys));
}

fn help(room: usize) -> Vec<Line<'static>> {
    let column = |sections: &[usize], key_width: usize| {
        let line = |binding: &Binding| {
            vec![right(binding.label, key_width, theme::KEY), gap(2), span(binding.help, theme::PLAIN)]
        };
        let section = |at: &usize| {
            let (name, bindings) = SECTIONS[*at];
            [vec![], vec![span(name, theme::STRONG)]].into_iter().chain(bindings.iter().map(line))
        };
        sections.iter().flat_map(section).skip(1).collect::<Vec<_>>()
    };
    if room < HELP_COLUMNS.iter().sum() {
        return column(&[0, 1, 2, 3], 9).into_iter().map(Line::from).collect();
    }
    let (left, right) = (column(&[0, 2], 9), column(&[1, 3], 6));
    let half =
        |column: &[Vec<Span<'static>>], at: usize, width| fit(column.get(at).cloned().unwrap_or_default(), width);
    let line = |at| Line::from([half(&left, at, HELP_COLUMNS[0]), half(&right, at, HELP_COLUMNS[1])].concat());
    (0..left.len().max(right.len())).map(line).collect()
}

fn fields(form: &Form, room: usize) -> Dialog {
    let label = form.fields.iter().map(|field| width(&field.param.name)).max().unwrap_or(0).min(room / 3) + 4;
    let (mut lines, mut cursor, size) = (Vec::new(), None, room - label);
    for (at, field) in form.fields.iter().enumerate() {
        let (param, has_focus, (text, before)) = (&field.param, at == form.focus, field.shown());
        let column = width(&text.chars().take(before).collect::<String>());
        let scroll = if has_focus { (column + 2).saturating_sub(size) } else { 0 };
        let value = match &param.default {
            _ if !text.is_empty() => shifted(vec![span(text, theme::PLAIN)], scroll),
            _ if param.increments => vec![span("one more than last time", theme::FAINT)],
            default => vec![span(default.as_deref().unwrap_or_default(), theme::FAINT)],
        };
        let value = fit(value, size).into_iter().map(|part| part.patch_style(Modifier::UNDERLINED));
        let name = format!("{} {}", if has_focus { "›" } else { " " }, param.name);
        if has_focus {
            cursor = Some((label + column - scroll, lines.len()));
        }
        lines.push(Line::from_iter(
            [cell(&name, label, if has_focus { theme::KEY } else { theme::PLAIN })].into_iter().chain(value),
        ));
        let about = param.description.as_ref().map(|text| format!(" · {}", text.trim())).unwrap_or_default();
        lines.extend(wrapped(gap(label), &(param.traits() + &about), theme::FAINT, room));
        if let Some(error) = form.error.as_ref().filter(|_| has_focus) {
            lines.extend(wrapped(right("✗ ", label, theme::BAD), error, theme::BAD, room));
        }
    }
    let keys = [
        hint("Enter", if matches!(form.verb, Verb::Preview { .. }) { "preview" } else { "start" }),
        hint("Tab", "next"),
        hint("Esc", "cancel"),
    ]
    .concat();
    Dialog { title: form.title.clone(), lines, keys, cursor }
}
