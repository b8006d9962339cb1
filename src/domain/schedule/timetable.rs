//! The moments that a cron expression names in a time zone.

use std::collections::BTreeSet;

use chrono::{Datelike, NaiveDate, NaiveDateTime, NaiveTime, TimeDelta, Weekday};

use super::{Cron, Time, cron::CYCLE_DAYS};
use crate::domain::{Zone, text::excerpt, zone::Occurrence};

/// Stored times sort as text, which needs four digits.
const LAST_YEAR: i32 = 9998;

#[derive(Clone, Debug)]
pub(crate) struct Timetable {
    pub cron: Cron,
    pub zone: Zone,
    /// Days without slots.
    pub except: BTreeSet<NaiveDate>,
}

impl Timetable {
    /// The slots later than `moment`, in order.
    pub fn after(&self, moment: Time) -> impl Iterator<Item = Time> {
        std::iter::successors(self.next_after(moment), |slot| self.next_after(*slot))
    }

    /// Whether there are more slots between two moments, give or take a day's. It is far quicker than listing them.
    pub fn has_more_than(&self, count: usize, from: Time, to: Time) -> bool {
        let days = from.date_naive().iter_days().take_while(|day| *day < to.date_naive());
        let each_day = self.cron.hours.len() * self.cron.minutes.len();
        days.filter(|day| self.cron.names_day(*day)).nth(count / each_day).is_some()
    }

    pub fn next_after(&self, moment: Time) -> Option<Time> {
        // If the clocks are about to go back, times that they have passed will come again.
        let offsets = [moment, moment + TimeDelta::days(1)].map(|at| self.zone.clock(at).offset().local_minus_utc());
        let earliest = moment.naive_utc() + TimeDelta::seconds(offsets[0].min(offsets[1]).into());
        let runs_every_real_hour = self.cron.is_for_every_hour();
        let mut repeated = None;
        for clock in self.clock_times_from(earliest) {
            let first = match self.zone.occurrence(clock) {
                Occurrence::Once(only) => only,
                Occurrence::Skipped { .. } if runs_every_real_hour => continue,
                Occurrence::Skipped { gap_end } => gap_end,
                Occurrence::Twice(first, second) => {
                    repeated = repeated.or((runs_every_real_hour && second > moment).then_some(second));
                    first
                }
            };
            if first > moment {
                return Some(repeated.map_or(first, |second| second.min(first)));
            }
        }
        repeated
    }

    fn clock_times_from(&self, first: NaiveDateTime) -> impl Iterator<Item = NaiveDateTime> {
        let days = first.date().iter_days().take_while(|day| day.year() <= LAST_YEAR);
        let days = days.filter(|day| !self.except.contains(day)).take(CYCLE_DAYS).filter(|day| self.names(*day));
        days.flat_map(move |day| {
            let from = if day == first.date() { first.time() } else { NaiveTime::MIN };
            self.cron.times_from(from).map(move |time| day.and_time(time))
        })
    }

    fn names(&self, day: NaiveDate) -> bool {
        self.cron.names_day(day) || (!self.except.is_empty() && self.stands_in_for_last_working_day(day))
    }

    fn stands_in_for_last_working_day(&self, day: NaiveDate) -> bool {
        let is_working =
            |day: NaiveDate| !matches!(day.weekday(), Weekday::Sat | Weekday::Sun) && !self.except.contains(&day);
        let mut rest_of_month = day.iter_days().skip(1).take_while(|later| later.month() == day.month());
        self.cron.names_last_working_day()
            && self.cron.names_month(day)
            && is_working(day)
            && !rest_of_month.any(is_working)
    }
}

/// Only the one spelling, so that day and month can't be swapped and a year can't be short.
pub(crate) fn parse_day(text: &str) -> Result<NaiveDate, String> {
    let day = NaiveDate::parse_from_str(text, "%Y-%m-%d").ok().filter(|day| (1000..=LAST_YEAR).contains(&day.year()));
    day.ok_or_else(|| format!("`{}` is not a date; write it like 2026-12-25", excerpt(text)))
}
