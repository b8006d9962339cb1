//! The slots that a backfill would run, under its form.

use ratatui::text::Line;

use super::{
    text::{fit, gap, span, wrapped},
    theme,
};
use crate::{
    console::backfill::Foresight,
    domain::text::{counted, grouped},
    schedule::{Action, Entry},
};

const FORESEEN_LINES: usize = 6;

pub(super) fn foresight(foresight: &Result<Foresight, String>, room: usize) -> Vec<Line<'static>> {
    let Foresight { slot_count, entries } = match foresight {
        Ok(foresight) => foresight,
        Err(fault) => return wrapped(span("! ", theme::WARNING), fault, theme::PLAIN, room),
    };
    let verb = |entry: &Entry| match entry.action {
        Action::Run => "to run",
        Action::Restart => "to restart",
        Action::Done => "done before",
        _ => "in the way",
    };
    let count = |wanted: &&str| entries.iter().filter(|entry| verb(entry) == *wanted).count() as u64;
    let counts = ["to run", "to restart", "done before", "in the way"].iter().filter(|verb| count(verb) > 0);
    let counts: String = counts.map(|verb| format!(" · {} {verb}", grouped(count(verb)))).collect();
    let among = if entries.len() < *slot_count { format!(", of the first {}", entries.len()) } else { String::new() };
    let summary = format!("{}{counts}{among}", counted(*slot_count as u64, "slot"));
    let acted_on: Vec<&Entry> = entries.iter().filter(|entry| entry.action != Action::Done).collect();
    let line = |entry: &&Entry| {
        let day = entry.zone.clock(entry.slot).format("%a");
        let text =
            format!("  {day} {}  {}", entry.zone.label(entry.slot), entry.reason.as_deref().unwrap_or(verb(entry)));
        Line::from(fit(vec![span(text, theme::PLAIN)], room))
    };
    let mut lines = wrapped(gap(2), &summary, theme::STRONG, room);
    lines.extend(acted_on.iter().take(FORESEEN_LINES).map(line));
    lines.extend((acted_on.len() > FORESEEN_LINES).then(|| Line::styled("  …", theme::FAINT)));
    lines
}
