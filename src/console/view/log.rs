//! The lines of a log, for the Log tab and the end of Detail.

use std::ops::Range;

use ratatui::text::Line;

use super::{
    text::{cell, fit, gap, highlighted, shifted, span, width},
    theme,
    times::clock,
};
use crate::{
    console::{
        commands::Tab,
        state::{App, Subject},
    },
    domain::text::shorten,
};

/// Each with its time, and with its step unless that is the selected one.
pub(super) fn log_lines(app: &App, window: Range<usize>, room: usize) -> Vec<Line<'static>> {
    let (log, left) = (&app.snapshot.log, app.viewports.detail.left);
    let selected = app.row().map(|row| row.key.as_str());
    let other_step = |at: usize| log.lines[at].step.as_deref().filter(|step| Some(*step) != selected);
    let step_width = window.clone().filter_map(other_step).map(|step| width(step).min(20)).max().unwrap_or(0);
    let cursor = app.log_cursor().filter(|_| app.tab == Tab::Log);
    let line = |at: usize| {
        let time = span(clock(app, log.lines[at].time), if cursor == Some(at) { theme::MATCH } else { theme::FAINT });
        let step = vec![cell(other_step(at).unwrap_or_default(), step_width, theme::ACCENT), gap(step_width.min(1))];
        let text = span(shorten(&log.lines[at].text, left + 1000), theme::PLAIN);
        let text = shifted(highlighted(text, app.filter(Subject::Log), theme::MATCH), left);
        Line::from(fit([vec![time, gap(1)], step, text].concat(), room))
    };
    window.map(line).collect()
}
