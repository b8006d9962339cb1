//! A cron expression in words. croner's sentences are too long for a column, so they serve only for unusual ones.

use super::Cron;

const WEEKDAYS: [&str; 7] = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"];
const MONTHS: [&str; 12] = ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"];
const MOST_TIMES_LISTED: usize = 4;

impl Cron {
    /// "Tue–Sat at 02:00", "every 15 minutes"
    pub fn in_words(&self) -> String {
        self.in_few_words().unwrap_or_else(|| {
            let sentence = self.pattern.describe();
            let mut letters = sentence.trim_end_matches('.').chars();
            letters.next().into_iter().flat_map(char::to_lowercase).chain(letters).collect()
        })
    }

    fn in_few_words(&self) -> Option<String> {
        let days = self.days_in_words()?;
        let days = match self.pattern.months.values() {
            months if months.len() == MONTHS.len() => days,
            months => format!("{days} in {}", ranges(&months, |month| MONTHS[usize::from(month) - 1].into())),
        };
        if self.hours.len() * self.minutes.len() <= MOST_TIMES_LISTED {
            let times: Vec<_> = self.times_from(Default::default()).map(|at| at.format("%H:%M").to_string()).collect();
            return Some(format!("{days} at {}", times.join(", ")));
        }
        let rhythm = self.rhythm_in_words()?;
        Some(if days == "daily" { rhythm } else { format!("{days}, {rhythm}") })
    }

    fn days_in_words(&self) -> Option<String> {
        let pattern = &self.pattern;
        match (pattern.is_dom_wildcard(), pattern.is_dow_wildcard(), self.days_of_month()) {
            (true, true, _) => Some("daily".into()),
            (true, false, _) if !pattern.days_of_week.has_modifiers() => {
                let mut from_monday: Vec<u16> = pattern.days_of_week.values().iter().map(|day| (day + 6) % 7).collect();
                from_monday.sort_unstable();
                from_monday.dedup();
                Some(ranges(&from_monday, |day| WEEKDAYS[usize::from(day)].into()))
            }
            (false, true, "L") => Some("last day".into()),
            (false, true, "LW") => Some("last working day".into()),
            (false, true, _) if !pattern.days.has_modifiers() => {
                Some(format!("day {}", ranges(&pattern.days.values(), |day| day.to_string())))
            }
            _ => None,
        }
    }

    fn rhythm_in_words(&self) -> Option<String> {
        let within_hour = match (&self.minutes[..], even_step(&self.minutes, 60)) {
            ([0], _) => "hourly".into(),
            ([minute], _) => format!("hourly at :{minute:02}"),
            (_, Some(1)) => "every minute".into(),
            (_, step) => format!("every {} minutes", step?),
        };
        let (first, last) = (self.hours.first()?, self.hours.last()?);
        let (first_minute, last_minute) = (self.minutes.first()?, self.minutes.last()?);
        match (&self.minutes[..], even_step(&self.hours, 24)) {
            (_, Some(1)) => Some(within_hour),
            ([minute], Some(step)) => Some(format!("every {step} hours at :{minute:02}")),
            _ if usize::from(last - first) + 1 == self.hours.len() => {
                let rhythm = if self.minutes.len() == 1 { "hourly" } else { &within_hour };
                Some(format!("{rhythm} {first:02}:{first_minute:02}–{last:02}:{last_minute:02}"))
            }
            _ => None,
        }
    }
}

/// The distance between values that begin at 0 and divide a period evenly.
fn even_step(values: &[u16], period: u16) -> Option<u16> {
    let step = *values.get(1)?;
    (period.is_multiple_of(step) && values.iter().copied().eq((0..period).step_by(step.into()))).then_some(step)
}

/// "Mon–Wed, Fri"
fn ranges(values: &[u16], name: impl Fn(u16) -> String) -> String {
    let range = |run: &[u16]| match run {
        [first, _, .., last] => format!("{}–{}", name(*first), name(*last)),
        _ => run.iter().map(|value| name(*value)).collect::<Vec<_>>().join(", "),
    };
    values.chunk_by(|one, next| one + 1 == *next).map(range).collect::<Vec<_>>().join(", ")
}
