//! Options with `${{ expression }}` in them.

use std::{borrow::Cow, fmt, marker::PhantomData, str::FromStr, time::Duration};

use super::{Expression, Name, Scope, parse_marked, syntax::Grammar};
use crate::domain::{At, DeclaredType, Error, Result, Value};

/// Text in which expressions stand. Their results are never read as templates again.
#[derive(Clone)]
pub(crate) struct Template {
    source: String,
    parts: Vec<TemplatePart>,
}

#[derive(Clone)]
pub(crate) enum TemplatePart {
    Text(String),
    Expression(Expression),
}

impl TemplatePart {
    pub fn value(&self, scope: &dyn Scope) -> Result<Value<'static>> {
        match self {
            Self::Text(text) => Ok(Value::from(text.clone())),
            Self::Expression(expression) => match expression.evaluate(scope)? {
                Value::Null => Err(Error::fatal(format_args!(
                    "`${{{{ {expression} }}}}` is null; set it, or give a fallback with coalesce"
                ))),
                value => Ok(value),
            },
        }
    }
}

impl Template {
    /// The name under which a template asks to be deserialised, so that a loader can check it in its place.
    pub const MARKER: &'static str = "$template";

    pub fn source(&self) -> &str {
        &self.source
    }

    pub fn expressions(&self) -> impl Iterator<Item = &Expression> {
        self.parts
            .iter()
            .filter_map(|part| if let TemplatePart::Expression(expression) = part { Some(expression) } else { None })
    }

    pub fn parts(&self) -> &[TemplatePart] {
        &self.parts
    }

    pub fn uses(&self, is_wanted: impl Fn(&Name) -> bool) -> bool {
        self.expressions().any(|expression| expression.uses(&is_wanted))
    }

    pub fn is_literal(&self) -> bool {
        self.expressions().next().is_none()
    }

    pub fn render(&self, scope: &dyn Scope) -> Result<String> {
        self.value(scope).map(|value| value.into_text().into_owned())
    }

    /// A template that is one expression and nothing else keeps that expression's type.
    pub fn value(&self, scope: &dyn Scope) -> Result<Value<'static>> {
        let evaluate = |part: &TemplatePart| part.value(scope);
        match self.parts.as_slice() {
            [only] => evaluate(only),
            parts => Ok(parts.iter().map(|part| Ok(evaluate(part)?.to_string())).collect::<Result<String>>()?.into()),
        }
    }

    pub(super) fn parse(source: &str, grammar: Grammar) -> Result<Self, String> {
        let (mut parts, mut rest) = (Vec::new(), source);
        while let Some((text, inside)) = rest.split_once("${{") {
            let mut quote = None;
            let closes = |&(at, c): &(usize, char)| {
                if matches!(c, '\'' | '"') && quote.is_none_or(|open| open == c) {
                    quote = quote.xor(Some(c));
                }
                quote.is_none() && inside[at..].starts_with("}}")
            };
            let (end, _) = inside.char_indices().find(closes).ok_or("a `${{` is not closed with `}}`")?;
            parts.extend((!text.is_empty()).then(|| TemplatePart::Text(text.into())));
            parts.push(TemplatePart::Expression(Expression::parse(&inside[..end], grammar)?));
            rest = &inside[end + 2..];
        }
        parts.extend((!rest.is_empty()).then(|| TemplatePart::Text(rest.into())));
        Ok(Self { source: source.into(), parts })
    }
}

impl FromStr for Template {
    type Err = String;

    fn from_str(source: &str) -> Result<Self, String> {
        Self::parse(source, Grammar::Plain)
    }
}

impl fmt::Debug for Template {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.source.fmt(f)
    }
}

/// An option's type: how its text is read, whether written or rendered.
pub(crate) trait FromText: Sized {
    fn from_text(text: &str) -> Result<Self, String>;
}

/// An option of a step. Written plainly it is checked on loading; as a template, when the step starts.
#[derive(Clone, Debug)]
pub(crate) struct Templated<T> {
    template: Template,
    target: PhantomData<fn() -> T>,
}

impl<T: FromText> Templated<T> {
    pub fn get(&self, scope: &dyn Scope) -> Result<T> {
        let parsed = T::from_text(&self.template.render(scope)?);
        parsed.map_err(Error::fatal).at(format_args!("`{}`", self.template.source))
    }

    pub fn optional(option: &Option<Self>, scope: &dyn Scope) -> Result<Option<T>> {
        option.as_ref().map(|option| option.get(scope)).transpose()
    }

    pub fn template(&self) -> &Template {
        &self.template
    }
}

impl<T: FromText> FromStr for Templated<T> {
    type Err = String;

    fn from_str(source: &str) -> Result<Self, String> {
        let template: Template = source.parse()?;
        if template.is_literal() {
            T::from_text(source)?;
        }
        Ok(Self { template, target: PhantomData })
    }
}

impl<'de, T: FromText> serde::Deserialize<'de> for Templated<T> {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        parse_marked(deserializer, Template::MARKER)
    }
}

impl<T> schemars::JsonSchema for Templated<T> {
    fn schema_name() -> Cow<'static, str> {
        "Option".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({"description": "A value, or text with ${{ expression }} in it", "type": ["string", "number", "boolean"]})
    }
}

impl FromText for String {
    fn from_text(text: &str) -> Result<Self, String> {
        Ok(text.into())
    }
}

impl FromText for bool {
    fn from_text(text: &str) -> Result<Self, String> {
        text.to_lowercase().parse().map_err(|_| format!("`{text}` is neither true nor false"))
    }
}

impl FromText for i64 {
    fn from_text(text: &str) -> Result<Self, String> {
        text.trim().parse().map_err(|_| format!("`{text}` is not a whole number"))
    }
}

impl FromText for u64 {
    fn from_text(text: &str) -> Result<Self, String> {
        text.trim().parse().map_err(|_| format!("`{text}` is not a whole number of 0 or more"))
    }
}

impl FromText for std::num::NonZeroUsize {
    fn from_text(text: &str) -> Result<Self, String> {
        text.trim().parse().map_err(|_| format!("`{text}` is not a whole number of 1 or more"))
    }
}

impl FromText for char {
    fn from_text(text: &str) -> Result<Self, String> {
        text.parse().map_err(|_| format!("`{text}` is not one character"))
    }
}

impl FromText for Duration {
    fn from_text(text: &str) -> Result<Self, String> {
        humantime::parse_duration(text)
            .map_err(|_| format!("`{text}` is not a duration; write 250ms, 30s, 5m, 2h or 90d"))
    }
}

impl FromText for DeclaredType {
    fn from_text(text: &str) -> Result<Self, String> {
        text.parse()
    }
}
