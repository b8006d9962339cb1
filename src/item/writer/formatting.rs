//! The options `decimal`, `thousands`, `formats` and `timezone`, by which `csv` and `fixed_width` write for people.

use std::borrow::Cow;

use chrono::{DateTime, FixedOffset, SecondsFormat, Utc, format::StrftimeItems};
use indexmap::IndexMap;

use crate::{
    domain::{
        At, Result, Value, Zone,
        formatting::{NumberMarks, is_within_calendar, write_time},
    },
    expr::{FromText, Scope, Templated},
    item::Fields,
};

pub(crate) struct TimeFormat(String);

impl FromText for TimeFormat {
    fn from_text(text: &str) -> Result<Self, String> {
        match StrftimeItems::new(text).parse() {
            Ok(_) if text.contains('%') => Ok(Self(text.into())),
            _ => Err(format!("`{text}` is not a strftime format; write it as in \"%d.%m.%Y %H:%M\"")),
        }
    }
}

impl FromText for Zone {
    fn from_text(text: &str) -> Result<Self, String> {
        Self::named(text).ok_or_else(|| format!("unknown time zone `{text}`; use an IANA name such as Europe/Berlin"))
    }
}

pub(super) struct FormattingOptions<'o> {
    pub decimal: &'o Option<Templated<char>>,
    pub thousands: &'o Option<Templated<char>>,
    pub formats: &'o IndexMap<String, Templated<TimeFormat>>,
    pub timezone: &'o Option<Templated<Zone>>,
}

pub(super) struct Formatting {
    marks: Option<NumberMarks>,
    formats: Vec<(String, String)>,
    /// The place in `formats` of each slot that has one.
    format_of_slot: Vec<Option<usize>>,
    /// Without one, a timestamp that has no format stays in UTC.
    timezone: Option<Zone>,
    job_zone: Zone,
}

impl FormattingOptions<'_> {
    pub fn build(&self, scope: &dyn Scope) -> Result<Formatting> {
        let marks = match (Templated::optional(self.decimal, scope)?, Templated::optional(self.thousands, scope)?) {
            (None, None) => None,
            (decimal, thousands) => {
                let decimal = decimal.unwrap_or(if thousands == Some('.') { ',' } else { '.' });
                Some(NumberMarks::new(&decimal.to_string(), &String::from_iter(thousands))?)
            }
        };
        let formats = self.formats.iter().map(|(name, format)| Ok((name.clone(), format.get(scope)?.0)));
        Ok(Formatting {
            marks,
            formats: formats.collect::<Result<_>>()?,
            format_of_slot: Vec::new(),
            timezone: Templated::optional(self.timezone, scope)?,
            job_zone: scope.zone(),
        })
    }
}

impl Formatting {
    pub fn is_plain(&self) -> bool {
        self.marks.is_none() && self.formats.is_empty() && self.timezone.is_none()
    }

    pub fn begin(&mut self, fields: &Fields) -> Result<()> {
        Fields::new(self.formats.iter().map(|(name, _)| name)).at("`formats`")?;
        self.format_of_slot = vec![None; fields.width()];
        for (place, (name, _)) in self.formats.iter().enumerate() {
            self.format_of_slot[fields.get(name).at("`formats`")?.slot] = Some(place);
        }
        Ok(())
    }

    /// The text of the value in a slot.
    #[inline]
    pub fn text<'v>(&self, slot: usize, value: &'v Value) -> Result<Cow<'v, str>> {
        if let Some(Some(place)) = self.format_of_slot.get(slot).filter(|_| !value.is_null()) {
            let ((name, format), mut text) = (&self.formats[*place], String::new());
            let written = write_time(value, format, self.timezone.unwrap_or(self.job_zone), &mut text);
            return written.at(format_args!("`formats`: field `{name}`")).map(|()| text.into());
        }
        Ok(match (value, &self.marks, self.timezone) {
            (Value::Decimal(_) | Value::Float(_), Some(marks), _) => marks.apply(&value.to_string()).into(),
            (Value::Timestamp(instant), _, Some(zone)) if is_within_calendar(*instant, zone) => {
                with_offset(*instant, zone).into()
            }
            _ => value.borrowed().into_text(),
        })
    }
}

/// An offset is written without the seconds that it had in some zones a century ago, so the clock does without them too.
fn with_offset(instant: DateTime<Utc>, zone: Zone) -> String {
    let exact = zone.clock(instant);
    let offset = FixedOffset::east_opt(exact.offset().local_minus_utc() / 60 * 60).unwrap_or(*exact.offset());
    instant.with_timezone(&offset).to_rfc3339_opts(SecondsFormat::AutoSi, false)
}
