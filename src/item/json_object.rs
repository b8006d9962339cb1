//! Reads one JSON object, keeping its order, its repeated keys and its exact numbers.

use std::{borrow::Cow, fmt};

use serde::de::{self, Deserializer, MapAccess};
use serde_json::value::RawValue;

use crate::domain::Value;

pub(crate) type Entries<'a> = Vec<(Cow<'a, str>, Value<'a>)>;

pub(crate) fn parse(text: &str) -> Result<Entries<'_>, String> {
    let mut parser = serde_json::Deserializer::from_str(text);
    let parsed = parser.deserialize_map(Object).and_then(|entries| parser.end().map(|()| entries));
    parsed.map_err(|error| {
        let hint = if text.starts_with('[') { "; a file that is one array needs the `json` reader" } else { "" };
        format!("not a JSON object: {}{hint}", error.to_string().replace(" at line 1 column", " at column"))
    })
}

struct Object;

impl<'de> de::Visitor<'de> for Object {
    type Value = Entries<'de>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        #[derive(serde::Deserialize)]
        struct Key<'a>(#[serde(borrow)] Cow<'a, str>);
        let mut entries = Vec::new();
        while let Some((Key(key), raw)) = map.next_entry::<Key, &RawValue>()? {
            entries.push((key, Value::from_json(raw).map_err(de::Error::custom)?));
        }
        Ok(entries)
    }
}
