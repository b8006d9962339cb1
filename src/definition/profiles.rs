//! A job's profiles: the values that differ between environments.

use std::{borrow::Cow, collections::BTreeSet};

use indexmap::IndexMap;
use saphyr_parser::ScalarStyle;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, de::IgnoredAny};

use super::{
    diagnostic::{Diagnostic, Span},
    format::Located,
    params::Params,
    yaml::{Node, Shape, WRITE_A_MAP},
};
use crate::{
    domain::{
        Error, PROFILE_VARIABLE, Result, Value, has_masked_password,
        text::{listing, suggest},
    },
    expr::{Expression, Name, Scope, Templated},
    item::Plain,
};

/// The job file's key, whose content is read from its node, as that of a shared file is.
#[derive(Deserialize)]
#[serde(transparent)]
pub(super) struct ProfilesKey(IgnoredAny);

impl JsonSchema for ProfilesKey {
    fn schema_name() -> Cow<'static, str> {
        "Profiles".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let values =
            json_schema!({"type": "object", "additionalProperties": generator.subschema_for::<Templated<String>>()});
        json_schema!({"type": ["object", "string"], "additionalProperties": values})
    }
}

/// A `profile.KEY` in the job file.
pub(super) struct Usage {
    pub key: String,
    pub span: Span,
    pub is_in_params: bool,
}

pub(crate) struct ProfileValue(Plain);

impl ProfileValue {
    pub fn evaluate(&self, scope: &dyn Scope) -> Result<Value<'static>> {
        if has_masked_password(self.0.text.template().source()) {
            return Err(
                Error::fatal("its password is masked, as in the stored copy of a job").hint("put the file back")
            );
        }
        self.0.value(scope)
    }

    pub fn names(&self) -> impl Iterator<Item = Name> {
        self.0.text.template().expressions().flat_map(Expression::names).map(|(name, _)| name.clone())
    }
}

#[derive(Default)]
pub(crate) struct Profiles {
    /// In the order of their file.
    all: IndexMap<String, IndexMap<String, ProfileValue>>,
    /// The file that holds them, if the job's own doesn't.
    pub(super) shared_file: Option<Located<String>>,
    usages: Vec<Usage>,
}

impl Profiles {
    /// From the job file's `profiles`. A shared file is left for `read` and `check_usages`.
    pub(super) fn of(node: Option<&Node>, usages: Vec<Usage>, params: &Params, errors: &mut Vec<Diagnostic>) -> Self {
        let mut profiles = Self { usages, ..Self::default() };
        match (node, node.filter(|node| !node.is_blank()).and_then(Node::text)) {
            (Some(node), Some(path)) => profiles.shared_file = Some(Located { span: node.span, value: path.into() }),
            (Some(node), None) => {
                let faults = profiles.read(node, params);
                errors.extend(if faults.is_empty() { profiles.check_usages() } else { faults });
            }
            (None, _) => errors.extend(profiles.check_usages()),
        }
        profiles
    }

    /// Takes the map of profiles, and gives the faults in it.
    pub(super) fn read(&mut self, map: &Node, params: &Params) -> Vec<Diagnostic> {
        let mut faults = Vec::new();
        let is_profile = |(name, _): &&(Node, Node)| !name.text().is_some_and(|name| name.starts_with("x-"));
        let entries: Vec<_> = map.entries().iter().filter(is_profile).collect();
        if entries.is_empty() {
            faults.push(
                Diagnostic::error(map.span, "there is no profile")
                    .hint("write a line such as `dev: {shop: dev.db}` for each"),
            );
        }
        let all_keys = entries.iter().flat_map(|(_, values)| values.entries()).filter_map(|(key, _)| key.text());
        let all_keys: BTreeSet<&str> = all_keys.collect();
        for (name_node, values) in entries {
            let name = name_node.text().unwrap_or_default();
            let own_keys: BTreeSet<&str> = values.entries().iter().filter_map(|(key, _)| key.text()).collect();
            let refuse = |fault: String, hint: &str| Diagnostic::error(name_node.span, fault).hint(hint);
            if name == "profiles" && values.entries().iter().any(|(_, value)| !value.entries().is_empty()) {
                let hint = "remove this key: the names of the profiles stand at the top";
                return vec![refuse("the profiles are one level too deep".into(), hint)];
            }
            if !name.starts_with(char::is_alphanumeric)
                || name.contains(|c: char| !c.is_alphanumeric() && !"_-.".contains(c))
            {
                faults.push(refuse(format!("`{name}` can't be a profile's name"), "use letters, digits, _, - and ."));
            } else if !matches!(values.shape, Shape::Map(_)) {
                faults.push(refuse(format!("the profile `{name}` is not a map"), WRITE_A_MAP));
            } else if own_keys.len() < all_keys.len() {
                let missing = listing(all_keys.difference(&own_keys).copied().take(20));
                faults.push(refuse(
                    format!("the profile `{name}` lacks {missing}"),
                    "all profiles must have the same keys",
                ));
            }
            let mut read = IndexMap::new();
            for (key, value) in values.entries() {
                let key = key.text().unwrap_or_default();
                // A shared file may serve other jobs with parameters that this one lacks.
                match read_value(value, Some(params).filter(|_| self.is_used(key))) {
                    Ok(value) => drop(read.insert(key.into(), value)),
                    Err(fault) => faults.push(fault),
                }
            }
            self.all.insert(name.into(), read);
        }
        faults
    }

    /// The faults in the job file's `profile.KEY`s.
    pub(super) fn check_usages(&self) -> Vec<Diagnostic> {
        let fault_in = |Usage { key, span, is_in_params }: &Usage| {
            let refuse = |fault: String, hint: String| Some(Diagnostic::error(*span, fault).hint(hint));
            let Some((_, first)) = self.all.first() else {
                return refuse(format!("`profile.{key}` has no value"), "give the job `profiles`".into());
            };
            if !first.contains_key(key) {
                return refuse(format!("the profiles have no `{key}`"), suggest(key, first.keys().map(String::as_str)));
            }
            let is_late =
                |value: &ProfileValue| value.names().any(|name| matches!(name, Name::Secret(_) | Name::Param(_)));
            let (name, _) =
                self.all.iter().find(|(_, values)| *is_in_params && values.get(key).is_some_and(is_late))?;
            let fault =
                format!("a parameter can't use `profile.{key}`, which in `{name}` holds a secret or a parameter");
            refuse(fault, "use it in the step".into())
        };
        self.usages.iter().filter_map(fault_in).collect()
    }

    fn is_used(&self, key: &str) -> bool {
        self.usages.iter().any(|usage| usage.key == key)
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.all.keys().map(String::as_str)
    }

    /// The choice, if the job has such a profile. A job without profiles has no use for one.
    pub(super) fn choose(&self, job: &str, choice: Option<&str>) -> Result<Option<String>> {
        match choice {
            _ if self.all.is_empty() => Ok(None),
            Some(name) if self.all.contains_key(name) => Ok(Some(name.into())),
            Some(name) => {
                Err(Error::fatal(format_args!("{job} has no profile `{name}`")).hint(suggest(name, self.names())))
            }
            None => Err(Error::fatal(format_args!("{job} needs one of its profiles, {}", listing(self.names())))
                .hint(format_args!("give --profile NAME, or set {PROFILE_VARIABLE}"))),
        }
    }

    /// Those of a profile's values that the job uses.
    pub fn values(&self, profile: Option<&str>) -> impl Iterator<Item = (&String, &ProfileValue)> {
        profile.and_then(|name| self.all.get(name)).into_iter().flatten().filter(|(key, _)| self.is_used(key))
    }
}

/// Without `params`, any parameter may be named.
fn read_value(node: &Node, params: Option<&Params>) -> Result<ProfileValue, Diagnostic> {
    let refuse = |fault: String, hint: String| Err(Diagnostic::error(node.span, fault).hint(hint));
    let (text, is_quoted) = match &node.shape {
        Shape::Scalar(text, ScalarStyle::Plain) if !matches!(&**text, "" | "null" | "~") => (text, false),
        Shape::Scalar(text, style) if *style != ScalarStyle::Plain => (text, true),
        _ => return refuse("a profile's value is one text, number or bool".into(), "empty text is written ''".into()),
    };
    let text = text.parse().map_err(|fault: String| Diagnostic::from_text(Some(node.span), &fault))?;
    let value = ProfileValue(Plain { text, is_quoted });
    for name in value.names() {
        match (name, params) {
            (Name::Param(name), Some(Params(known))) if !known.contains_key(&name) => {
                return refuse(format!("unknown parameter `{name}`"), suggest(&name, known.keys().map(String::as_str)));
            }
            (
                Name::Param(_)
                | Name::Env(_)
                | Name::Secret(_)
                | Name::Job
                | Name::CurrentDate
                | Name::CurrentTimestamp,
                _,
            ) => {}
            _ => {
                let hint = "use params, env, secrets, job.name and the current date";
                return refuse("a profile's value is worked out at the launch, when this has none".into(), hint.into());
            }
        }
    }
    Ok(value)
}
