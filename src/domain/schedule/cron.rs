//! A cron expression, as the days and the times of day that it names. It knows nothing of time zones.

use std::str::FromStr;

use chrono::{Datelike, NaiveDate, NaiveTime, Timelike};
use croner::{CronPattern, Weekday, parser::CronParser};

use crate::domain::text::excerpt;

/// Weekdays and leap years repeat within this time, even across the end of a century.
pub(super) const CYCLE_DAYS: usize = 41 * 366;

const NICKNAMES: &str = "@hourly, @daily, @weekly, @monthly or @yearly";
const FIELDS: [(&str, &str); 5] = [
    ("minute", "0 to 59"),
    ("hour", "0 to 23"),
    ("day of the month", "1 to 31, L or LW"),
    ("month", "1 to 12, or jan to dec"),
    ("weekday", "0 to 7, or sun to sat"),
];

#[derive(Clone, Debug)]
pub(crate) struct Cron {
    source: String,
    pub(super) pattern: CronPattern,
    /// Ascending, as are the minutes.
    pub(super) hours: Vec<u16>,
    pub(super) minutes: Vec<u16>,
}

impl Cron {
    pub fn source(&self) -> &str {
        &self.source
    }

    pub(super) fn names_day(&self, day: NaiveDate) -> bool {
        let weekday = Weekday::from_days_from_sunday(day.weekday().num_days_from_sunday());
        self.names_month(day) && self.pattern.day_match(day.year(), day.month(), day.day(), weekday) == Ok(true)
    }

    pub(super) fn names_month(&self, day: NaiveDate) -> bool {
        self.pattern.month_match(day.month()) == Ok(true)
    }

    pub(super) fn names_last_working_day(&self) -> bool {
        self.days_of_month().split(',').any(|part| part == "LW")
    }

    /// The third field, in upper case.
    pub(super) fn days_of_month(&self) -> &str {
        self.pattern.as_str().split_whitespace().nth(2).unwrap_or_default()
    }

    pub(super) fn is_for_every_hour(&self) -> bool {
        self.hours.len() == 24
    }

    /// Ascending, from the minute of `first` on.
    pub(super) fn times_from(&self, first: NaiveTime) -> impl Iterator<Item = NaiveTime> {
        let hours = self.hours.iter().map(|hour| u32::from(*hour)).filter(move |hour| *hour >= first.hour());
        let all = hours.flat_map(|hour| self.minutes.iter().map(move |minute| (hour, u32::from(*minute))));
        all.filter(move |time| *time >= (first.hour(), first.minute()))
            .filter_map(|(hour, minute)| NaiveTime::from_hms_opt(hour, minute, 0))
    }
}

impl FromStr for Cron {
    type Err = String;

    fn from_str(source: &str) -> Result<Self, String> {
        let fields: Vec<&str> = source.split_whitespace().collect();
        let pattern = match fields[..] {
            [nickname] if nickname.starts_with('@') => parse(nickname)
                .ok_or_else(|| format!("`{}` names no times; use five fields, or {NICKNAMES}", excerpt(nickname)))?,
            [_, _, _, _, _] => parse(source).ok_or_else(|| fault_in(&fields))?,
            _ => {
                return Err(format!(
                    "`cron` takes five fields, and this has {}; write minute, hour, day of the month, month and \
                     weekday, as in 30 2 * * mon-fri",
                    fields.len()
                ));
            }
        };
        check_steps(&fields)?;
        let (hours, minutes) = (pattern.hours.values(), pattern.minutes.values());
        let cron = Self { source: fields.join(" "), pattern, hours, minutes };
        let has_day = NaiveDate::default().iter_days().take(CYCLE_DAYS).any(|day| cron.names_day(day));
        if !has_day || cron.times_from(NaiveTime::MIN).next().is_none() {
            return Err(format!("`{}` never fires, as there is no such day; L is the last of a month", cron.source));
        }
        Ok(cron)
    }
}

/// `5/15`, which many crons take for `5-59/15`, is allowed.
fn parse(expression: &str) -> Option<CronPattern> {
    CronParser::builder().sloppy_ranges(true).build().parse(expression).ok().map(|cron| cron.pattern)
}

/// A step starts afresh in each hour or day, so `*/90` would silently mean every 60 minutes.
fn check_steps(fields: &[&str]) -> Result<(), String> {
    for (field, (count, unit, whole)) in fields.iter().zip([(60, "minutes", "hour"), (24, "hours", "day")]) {
        let mut steps = field.split(',').filter_map(|part| part.split_once('/')?.1.parse::<u32>().ok());
        if let Some(step) = steps.find(|step| *step > count) {
            return Err(format!(
                "`{}` doesn't mean every {step} {unit}, as a step starts afresh in each {whole}; list the times, or \
                 use a step of up to {count}",
                excerpt(field)
            ));
        }
    }
    Ok(())
}

/// croner doesn't say which field it refuses, so each is tried alone.
fn fault_in(fields: &[&str]) -> String {
    let is_refused = |at: &usize| {
        let mut alone = ["*"; 5];
        alone[*at] = fields[*at];
        parse(&alone.join(" ")).is_none()
    };
    let at = (0..FIELDS.len()).find(is_refused).unwrap_or(0);
    let (name, values) = FIELDS[at];
    format!(
        "`{}` can't be the {name}; use {values}, in lists (1,3), rising ranges (1-5) or steps (*/2)",
        excerpt(fields[at])
    )
}
