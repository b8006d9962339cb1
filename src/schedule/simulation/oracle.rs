//! Says which moments are slots by watching a clock, half an hour at a time. It shares no code with the timetable.

use std::collections::BTreeSet;

use chrono::{Datelike, NaiveDate, NaiveDateTime, TimeDelta, Timelike, Weekday};

use crate::domain::{Zone, schedule::Time};

pub const STEP: TimeDelta = TimeDelta::minutes(30);

pub struct Pattern {
    pub cron: &'static str,
    is_for_every_hour: bool,
    names: fn(NaiveDateTime, &BTreeSet<NaiveDate>) -> bool,
}

fn at(clock: NaiveDateTime, hour: u32, minute: u32) -> bool {
    (clock.hour(), clock.minute()) == (hour, minute)
}

fn last_working_day(clock: NaiveDateTime, except: &BTreeSet<NaiveDate>) -> Option<NaiveDate> {
    let mut days = (1..=31).rev().filter_map(|day| clock.date().with_day(day));
    days.find(|day| day.weekday().number_from_monday() <= 5 && !except.contains(day))
}

pub const PATTERNS: [Pattern; 7] = [
    Pattern { cron: "30 2 * * *", is_for_every_hour: false, names: |clock, _| at(clock, 2, 30) },
    Pattern { cron: "@daily", is_for_every_hour: false, names: |clock, _| at(clock, 0, 0) },
    Pattern {
        cron: "0,30 1-3 * * sun",
        is_for_every_hour: false,
        names: |clock, _| (1..=3).contains(&clock.hour()) && clock.weekday() == Weekday::Sun,
    },
    Pattern {
        cron: "30 * * * sun",
        is_for_every_hour: true,
        names: |clock, _| clock.minute() == 30 && clock.weekday() == Weekday::Sun,
    },
    Pattern {
        cron: "30 23 * * tue-sat",
        is_for_every_hour: false,
        names: |clock, _| at(clock, 23, 30) && !matches!(clock.weekday(), Weekday::Sun | Weekday::Mon),
    },
    Pattern {
        cron: "0 6 1,15 * fri",
        is_for_every_hour: false,
        names: |clock, _| at(clock, 6, 0) && (matches!(clock.day(), 1 | 15) || clock.weekday() == Weekday::Fri),
    },
    Pattern {
        cron: "0 18 LW * *",
        is_for_every_hour: false,
        names: |clock, except| at(clock, 18, 0) && last_working_day(clock, except) == Some(clock.date()),
    },
];

pub struct Oracle {
    zone: Zone,
    watched_until: Time,
    /// The latest time that the clock has ever shown.
    shown: NaiveDateTime,
    pub slots: BTreeSet<Time>,
}

impl Oracle {
    pub fn new(zone: Zone, after: Time) -> Self {
        Self { zone, watched_until: after, shown: zone.clock(after).naive_local(), slots: BTreeSet::new() }
    }

    pub fn watch_until(&mut self, now: Time, pattern: &Pattern, except: &BTreeSet<NaiveDate>) {
        let names = |clock: NaiveDateTime| !except.contains(&clock.date()) && (pattern.names)(clock, except);
        while self.watched_until + STEP <= now {
            self.watched_until += STEP;
            let (clock, mut has_passed_one) = (self.zone.clock(self.watched_until).naive_local(), false);
            while self.shown < clock {
                self.shown += STEP;
                has_passed_one |= names(self.shown);
            }
            let is_slot = if pattern.is_for_every_hour { names(clock) } else { has_passed_one };
            self.slots.extend(is_slot.then_some(self.watched_until));
        }
    }
}
