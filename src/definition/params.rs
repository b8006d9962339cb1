//! A job's parameters, from their declarations to their checked values.

use std::path::Path;

use chrono::{DateTime, Utc};
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    domain::{
        At, Context, Conventions, Error, MASK, Result, Secrets, Type, Value, Zone, has_masked_password,
        text::{listing, suggest},
    },
    expr::{Expression, Name, Scope, Templated, parse_marked},
    store::{is_url, locate, real_path},
};

#[derive(Clone, Copy, Debug, Default, PartialEq, JsonSchema)]
#[schemars(rename_all = "lowercase")]
pub(crate) enum ParamType {
    #[default]
    Text,
    Int,
    Decimal,
    Bool,
    Date,
    Timestamp,
    Path,
}

const TYPES: [(&str, ParamType, Type); 7] = [
    ("text", ParamType::Text, Type::Text),
    ("int", ParamType::Int, Type::Int),
    ("decimal", ParamType::Decimal, Type::Decimal),
    ("bool", ParamType::Bool, Type::Bool),
    ("date", ParamType::Date, Type::Date),
    ("timestamp", ParamType::Timestamp, Type::Timestamp),
    ("path", ParamType::Path, Type::Text),
];

impl ParamType {
    pub fn name(self) -> &'static str {
        TYPES[self as usize].0
    }

    /// A relative path starts at `base`.
    pub(super) fn parse(self, text: &str, base: &Path, zone: Zone) -> Result<Value<'static>> {
        match Conventions::plain(zone).parse(text, &TYPES[self as usize].2.into()) {
            _ if self != Self::Text && text.trim().is_empty() => {
                Err(Error::fatal(format_args!("it is empty, and must be of type {}", self.name())))
            }
            Ok(_) if self == Self::Path && is_url(text.as_ref()) => locate(base, text).map(|_| text.to_string().into()),
            Ok(_) if self == Self::Path => {
                let path = locate(base, text)?;
                let absolute = path
                    .parent()
                    .zip(path.file_name())
                    .map_or_else(|| real_path(&path), |(folder, name)| real_path(folder).join(name));
                Ok(absolute.display().to_string().into())
            }
            Ok(value) => Ok(value.into_owned()),
            // The advice about a reader's options doesn't apply here.
            Err(error) => Err(match (self, Error::fatal(error.message())) {
                (Self::Date, error) => error.hint("write it like 2026-12-25"),
                (Self::Timestamp, error) => error.hint("write it like 2026-12-25T02:30:00+01:00"),
                (_, error) => error,
            }),
        }
    }
}

impl std::str::FromStr for ParamType {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let found = TYPES.iter().find(|known| known.0 == text).map(|known| known.1);
        found.ok_or_else(|| format!("unknown type `{text}`; {}", suggest(text, TYPES.map(|known| known.0))))
    }
}

impl<'de> Deserialize<'de> for ParamType {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        parse_marked(deserializer, "$text")
    }
}

/// A parameter, given as name=value.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Param {
    #[serde(default, rename = "type")]
    pub(super) declared: Option<ParamType>,
    /// Without one the parameter is required.
    pub default: Option<Templated<String>>,
    /// Its value tells instances apart: `run` never repeats a completed one.
    #[serde(default)]
    pub identifying: bool,
    /// An int that defaults to one more than in the job's latest instance.
    #[serde(default)]
    pub increment: bool,
    /// A condition that must hold.
    pub check: Option<Expression>,
    pub description: Option<String>,
}

impl Param {
    pub fn kind(&self) -> ParamType {
        self.declared.unwrap_or(if self.increment { ParamType::Int } else { ParamType::Text })
    }

    pub fn is_required(&self) -> bool {
        self.default.is_none() && !self.increment
    }

    fn default_uses(&self, is_wanted: impl Fn(&Name) -> bool) -> bool {
        self.default.as_ref().is_some_and(|default| default.template().uses(is_wanted))
    }
}

#[derive(Default)]
pub(crate) struct Params(pub IndexMap<String, Param>);

/// Where a launch's values come from, in this order of precedence, before the defaults.
pub(crate) struct Sources<'a> {
    /// As typed, with the folder that a relative path starts at.
    pub given: (&'a [(String, String)], &'a Path),
    /// Those of the execution that is restarted or rerun.
    pub kept: &'a Context,
    /// Those of the job's latest instance, for `increment`.
    pub latest: &'a Context,
    pub secrets: &'a Secrets,
}

impl Params {
    /// `outer` gives the names that aren't parameters.
    pub fn resolve(&self, sources: &Sources, folder: &Path, outer: &dyn Scope) -> Result<Context> {
        let (given, typed_in) = sources.given;
        self.check_names(given)?;
        let (mut known, mut defaulted, mut masked) =
            (Known { values: Context::default(), outer }, Vec::new(), Vec::new());
        for (name, param) in &self.0 {
            let typed = given.iter().find(|(given, _)| given == name).map(|(_, text)| text.clone());
            let next =
                || sources.latest.get(name).and_then(Value::as_int).map(|last| last.saturating_add(1).to_string());
            let text = match (typed, sources.kept.get(name).map(Value::to_string)) {
                (None, Some(kept)) if kept.contains(MASK) && param.default.is_none() => return Err(was_masked(name)),
                (None, Some(kept)) if kept.contains(MASK) => {
                    masked.push((name, kept));
                    None
                }
                (typed, kept) => typed.or(kept).or_else(|| {
                    param.increment.then(|| next().or(param.default.is_none().then(|| "1".into()))).flatten()
                }),
            };
            match text {
                Some(text) => known.values.set(
                    name,
                    param.kind().parse(&text, typed_in, outer.zone()).at(format_args!("parameter `{name}`"))?,
                ),
                None => defaulted.push((name, param)),
            }
        }
        let missing: Vec<&str> =
            defaulted.iter().filter(|(_, param)| param.default.is_none()).map(|(name, _)| name.as_str()).collect();
        if let Some(first) = missing.first() {
            return Err(Error::fatal(format_args!("missing parameter {}", listing(missing.iter().copied())))
                .hint(format_args!("give it as {first}=VALUE")));
        }
        known.fill_defaults(defaulted, folder)?;
        // A masked value can be had again only if it was the default, and that isn't from a masked copy of the job.
        for (name, kept) in &masked {
            let default = known.values.get_or_null(name).to_string();
            if sources.secrets.mask(&default) != *kept || has_masked_password(&default) {
                return Err(was_masked(name));
            }
        }
        for (name, check) in self.0.iter().filter_map(|(name, param)| Some((name, param.check.as_ref()?))) {
            if !check.holds(&known).at(format_args!("parameter `{name}`"))? {
                return Err(Error::fatal(format_args!(
                    "parameter `{name}` fails its check: {}",
                    check.explain(&known)
                )));
            }
        }
        Ok(self.0.keys().map(|name| (name, known.values.get_or_null(name))).collect())
    }

    pub fn check_names(&self, given: &[(String, String)]) -> Result<()> {
        for (at, (name, _)) in given.iter().enumerate() {
            if !self.0.contains_key(name) {
                return Err(Error::fatal(format_args!("unknown parameter `{name}`"))
                    .hint(suggest(name, self.0.keys().map(String::as_str))));
            }
            if given[..at].iter().any(|(earlier, _)| earlier == name) {
                return Err(Error::fatal(format_args!("the parameter `{name}` is given twice")));
            }
        }
        Ok(())
    }

    /// Those whose default comes from the profile, if only through another's.
    pub fn defaulted_by_profile(&self) -> Vec<&str> {
        let mut found: Vec<&str> = Vec::new();
        loop {
            let is_source = |name: &Name| match name {
                Name::Param(other) => found.contains(&other.as_str()),
                other => matches!(other, Name::Profile(_)),
            };
            let is_next =
                |(name, param): &(&String, &Param)| !found.contains(&name.as_str()) && param.default_uses(is_source);
            let Some((name, _)) = self.0.iter().find(is_next) else { return found };
            found.push(name);
        }
    }

    /// The given parameter that would have told slots apart, if no other identifying one is left to do so.
    pub fn pinned_by(&self, given: &[(String, String)]) -> Option<&str> {
        let is_given = |name: &str| given.iter().any(|(given, _)| given == name);
        let is_clock = |name: &Name| matches!(name, Name::CurrentDate | Name::CurrentTimestamp);
        let may_differ = |name: &Name| match name {
            Name::Param(other) => !is_given(other),
            other => is_clock(other) || matches!(other, Name::Previous(_) | Name::Profile(_)),
        };
        let (pinned, free): (Vec<_>, Vec<_>) =
            self.0.iter().filter(|(_, param)| param.identifying).partition(|(name, _)| is_given(name));
        if free.iter().any(|(_, param)| param.increment || param.default_uses(may_differ)) {
            return None;
        }
        pinned.into_iter().find(|(_, param)| param.default_uses(is_clock)).map(|(name, _)| name.as_str())
    }

    pub fn identifying(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter(|(_, param)| param.identifying).map(|(name, _)| name.as_str())
    }
}

fn was_masked(name: &str) -> Error {
    Error::fatal(format_args!("the parameter `{name}` held a password or a secret, which is never stored"))
        .hint(format_args!("give {name}=... again"))
}

struct Known<'a> {
    values: Context,
    outer: &'a dyn Scope,
}

impl Known<'_> {
    /// A default may use other parameters, whichever is declared first.
    fn fill_defaults(&mut self, mut waiting: Vec<(&String, &Param)>, folder: &Path) -> Result<()> {
        while !waiting.is_empty() {
            let is_unknown = |name: &Name| matches!(name, Name::Param(other) if self.values.get(other).is_none());
            let is_ready = |(_, param): &(&String, &Param)| !param.default_uses(is_unknown);
            let (name, param) = waiting.remove(waiting.iter().position(is_ready).unwrap_or(0));
            let text = Templated::optional(&param.default, self).map(Option::unwrap_or_default);
            let value = text.and_then(|text| param.kind().parse(&text, folder, self.zone()));
            self.values.set(name, value.at(format_args!("the default of parameter `{name}`"))?);
        }
        Ok(())
    }
}

impl Scope for Known<'_> {
    fn value(&self, name: &Name) -> Result<Value<'static>> {
        let Name::Param(param) = name else { return self.outer.value(name) };
        self.values
            .get(param)
            .cloned()
            .ok_or_else(|| Error::fatal(format_args!("it and `{param}` depend on each other")))
    }

    fn zone(&self) -> Zone {
        self.outer.zone()
    }

    fn launched_at(&self) -> DateTime<Utc> {
        self.outer.launched_at()
    }
}
