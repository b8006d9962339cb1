//! Expressions and templates: parsed when a job is loaded, compiled when a step starts.

mod aggregate;
mod compile;
mod forms;
mod functions;
mod names;
mod node;
mod operators;
mod shortcuts;
mod syntax;
mod template;
#[cfg(test)]
mod tests;

use std::{borrow::Cow, fmt, str::FromStr, sync::Arc};

pub(crate) use aggregate::AggregateFunction;
pub(crate) use compile::{Compiled, FieldNames, NoFields};
pub(crate) use forms::{AggregateCall, Aggregating, ItemTemplate, LayoutTemplate, SortKey};
pub(crate) use names::{FileProperty, Name, Scope, SourceProperty, StepProperty};
pub(crate) use node::Slots;
pub(crate) use operators::{add, cast, divide, is_quotient};
pub(crate) use shortcuts::Shortcut;
pub(crate) use template::{FromText, Template, TemplatePart, Templated};

use crate::domain::{At, Result, Value};

/// An expression whose syntax and functions are known to be right.
#[derive(Clone)]
pub(crate) struct Expression {
    source: Arc<str>,
    tree: Arc<syntax::Tree>,
}

impl Expression {
    /// The name under which an expression asks to be deserialised, so that a loader can check it in its place.
    pub const MARKER: &'static str = "$expression";

    fn parse(source: &str, grammar: syntax::Grammar) -> Result<Self, String> {
        let source = source.trim();
        let tree = syntax::parse(source, grammar).map_err(|fault| {
            format!("the expression `{}` doesn't parse: {fault}", crate::domain::text::excerpt(source))
        })?;
        Ok(Self { source: source.into(), tree: Arc::new(tree) })
    }

    pub fn source(&self) -> &str {
        &self.source
    }

    /// Every name that the expression uses, with its place in the source.
    pub fn names(&self) -> Vec<(&Name, std::ops::Range<usize>)> {
        let mut found = Vec::new();
        self.tree.collect_names(&mut found);
        found
    }

    pub fn uses(&self, is_wanted: impl Fn(&Name) -> bool) -> bool {
        self.names().into_iter().any(|(name, _)| is_wanted(name))
    }

    /// Whether it differs from one item to the next.
    pub fn uses_item(&self) -> bool {
        self.uses(|name| matches!(name, Name::Bare(_) | Name::Source(_)))
    }

    pub fn compile(&self, scope: &dyn Scope, fields: &dyn FieldNames) -> Result<Compiled> {
        Compiled::new(self, scope, fields).at(format_args!("in `{self}`"))
    }

    /// Evaluates it once, with no item.
    pub fn evaluate(&self, scope: &dyn Scope) -> Result<Value<'static>> {
        Ok(self.compile(scope, &NoFields)?.evaluate(&NoFields)?.into_owned())
    }

    pub fn holds(&self, scope: &dyn Scope) -> Result<bool> {
        self.compile(scope, &NoFields)?.holds(&NoFields)
    }

    /// The source with each name's value beside it: `skip_count (1) > 0`.
    pub fn explain(&self, scope: &dyn Scope) -> String {
        self.annotate(|name| name.resolve(scope).ok().map(|value| value.literal()))
    }

    fn annotate(&self, value_of: impl Fn(&Name) -> Option<String>) -> String {
        let (mut explained, mut copied) = (String::new(), 0);
        for (name, place) in self.names() {
            if let Some(value) = value_of(name).filter(|_| place.end > copied) {
                explained += &format!("{} ({value})", &self.source[copied..place.end]);
                copied = place.end;
            }
        }
        (explained + &self.source[copied..]).lines().map(str::trim).collect::<Vec<_>>().join(" ")
    }
}

impl FromStr for Expression {
    type Err = String;

    fn from_str(source: &str) -> Result<Self, String> {
        Self::parse(source, syntax::Grammar::Plain)
    }
}

impl fmt::Display for Expression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.source)
    }
}

impl fmt::Debug for Expression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.source.fmt(f)
    }
}

impl<'de> serde::Deserialize<'de> for Expression {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        parse_marked(deserializer, Self::MARKER)
    }
}

impl schemars::JsonSchema for Expression {
    fn schema_name() -> Cow<'static, str> {
        "Expression".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({"description": "An expression, in SQL's syntax", "type": ["string", "number", "boolean", "null"]})
    }
}

/// Parses a scalar's source text, asking for it under a marker that the job loader recognises.
pub(crate) fn parse_marked<'de, T: FromStr<Err = String>, D: serde::Deserializer<'de>>(
    from: D,
    marker: &'static str,
) -> Result<T, D::Error> {
    struct Text<T>(std::marker::PhantomData<T>);
    impl<'de, T: FromStr<Err = String>> serde::de::Visitor<'de> for Text<T> {
        type Value = T;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("text")
        }

        fn visit_str<E: serde::de::Error>(self, text: &str) -> Result<T, E> {
            text.parse().map_err(E::custom)
        }

        fn visit_newtype_struct<D: serde::Deserializer<'de>>(self, text: D) -> Result<T, D::Error> {
            text.deserialize_str(self)
        }
    }
    from.deserialize_newtype_struct(marker, Text(std::marker::PhantomData))
}
