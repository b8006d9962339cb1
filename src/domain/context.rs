use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::Value;

/// Named values, in the order they were first set: a job or step context, parameters, or a partition's values.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Context(IndexMap<String, Value<'static>>);

impl Context {
    /// The value of a key, if it was set.
    pub fn get(&self, key: &str) -> Option<&Value<'static>> {
        self.0.get(key)
    }

    /// Sets a key, replacing its earlier value.
    pub fn set<'a>(&mut self, key: impl Into<String>, value: impl Into<Value<'a>>) {
        self.0.insert(key.into(), value.into().into_owned());
    }

    /// Every key with its value.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Value<'static>)> {
        self.0.iter().map(|(key, value)| (key.as_str(), value))
    }

    /// Whether no key is set.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn get_or_null(&self, key: &str) -> Value<'static> {
        self.get(key).cloned().unwrap_or_default()
    }

    pub(crate) fn merge(&mut self, other: &Self) {
        self.0.extend(other.0.iter().map(|(key, value)| (key.clone(), value.clone())));
    }

    /// A copy with each text edited. JSON that the edit has broken becomes text.
    pub(crate) fn map_texts(&self, edit: impl Fn(&str) -> String) -> Self {
        let edited = |value: &Value<'static>| match value {
            Value::Text(text) => edit(text).into(),
            Value::Json(json) => Some(edit(json)).filter(|edited| edited != json).map_or(value.clone(), Value::from),
            other => other.clone(),
        };
        self.iter().map(|(key, value)| (key, edited(value))).collect()
    }

    /// For an edit that will be undone, so JSON stays JSON.
    pub(crate) fn map_keys_and_texts(&self, edit: impl Fn(&str) -> String) -> Self {
        let edited = |value: &Value<'static>| match value {
            Value::Text(text) => edit(text).into(),
            Value::Json(json) => Value::Json(edit(json).into()),
            other => other.clone(),
        };
        self.iter().map(|(key, value)| (edit(key), edited(value))).collect()
    }

    /// The plain JSON form that people and scripts see.
    pub(crate) fn to_json(&self) -> IndexMap<&str, Box<RawValue>> {
        self.iter().map(|(key, value)| (key, value.to_json())).collect()
    }
}

impl<'a, K: Into<String>> FromIterator<(K, Value<'a>)> for Context {
    fn from_iter<I: IntoIterator<Item = (K, Value<'a>)>>(entries: I) -> Self {
        Self(entries.into_iter().map(|(key, value)| (key.into(), value.into_owned())).collect())
    }
}
