//! `explode`: one item for each element of a field.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::stage::{Effect, PureStage};
use crate::{
    domain::{At, Error, Result, Type, Value},
    expr::{Scope, Templated},
    item::{Fields, RowMut, cell::Span, cursor::Offspring},
};

/// One item for each element of a field, which takes the field's place.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Explode")]
pub(crate) struct Options {
    field: Templated<String>,
    /// What stands between the elements, if the field is text and not a JSON array.
    separator: Option<Templated<String>>,
}

pub(super) struct Explode {
    name: String,
    slot: usize,
    separator: Option<String>,
}

impl Options {
    pub(super) fn compile(&self, scope: &dyn Scope, fields: &mut Fields) -> Result<Explode> {
        let name = fields.get(&self.field.get(scope)?).at("explode")?.name.clone();
        let separator = Templated::optional(&self.separator, scope)?;
        if separator.as_deref() == Some("") {
            return Err(Error::fatal("explode: `separator` is empty"));
        }
        let slot = fields.put(&name, separator.is_some().then_some(Type::Text));
        Ok(Explode { name, slot, separator })
    }
}

impl Explode {
    fn refuse(&self, value: &Value) -> Error {
        let error = Error::invalid(format_args!("field `{}`: {} can't be exploded", self.name, value.literal()));
        match (value, &self.separator) {
            (Value::Text(_), None) => error.hint("it is no JSON array, so set `separator`"),
            (_, None) => error.hint("it is not an array"),
            (_, Some(_)) => error.hint("it is neither text nor an array"),
        }
    }
}

/// Where a part lies in the text that it was cut from.
fn span_in(text: &str, part: &str) -> Span {
    let start = part.as_ptr().addr() - text.as_ptr().addr();
    Span::of(start..start + part.len())
}

/// None unless it is an array all of whose elements can be read.
fn array_elements(text: &str) -> Option<Vec<Span>> {
    let elements: Vec<&RawValue> = serde_json::from_str(text).ok()?;
    elements.iter().map(|element| Value::from_json(element).ok().map(|_| span_in(text, element.get()))).collect()
}

impl PureStage for Explode {
    fn apply(&self, row: &mut RowMut) -> Result<Effect> {
        let value = row.row().value(self.slot);
        let (spans, is_array) = match (&value, &self.separator) {
            (Value::Null, _) => return Ok(Effect::Filter),
            (Value::Text(text), _) if text.is_empty() => return Ok(Effect::Filter),
            (Value::Text(text), Some(separator)) => {
                (text.split(separator).map(|part| span_in(text, part)).collect(), false)
            }
            (Value::Text(text) | Value::Json(text), _) => {
                (array_elements(text).ok_or_else(|| self.refuse(&value))?, true)
            }
            _ => return Err(self.refuse(&value)),
        };
        if Vec::is_empty(&spans) {
            return Ok(Effect::Filter);
        }
        let mut others = row.row().to_values();
        let text = std::mem::take(&mut others[self.slot]).into_text().into_owned();
        Ok(Effect::Replace(Box::new(Elements { others, slot: self.slot, text, spans: spans.into_iter(), is_array })))
    }
}

struct Elements {
    others: Vec<Value<'static>>,
    slot: usize,
    text: String,
    spans: std::vec::IntoIter<Span>,
    is_array: bool,
}

impl Offspring for Elements {
    fn next(&mut self, row: &mut RowMut) -> bool {
        let element = &self.text[self.spans.next().unwrap_or_default().range()];
        let typed = self.is_array.then(|| Value::from_json(serde_json::from_str(element).ok()?).ok()).flatten();
        row.set_all(&self.others);
        row.set(self.slot, &typed.unwrap_or(element.into()));
        self.spans.len() > 0
    }
}
