//! Times as the console shows them: in its own zone, and no longer than need be.

use chrono::{DateTime, Datelike, Utc};

use crate::{console::state::App, domain::Zone};

/// The longest that `when` gives, and a gap.
pub(super) const WHEN_WIDTH: usize = 13;

/// "today 02:10", "Dec 24 02:00" or, in another year, "2025-12-24".
pub(super) fn when(app: &App, time: DateTime<Utc>) -> String {
    let (time, now) = (app.settings.zone.clock(time), app.settings.zone.clock(app.now));
    let format = match time.date_naive() {
        day if day == now.date_naive() => "today %H:%M",
        day if day.year() == now.year() => "%b %d %H:%M",
        _ => "%Y-%m-%d",
    };
    time.format(format).to_string()
}

/// A slot in its job's zone, which is named if the console's is another: "Mon 02:00", "Dec 31 18:00 CET".
pub(super) fn slot_time(app: &App, zone: Zone, time: DateTime<Utc>) -> String {
    let (clock, today) = (zone.clock(time), zone.clock(app.now).date_naive());
    let format = match (clock.date_naive() - today).num_days() {
        0 => "today %H:%M",
        1..=6 => "%a %H:%M",
        -180..=180 => "%b %d %H:%M",
        _ => "%Y-%m-%d",
    };
    let is_foreign = clock.offset() != app.settings.zone.clock(time).offset();
    clock.format(format).to_string() + &if is_foreign { format!(" {}", zone.abbreviation(time)) } else { String::new() }
}

pub(super) fn clock(app: &App, time: DateTime<Utc>) -> String {
    app.settings.zone.clock(time).format("%H:%M:%S").to_string()
}
