//! The places in a job file where more than a plain expression or template may stand.

use std::{borrow::Cow, str::FromStr};

use super::{AggregateFunction, Expression, Template, parse_marked, syntax::Grammar};

/// An entry of `sort`: an expression, and then perhaps `asc` or `desc`.
pub(crate) struct SortKey {
    pub expression: Expression,
    pub is_descending: bool,
}

impl SortKey {
    pub const MARKER: &'static str = "$sort_key";
}

impl FromStr for SortKey {
    type Err = String;

    fn from_str(source: &str) -> Result<Self, String> {
        let directed = source.trim().rsplit_once(char::is_whitespace).and_then(|(expression, word)| {
            let is_descending = word.eq_ignore_ascii_case("desc");
            let expression = expression.parse().ok().filter(|_| is_descending || word.eq_ignore_ascii_case("asc"))?;
            Some(Self { expression, is_descending })
        });
        directed.map_or_else(|| Ok(Self { expression: source.parse()?, is_descending: false }), Ok)
    }
}

/// An entry of `group.set`, in which aggregates may stand.
pub(crate) struct Aggregating(pub Expression);

pub(crate) struct AggregateCall {
    pub function: AggregateFunction,
    /// As it is written, which is how its expression asks for its value.
    pub source: String,
    /// None in `count(*)`.
    pub argument: Option<Expression>,
    pub separator: Option<Expression>,
}

impl Aggregating {
    pub const MARKER: &'static str = "$aggregating";

    pub fn calls(&self) -> Vec<AggregateCall> {
        let (source, mut found) = (self.0.source(), Vec::new());
        self.0.tree.collect_aggregates(&mut found);
        let call = |syntax: &super::aggregate::AggregateSyntax| {
            let mut arguments = syntax.arguments.iter().filter_map(|place| source[place.clone()].parse().ok());
            let (argument, separator) = (arguments.next(), arguments.next());
            AggregateCall {
                function: syntax.function,
                source: source[syntax.whole.clone()].into(),
                argument,
                separator,
            }
        };
        found.into_iter().map(call).collect()
    }
}

impl FromStr for Aggregating {
    type Err = String;

    fn from_str(source: &str) -> Result<Self, String> {
        Expression::parse(source, Grammar::WithAggregates).map(Self)
    }
}

/// A layout's `item`, which sees the item's fields.
pub(crate) struct ItemTemplate(pub Template);

impl ItemTemplate {
    pub const MARKER: &'static str = "$item_template";
}

impl FromStr for ItemTemplate {
    type Err = String;

    fn from_str(source: &str) -> Result<Self, String> {
        source.parse().map(Self)
    }
}

/// A layout's `header` or `footer`, in which aggregates may stand as well.
pub(crate) struct LayoutTemplate(pub Template);

impl LayoutTemplate {
    pub const MARKER: &'static str = "$layout_template";
}

impl FromStr for LayoutTemplate {
    type Err = String;

    fn from_str(source: &str) -> Result<Self, String> {
        Template::parse(source, Grammar::WithAggregates).map(Self)
    }
}

macro_rules! written_as_text {
    ($($form:ident: $description:literal),*) => {$(
        impl<'de> serde::Deserialize<'de> for $form {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                parse_marked(deserializer, Self::MARKER)
            }
        }

        impl schemars::JsonSchema for $form {
            fn schema_name() -> Cow<'static, str> {
                stringify!($form).into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!({"description": $description, "type": ["string", "number", "boolean", "null"]})
            }
        }
    )*};
}

written_as_text! {
    SortKey: "An expression, followed by asc (default) or desc",
    ItemTemplate: "Text with ${{ expression }} in it, which sees the item's fields",
    LayoutTemplate: "Text with ${{ expression }} in it, which sees fields and aggregates",
    Aggregating: "An expression in which count, sum, avg, min, max, first, last and string_agg may stand"
}
