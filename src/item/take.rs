//! The option `take`, which `lookup` and `join` share.

use std::{borrow::Cow, fmt};

use indexmap::IndexMap;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, de};

use super::{Fields, fields::Field};
use crate::{
    domain::{Blame, Error, Result},
    expr::{Scope, Templated},
};

/// The other side's fields to append, each with its new name if it gets one.
#[derive(Default)]
pub(super) struct Take(Vec<(Option<String>, Templated<String>)>);

/// A field of the other side. One without records may not know its fields.
pub(super) fn their_field(theirs: &Fields, name: &str) -> Result<Field> {
    match theirs.width() {
        0 => Ok(Field { name: name.into(), slot: 0, kind: None }),
        _ => theirs.get(name).cloned().map_err(|error| error.blaming(Blame::OtherSide)),
    }
}

impl Take {
    /// The fields under their new names, with their slots on the other side.
    pub fn fields(&self, theirs: &Fields, scope: &dyn Scope) -> Result<Vec<Field>> {
        let taken = |(new, name): &(Option<String>, Templated<String>)| {
            let field = their_field(theirs, &name.get(scope)?)?;
            Ok(Field { name: new.clone().unwrap_or(field.name), ..field })
        };
        self.0.iter().map(taken).collect()
    }
}

/// Gives the slot of a taken field in the item.
pub(super) fn append(ours: &mut Fields, name: &str, kind: Option<crate::domain::Type>) -> Result<usize> {
    ours.append(name, kind).map_err(|_| {
        Error::fatal(format_args!("the item already has a field `{name}`"))
            .hint(format_args!("rename or drop it first, or write `take: {{new_name: {name}}}`"))
    })
}

impl<'de> Deserialize<'de> for Take {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor;
        impl<'de> de::Visitor<'de> for Visitor {
            type Value = Take;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a list of fields, or a map from new names to fields")
            }

            fn visit_seq<A: de::SeqAccess<'de>>(self, list: A) -> Result<Take, A::Error> {
                let names = Vec::deserialize(de::value::SeqAccessDeserializer::new(list))?;
                Ok(Take(names.into_iter().map(|name| (None, name)).collect()))
            }

            fn visit_map<A: de::MapAccess<'de>>(self, map: A) -> Result<Take, A::Error> {
                let names = IndexMap::<String, _>::deserialize(de::value::MapAccessDeserializer::new(map))?;
                Ok(Take(names.into_iter().map(|(new, name)| (Some(new), name)).collect()))
            }
        }
        deserializer.deserialize_any(Visitor)
    }
}

impl JsonSchema for Take {
    fn schema_name() -> Cow<'static, str> {
        "Take".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let name = generator.subschema_for::<Templated<String>>();
        json_schema!({"anyOf": [{"type": "array", "items": name}, {"type": "object", "additionalProperties": name}]})
    }
}
