//! The `schedule` key, from the way it is written to a checked schedule.

use std::{borrow::Cow, collections::BTreeSet, fmt, path::Path, time::Duration};

use chrono::NaiveDate;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{
    Deserialize, Deserializer,
    de::{self, value::SeqAccessDeserializer},
};

use super::{
    diagnostic::{Diagnostic, Span},
    format::Located,
    params::{Param, Params},
    small_file,
    yaml::Node,
};
use crate::{
    domain::{
        At, Error, Result, Zone,
        schedule::{AutoRestart, Cron, Schedule, Timetable, parse_day},
    },
    expr::FromText,
    item::OneOrMany,
};

const RESTART_AFTER: Duration = Duration::from_secs(60);
const LONGEST: Duration = Duration::from_secs(36_525 * 86_400);

/// When `due` and `scheduler` run the job.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Schedule")]
pub(super) struct ScheduleFile {
    /// Minute, hour, day of the month, month and weekday, in the job's time zone; or @daily and its like.
    cron: Written<Cron>,
    /// No slot before this day. Default: none before the schedule was first seen.
    start: Option<Written<NaiveDate>>,
    /// Days without slots: a list of dates, or a file with one on each line.
    except: Option<Located<Except>>,
    /// Slots missed within this time are run. Default: only the latest is.
    catch_up: Option<Written<Duration>>,
    /// A slot waits until the earlier ones have completed or been abandoned.
    #[serde(default)]
    in_order: bool,
    /// A slot waits until each of these jobs has completed its latest slot at or before it.
    after: Option<Located<OneOrMany<String>>>,
    restart: Option<Located<RestartFile>>,
    /// A slot that hasn't completed this long after its time is late.
    deadline: Option<Written<Duration>>,
}

/// Restarts a slot that has failed.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "AutoRestart")]
struct RestartFile {
    /// How often.
    limit: u32,
    /// How long after each failure. Default: 1m.
    after: Option<Written<Duration>>,
}

/// What a schedule has to agree with in the rest of its file.
pub(super) struct Surroundings<'a> {
    pub name: &'a str,
    pub zone: Zone,
    pub restartable: bool,
    pub params: &'a Params,
    /// Where `previous` is first used.
    pub previous: Option<Span>,
}

impl Located<ScheduleFile> {
    /// The days of an `except` file are left out: only a job that is loaded from its own folder can read them.
    pub(super) fn check(self, job: &Surroundings, found: &mut Vec<Diagnostic>) -> (Schedule, Option<Located<String>>) {
        found.extend(self.conflicts(job));
        let file = self.value;
        let (except, except_file) = match file.except {
            Some(Located { value: Except::Days(days), .. }) => (days, None),
            Some(Located { value: Except::File(path), span }) => (BTreeSet::new(), Some(Located { span, value: path })),
            None => (BTreeSet::new(), None),
        };
        let restart = file.restart.map(|Located { value: RestartFile { limit, after }, .. }| AutoRestart {
            limit,
            after: after.map_or(RESTART_AFTER, |after| after.0),
        });
        let schedule = Schedule {
            timetable: Timetable { cron: file.cron.0, zone: job.zone, except },
            start: file.start.map(|day| job.zone.start_of(day.0)),
            catch_up: file.catch_up.map(|time| time.0),
            in_order: file.in_order,
            after: file.after.map(|names| names.value.0).unwrap_or_default(),
            restart,
            deadline: file.deadline.map(|time| time.0),
        };
        (schedule, except_file)
    }

    fn conflicts(&self, job: &Surroundings) -> Vec<Diagnostic> {
        let required = job.params.0.iter().filter(|(_, param)| param.is_required());
        let mut found: Vec<Diagnostic> = required
            .map(|(name, _)| {
                Diagnostic::error(
                    self.span,
                    format!("the job has a schedule, so its parameter `{name}` needs a default"),
                )
                .hint("nobody is there to give a value; a default may use current_date, which is the slot's day")
            })
            .collect();
        let file = &self.value;
        if let Some(restart) = file.restart.as_ref().filter(|_| !job.restartable) {
            let error = Diagnostic::error(restart.span, "`restart` can't go with `restartable: false`");
            found.push(error.hint("remove one of them"));
        }
        if let Some(after) = file.after.as_ref().filter(|after| after.value.0.iter().any(|name| name == job.name)) {
            let error = Diagnostic::error(after.span, format!("`{}` would wait for itself, in a circle", job.name));
            found.push(error.hint("to wait for its earlier slots, use `in_order: true`"));
        }
        let mut identifying = job.params.0.values().filter(|param| param.identifying).peekable();
        let is_fixed =
            |param: &Param| !param.increment && param.default.as_ref().is_some_and(|text| text.template().is_literal());
        if identifying.peek().is_some() && identifying.all(is_fixed) {
            let warning = Diagnostic::warning(
                self.span,
                "every slot has the same identifying values, so only the first will run",
            );
            found.push(warning.hint("add an identifying parameter whose default uses current_date"));
        }
        if let Some(span) = job.previous.filter(|_| !file.in_order) {
            let message = "`previous` is used without `in_order`, so a slot can run while an earlier one is half done";
            found.push(Diagnostic::warning(span, message).hint("add `in_order: true` to the schedule"));
        }
        found
    }
}

pub(super) fn unused_on_late(file: &Node, schedule: Option<&Schedule>) -> Option<Diagnostic> {
    let command = file.get("listeners")?.get("on_late")?;
    let warning = Diagnostic::warning(command.span, "without a `deadline` no slot is ever late");
    schedule.is_none_or(|schedule| schedule.deadline.is_none()).then(|| warning.hint("give the job's `schedule` one"))
}

/// One date on each line. Blank lines are passed over, and so is what follows a `#`.
pub(super) fn read_days(file: &Path) -> Result<BTreeSet<NaiveDate>> {
    let text = small_file::read_leniently(file)
        .map_err(|error| Error::fatal(error).hint("give a list of dates, or a file with one on each line"))?;
    let text = text.replace("\r\n", "\n");
    let lines = (1..).zip(text.split(['\n', '\r']).map(|line| line.split('#').next().unwrap_or_default().trim()));
    let day = |(number, line)| parse_day(line).map_err(Error::fatal).at(format_args!("line {number}"));
    lines.filter(|(_, line)| !line.is_empty()).map(day).collect()
}

/// A value that is read before anything runs, so that it can't be a template.
struct Written<T>(T);

trait ScheduleValue: Sized {
    fn read(text: &str) -> Result<Self, String>;
}

impl ScheduleValue for Cron {
    fn read(text: &str) -> Result<Self, String> {
        text.parse()
    }
}

impl ScheduleValue for NaiveDate {
    fn read(text: &str) -> Result<Self, String> {
        parse_day(text)
    }
}

impl ScheduleValue for Duration {
    fn read(text: &str) -> Result<Self, String> {
        let time = Self::from_text(text)?;
        if time > LONGEST { Err(format!("`{text}` is over 100 years; give a shorter time")) } else { Ok(time) }
    }
}

fn refuse_template<E: de::Error>(text: &str) -> Result<(), E> {
    match text.contains("${{") {
        true => Err(E::custom("a schedule is read before anything runs, so it takes no templates; write the value")),
        false => Ok(()),
    }
}

impl<'de, T: ScheduleValue> Deserialize<'de> for Written<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor<T>(std::marker::PhantomData<T>);
        impl<T: ScheduleValue> de::Visitor<'_> for Visitor<T> {
            type Value = T;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("text")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
                refuse_template(text).and_then(|()| T::read(text).map_err(E::custom))
            }
        }
        deserializer.deserialize_str(Visitor(std::marker::PhantomData)).map(Self)
    }
}

impl<T> JsonSchema for Written<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        String::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        String::json_schema(generator)
    }
}

enum Except {
    Days(BTreeSet<NaiveDate>),
    File(String),
}

impl<'de> Deserialize<'de> for Except {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor;
        impl<'de> de::Visitor<'de> for Visitor {
            type Value = Except;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a list of dates, or the path of a file")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Except, E> {
                refuse_template(text)?;
                Ok(parse_day(text).map_or_else(|_| Except::File(text.into()), |day| Except::Days([day].into())))
            }

            fn visit_seq<A: de::SeqAccess<'de>>(self, list: A) -> Result<Except, A::Error> {
                let days = Vec::<Written<NaiveDate>>::deserialize(SeqAccessDeserializer::new(list))?;
                Ok(Except::Days(days.into_iter().map(|day| day.0).collect()))
            }
        }
        deserializer.deserialize_any(Visitor)
    }
}

impl JsonSchema for Except {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "Except".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": ["string", "array"], "items": {"type": "string"}})
    }
}
