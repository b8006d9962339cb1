//! The pane under the steps, and its Skips, Log and Context tabs.

use ratatui::{
    Frame,
    layout::{Margin, Rect},
    text::{Line, Span},
    widgets::Paragraph,
};

use super::{
    detail,
    log::log_lines,
    skips,
    text::{cell, gap, span, width, wrapped},
    theme,
};
use crate::{
    console::{
        commands::{Pane, TABS, Tab},
        state::{App, Subject},
        tree::RowState,
        viewport::Clickable,
    },
    domain::{
        Context,
        text::{grouped, shorten},
    },
};

pub(super) fn draw(frame: &mut Frame, area: Rect, app: &App) {
    let title = title(app, area.width);
    let inner = theme::pane_of(frame, area, title.clone(), app, Pane::Detail).inner(Margin::new(1, 0));
    // The tabs follow the step's name and a gap, and the title stands two columns in.
    let edge = Rect { x: area.x + 2, width: area.width - 2, ..area };
    for (at, tab) in (2..).zip(TABS) {
        theme::make_clickable(app, edge, &title.spans[..at], &title.spans[at], Clickable::Tab(tab));
    }
    let scrolled =
        |lines: Vec<Line<'static>>| lines[app.viewports.detail.window(lines.len(), inner.height, None)].to_vec();
    let (lines, note) = match app.tab {
        Tab::Detail => (scrolled(detail::lines(app, inner)), String::new()),
        Tab::Context => (scrolled(context(app, usize::from(inner.width))), String::new()),
        Tab::Skips | Tab::Log if !app.has_extra() => Default::default(),
        Tab::Skips => match app.skips() {
            groups if !groups.is_empty() => skips::lines(app, &groups, inner),
            _ if app.snapshot.skips.is_empty() => nothing(app, "Nothing was skipped."),
            _ => nothing(app, "No match. Esc clears it."),
        },
        Tab::Log => log(app, inner),
    };
    frame.render_widget(Paragraph::new(lines), inner);
    theme::scrollbar(frame, area, &app.viewports.detail);
    theme::footnote(frame, area, Line::from(span(note, theme::FAINT)));
}

fn title(app: &App, room: u16) -> Line<'static> {
    let name = app.row().map_or("", |row| match row.recorded_name() {
        Some(name) => name,
        None if matches!(app.tab, Tab::Skips | Tab::Log) => "all steps",
        None => &row.label,
    });
    let mut spans =
        vec![cell(name, width(name).min(usize::from(room).saturating_sub(44).max(6)), theme::STRONG), gap(1)];
    for tab in TABS {
        let count = Some(app.skip_count()).filter(|count| tab == Tab::Skips && *count > 0);
        let word = format!("{tab:?}{}", count.map(|count| format!(" {}", grouped(count))).unwrap_or_default());
        spans.push(if tab == app.tab {
            span(format!("[{word}]"), theme::KEY)
        } else {
            span(format!(" {word} "), theme::FAINT)
        });
    }
    spans.extend(match app.tab {
        Tab::Skips => theme::filter_mark(app.filter(Subject::Skips)),
        Tab::Log => theme::filter_mark(app.filter(Subject::Log)),
        _ => None,
    });
    Line::from(spans)
}

/// Says that a tab is empty, and where to look instead.
fn nothing(app: &App, text: &str) -> (Vec<Line<'static>>, String) {
    app.viewports.detail.window(0, 0, None);
    let text = match app.row().map(|row| &row.state) {
        Some(RowState::Kept(step)) => format!("This step ran in #{}; look there.", step.execution_id),
        _ => text.into(),
    };
    (vec![Line::styled(text, theme::FAINT)], String::new())
}

fn log(app: &App, area: Rect) -> (Vec<Line<'static>>, String) {
    let (log, viewport) = (&app.snapshot.log, &app.viewports.detail);
    if log.lines.is_empty() {
        return nothing(app, "Nothing is logged.");
    }
    let window = viewport.window(
        log.lines.len(),
        area.height,
        app.log_cursor().filter(|_| app.follows_log || app.marked_line.is_some()),
    );
    app.clickables.add_rows(Rect { height: 1, ..area }, Pane::Detail, window.clone());
    let [last, all] =
        [app.log_cursor().unwrap_or(0) + 1, log.lines.len()].map(|line| grouped((log.dropped + line) as u64));
    let note = format!("{}line {last} of {all}", if app.follows_log { "following · " } else { "" });
    (log_lines(app, window, usize::from(area.width)), note)
}

fn context(app: &App, room: usize) -> Vec<Line<'static>> {
    let (step, execution) = (app.row().and_then(|row| row.step()), app.snapshot.execution.as_ref());
    let sections: [(&str, Option<&Context>); 3] = [
        ("Step context", step.map(|step| &step.context)),
        ("Job context", execution.map(|execution| &execution.context)),
        ("Parameters", execution.map(|execution| &execution.params)),
    ];
    let sections = || sections.iter().filter_map(|(name, values)| Some((name, (*values)?)));
    let key_width =
        sections().flat_map(|(_, values)| values.iter()).map(|(key, _)| width(key)).max().unwrap_or(0).min(room / 3);
    let mut lines = Vec::new();
    for (name, values) in sections() {
        let none: Option<Span> = values.is_empty().then(|| span("  none", theme::FAINT));
        lines.push(Line::from_iter([span(name, theme::STRONG)].into_iter().chain(none)));
        for (key, value) in values.iter() {
            let text = if value.is_null() { "null".into() } else { value.to_string() };
            lines.extend(wrapped(
                cell(&format!("  {key}"), key_width + 4, theme::ACCENT),
                &shorten(&text, 4000),
                theme::PLAIN,
                room,
            ));
        }
    }
    lines.extend(execution.is_none().then(|| Line::styled("It has never run, so there are no values.", theme::FAINT)));
    lines
}
