//! Reads one JSON object, keeping its order, its repeated keys and its exact numbers.

use std::{borrow::Cow, fmt};

use serde::de::{self, Deserializer, MapAccess};
use serde_json::value::RawValue;

use crate::domain::{Error, Result, Value};

pub(crate) type Entries<'a> = Vec<(Cow<'a, str>, Value<'a>)>;

pub(crate) fn parse(text: &str) -> Result<Entries<'_>> {
    let mut parser = serde_json::Deserializer::from_str(text);
    let parsed = parser.deserialize_map(Object).and_then(|entries| parser.end().map(|()| entries));
    parsed.map_err(|error| {
        // The parser counts the record's lines, not the file's.
        let error = Error::parse(format!("not a JSON object: {error}").replace(" at line 1 column", " at column"));
        if text.starts_with('[') { error.hint("a file that is one array needs the `json` reader") } else { error }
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
