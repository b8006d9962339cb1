//! The table of a step's first items.

use ratatui::{
    Frame,
    layout::{Constraint, Layout, Margin, Rect},
    style::Style,
    text::{Line, Span},
    widgets::{Clear, Paragraph},
};

use super::{
    text::{cell, fit, gap, right, span, width, wrapped},
    theme::{self, hint},
};
use crate::{
    console::{
        items::{Column, ItemTable, OpenPreview},
        state::App,
    },
    domain::text::{counted, grouped},
};

pub(super) fn draw(frame: &mut Frame, area: Rect, app: &App, preview: &OpenPreview) {
    frame.render_widget(Clear, area);
    let mut title = theme::title(&format!("Preview of {}", preview.step), "");
    title.extend(preview.table.as_ref().map(|table| span(format!(" · {}", extent(table)), theme::PLAIN)));
    let inner = theme::pane(frame, area, title, true).inner(Margin::new(1, 0));
    let Some(table) = &preview.table else {
        theme::footnote(frame, area, Line::from(hint("Esc", "cancel")));
        return frame.render_widget(Line::styled("Reading… Nothing is written.", theme::FAINT), inner);
    };

    let room = usize::from(inner.width);
    let error = table.error.iter().flat_map(|error| wrapped(span("✗ ", theme::BAD), error, theme::BAD, room));
    let notes = table
        .notes
        .iter()
        .map(|note| Line::from(fit(vec![span("note: ", theme::WARNING), span(note, theme::PLAIN)], room)));
    let remarks: Vec<Line> = error.chain(notes).collect();
    let wanted = if table.rows.is_empty() { 0 } else { table.rows.len() + 2 };
    let least_remarks = remarks.len().min(usize::from(inner.height / 3));
    let height = wanted.min(usize::from(inner.height) - least_remarks) as u16;
    let [items, below] = Layout::vertical([Constraint::Length(height), Constraint::Fill(1)]).areas(inner);
    frame.render_widget(Paragraph::new(rows(app, table, items)), items);
    frame.render_widget(Paragraph::new(remarks), below);
    theme::scrollbar(frame, area, &app.viewports.overlay);

    let edit = (!app.settings.read_only)
        .then(|| hint("E", if table.bad_line.is_some() { "edit the line" } else { "edit the step" }));
    let keys = [Some(hint("j/k", "scroll")), Some(hint("←/→", "columns")), edit, Some(hint("Esc", "close"))];
    theme::footnote(frame, area, Line::from_iter(keys.into_iter().flatten().flatten()));
}

fn extent(table: &ItemTable) -> String {
    let items = counted(table.rows.len() as u64, "item");
    match table.error {
        Some(_) => format!("{items} before an error"),
        None if table.rows.len() == ItemTable::MOST_ROWS => format!("the first {items}"),
        None => items,
    }
}

/// The names, the types, and the items that are in view.
fn rows(app: &App, table: &ItemTable, area: Rect) -> Vec<Line<'static>> {
    let (viewport, number_width) = (&app.viewports.overlay, grouped(table.rows.len() as u64).len());
    let line = |number: &str, value: &dyn Fn(usize, &Column) -> Span<'static>| {
        let columns = table.columns.iter().enumerate().skip(viewport.left).take(usize::from(area.width));
        let cells = columns.flat_map(|(at, column)| [gap(2), value(at, column)]);
        Line::from(fit(
            [right(number, number_width, theme::FAINT)].into_iter().chain(cells).collect(),
            usize::from(area.width),
        ))
    };
    let mut lines = vec![
        line("", &|_, column| aligned(column, &column.name, theme::STRONG)),
        line("", &|_, column| aligned(column, &column.types, theme::ACCENT)),
    ];
    for row in viewport.window(table.rows.len(), area.height.saturating_sub(2), None) {
        lines.push(line(&grouped(row as u64 + 1), &|at, column| match &table.rows[row][at] {
            Some(text) => aligned(column, text, theme::PLAIN),
            None => aligned(column, "null", theme::FAINT),
        }));
    }
    lines
}

fn aligned(column: &Column, text: &str, style: Style) -> Span<'static> {
    let padding = if column.holds_numbers { column.width.saturating_sub(width(text)) } else { 0 };
    cell(&format!("{}{text}", " ".repeat(padding)), column.width, style)
}
