//! The options of the `http` writer, which a build without the feature knows too, so that it can name what it lacks.

#![cfg_attr(not(feature = "network"), expect(dead_code))]

#[cfg(feature = "network")]
mod message;
#[cfg(feature = "network")]
mod sender;

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    destination::{Destination, WriterOptions},
    selection::FieldList,
};
use crate::{
    domain::Result,
    expr::{FromText, ItemTemplate, Name, Templated},
    item::{
        StepContext,
        processor::Rate,
        web::{self, Headers},
    },
};

const KEY_HEADER: &str = "Idempotency-Key";

/// A request for each item, with the item as its JSON body. None that was accepted is ever sent again.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "HttpWriter")]
pub(crate) struct Options {
    /// A part that uses the item's fields is percent-encoded.
    url: ItemTemplate,
    /// POST (default), PUT, PATCH or DELETE.
    method: Option<Templated<Method>>,
    #[serde(default)]
    headers: Headers,
    /// The fields of the body, in order. Default: all.
    fields: Option<FieldList>,
    /// The requests a second, at most.
    rate: Option<Templated<Rate>>,
    /// For each request. Default: 60s.
    timeout: Option<Templated<Duration>>,
    /// What becomes of an item that went out and got no clear answer: resend (default) or skip.
    in_doubt: Option<Templated<InDoubt>>,
}

struct Method(&'static str);

impl FromText for Method {
    fn from_text(text: &str) -> Result<Self, String> {
        let known = ["POST", "PUT", "PATCH", "DELETE"].into_iter().find(|method| method.eq_ignore_ascii_case(text));
        known.map(Self).ok_or_else(|| format!("`{text}` is no method for writing; choose POST, PUT, PATCH or DELETE"))
    }
}

#[derive(PartialEq)]
enum InDoubt {
    Resend,
    Skip,
}

impl FromText for InDoubt {
    fn from_text(text: &str) -> Result<Self, String> {
        match text {
            "resend" => Ok(Self::Resend),
            "skip" => Ok(Self::Skip),
            _ => Err(format!("`{text}` is no way to treat an item in doubt; choose resend or skip")),
        }
    }
}

impl WriterOptions for Options {
    #[cfg(feature = "network")]
    fn destination(&self, step: &StepContext) -> Result<Destination> {
        Ok(Destination::Service(Box::new(sender::Sender::new(self, step)?)))
    }

    #[cfg(not(feature = "network"))]
    fn destination(&self, _: &StepContext) -> Result<Destination> {
        Err(crate::domain::Error::fatal(web::NETWORK_FEATURE.err().unwrap_or_default()))
    }

    fn check(&self) -> Result<(), &'static str> {
        match () {
            () if self.url.0.uses(|name| matches!(name, Name::File(_) | Name::ItemNumber | Name::GroupNumber)) => {
                Err("`file`, `item_number()` and `group_number()` have no value in a `url`")
            }
            () if web::has_header(&self.headers, KEY_HEADER) => {
                Err("each item gets an Idempotency-Key of its own; remove it from `headers`")
            }
            () => web::check(&self.url.0, &self.headers),
        }
    }
}
