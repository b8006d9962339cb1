//! The form for a backfill, and what it shows of the slots that would run.

use std::path::PathBuf;

use chrono::NaiveDate;

use super::{
    catalog::Parameter,
    form::Form,
    profile_field,
    request::{ActionRequest, Verb},
};
use crate::{
    definition::Job,
    domain::{Error, Result, now, schedule::parse_day},
    repository::Tables,
    schedule::{Backfill, Entry},
};

/// Working out a slot's parameters takes too long to do it for more while someone types.
const MOST_FORESEEN: usize = 400;

/// What the form says so far.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct BackfillDraft {
    pub file: PathBuf,
    pub from: String,
    pub to: String,
    pub params: Vec<(String, String)>,
}

#[derive(Clone)]
pub(super) struct Foresight {
    pub slot_count: usize,
    /// For the first of them.
    pub entries: Vec<Entry>,
}

/// The days come first and go by their place, since the job may have parameters of the same names.
pub(super) fn form(title: &str, params: &[Parameter], request: &ActionRequest, day: Option<NaiveDate>) -> Form {
    let field = |name: &str, description: &str| Parameter {
        name: name.into(),
        kind: "date",
        is_required: true,
        description: Some(description.into()),
        ..Parameter::default()
    };
    let days = [field("from", "the first day, like 2026-12-25"), field("to", "the last day, which is included")];
    let (typed_days, typed_params) = request.params.split_at_checked(2).unwrap_or_default();
    let of_job = ActionRequest { params: typed_params.to_vec(), ..request.clone() };
    let mut form = Form::new(title, [&days[..], params].concat(), &of_job);
    for (at, field) in form.fields.iter_mut().take(2).enumerate() {
        let text = typed_days.get(at).map(|(_, text)| text.clone()).or(day.map(|day| day.to_string()));
        field.input = text.unwrap_or_default().into();
    }
    form.focus = 0;
    form
}

impl BackfillDraft {
    pub fn of(form: &Form) -> Option<Self> {
        let (Verb::Backfill(file, _), [from, to, params @ ..]) = (&form.verb, &form.fields[..]) else { return None };
        let typed = params.iter().filter(|field| !field.input.value().is_empty());
        Some(Self {
            file: file.clone(),
            from: from.input.value().trim().into(),
            to: to.input.value().trim().into(),
            params: typed.map(|field| (field.param.name.clone(), field.input.value().into())).collect(),
        })
    }

    pub fn slots<'a>(&self, job: &'a Job) -> Result<Backfill<'a>> {
        let day = |name: &str, text: &str| match text {
            "" => Err(Error::fatal(format_args!("`{name}` needs a day"))),
            _ => parse_day(text).map_err(|fault| Error::fatal(format_args!("`{name}`: {fault}"))),
        };
        Backfill::new(job, day("from", &self.from)?, day("to", &self.to)?, now())
    }

    pub fn foresee(&self, tables: &Tables, job: &Job, profile: Option<&str>) -> Result<Foresight> {
        let (backfill, given) = (self.slots(job)?, profile_field::given(&self.params, profile));
        let entries =
            backfill.slots.iter().take(MOST_FORESEEN).map(|slot| backfill.foresee(tables, *slot, &given, false));
        Ok(Foresight { slot_count: backfill.slots.len(), entries: entries.collect::<Result<_>>()? })
    }
}
