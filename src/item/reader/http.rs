//! The options of the `http` reader, which a build without the feature knows too, so that it can name what it lacks.

#![cfg_attr(not(feature = "network"), expect(dead_code))]

#[cfg(feature = "network")]
mod fetching;
#[cfg(feature = "network")]
mod links;
#[cfg(feature = "network")]
mod paging;
#[cfg(feature = "network")]
mod source;

use std::{borrow::Cow, fmt, time::Duration};

use indexmap::IndexMap;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{
    Deserialize,
    de::{self, MapAccess, value::MapAccessDeserializer},
};

use super::{
    source::{ReaderOptions, Source, Touched},
    typing::{Types, require_text_types},
};
use crate::{
    domain::Result,
    expr::Templated,
    item::{
        StepContext,
        processor::Rate,
        web::{self, Headers},
    },
};

/// The JSON objects that a server gives, page by page.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "HttpReader")]
pub(crate) struct Options {
    url: Templated<String>,
    /// Query parameters, which are percent-encoded.
    #[serde(default)]
    query: IndexMap<String, Templated<String>>,
    #[serde(default)]
    headers: Headers,
    /// The path of the array in the body, as for json_get. Default: the whole body.
    items: Option<Templated<String>>,
    /// How to get the next page. Default: there is only one.
    pages: Option<Pages>,
    /// The keys to read. Default: those of the first 1,000 records, and a later new key is an error.
    columns: Option<Vec<Templated<String>>>,
    /// Types of fields, as in the file readers.
    #[serde(default)]
    types: Types,
    /// The requests a second, at most.
    rate: Option<Templated<Rate>>,
    /// For each request. Default: 60s.
    timeout: Option<Templated<Duration>>,
}

enum Pages {
    LinkHeader,
    Url(Templated<String>),
    Cursor { path: Templated<String>, param: Templated<String> },
    Offset(Templated<String>),
    Number { param: Templated<String>, start: Option<Templated<u64>> },
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct PageKeys {
    /// The path of the next page's URL in the body.
    url: Option<Templated<String>>,
    /// The path of the next page's cursor in the body.
    cursor: Option<Templated<String>>,
    /// The query parameter that takes the cursor.
    param: Option<Templated<String>>,
    /// The query parameter that takes the number of items so far.
    offset: Option<Templated<String>>,
    /// The query parameter that takes the page's number.
    number: Option<Templated<String>>,
    /// The first page's number. Default: 1.
    start: Option<Templated<u64>>,
}

const PAGES: &str = "link_header, {url: PATH}, {cursor: PATH, param: NAME}, {offset: NAME} or {number: NAME, start: 1}";

impl<'de> Deserialize<'de> for Pages {
    fn deserialize<D: de::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor;
        impl<'de> de::Visitor<'de> for Visitor {
            type Value = Pages;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(PAGES)
            }

            fn visit_str<E: de::Error>(self, word: &str) -> Result<Pages, E> {
                if word == "link_header" { Ok(Pages::LinkHeader) } else { Err(no_paging()) }
            }

            fn visit_map<A: MapAccess<'de>>(self, keys: A) -> Result<Pages, A::Error> {
                let PageKeys { url, cursor, param, offset, number, start } =
                    PageKeys::deserialize(MapAccessDeserializer::new(keys))?;
                match (url, cursor, param, offset, number, start) {
                    (Some(path), None, None, None, None, None) => Ok(Pages::Url(path)),
                    (None, Some(path), Some(param), None, None, None) => Ok(Pages::Cursor { path, param }),
                    (None, None, None, Some(param), None, None) => Ok(Pages::Offset(param)),
                    (None, None, None, None, Some(param), start) => Ok(Pages::Number { param, start }),
                    _ => Err(no_paging()),
                }
            }
        }
        deserializer.deserialize_any(Visitor)
    }
}

fn no_paging<E: de::Error>() -> E {
    E::custom(format_args!("this is no way of paging; write {PAGES}"))
}

impl JsonSchema for Pages {
    fn schema_name() -> Cow<'static, str> {
        "Pages".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({"anyOf": [{"const": "link_header"}, generator.subschema_for::<PageKeys>()]})
    }
}

impl ReaderOptions for Options {
    #[cfg(feature = "network")]
    fn source(&self, step: &StepContext) -> Result<Box<dyn Source>> {
        Ok(Box::new(source::HttpReader::new(self, step)?))
    }

    #[cfg(not(feature = "network"))]
    fn source(&self, _: &StepContext) -> Result<Box<dyn Source>> {
        Err(crate::domain::Error::fatal(web::NETWORK_FEATURE.err().unwrap_or_default()))
    }

    fn touches(&self) -> Touched<'_> {
        Touched::Nothing
    }

    fn check(&self) -> Result<(), &'static str> {
        require_text_types(&self.types).and(web::check(self.url.template(), &self.headers))
    }
}
