//! The `jsonl` and `json` writers.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    destination::{Destination, FileFormat, WriterOptions, file_options},
    selection::FieldList,
    split::Split,
};
use crate::{
    domain::Result,
    expr::{Scope, Templated},
    item::{Encoder, Fields, Item, StepContext},
};

/// One JSON object a line. Decimals are exact numbers.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "JsonlWriter")]
pub(crate) struct Options {
    path: Templated<String>,
    /// The fields to write, in order. Default: all.
    fields: Option<FieldList>,
    split: Option<Split>,
}

/// One JSON array, with an object for each item. Decimals are exact numbers.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "JsonWriter")]
pub(crate) struct ArrayOptions {
    path: Templated<String>,
    /// The fields to write, in order. Default: all.
    fields: Option<FieldList>,
    split: Option<Split>,
}

impl WriterOptions for Options {
    file_options!(fields);

    fn destination(&self, step: &StepContext) -> Result<Destination> {
        Destination::file(&self.path, JsonLines, step)
    }
}

impl WriterOptions for ArrayOptions {
    file_options!(fields);

    fn destination(&self, step: &StepContext) -> Result<Destination> {
        Destination::file(&self.path, JsonArray, step)
    }
}

struct JsonLines;

impl Encoder for JsonLines {
    fn encode(&self, item: &Item, out: &mut Vec<u8>) -> Result<()> {
        item.write_json(out);
        out.push(b'\n');
        Ok(())
    }
}

impl FileFormat for JsonLines {
    fn begin(&mut self, fields: &Fields, _: &mut Vec<u8>) -> Result<Vec<String>> {
        Ok(fields.names().map(String::from).collect())
    }
}

struct JsonArray;

impl Encoder for JsonArray {
    fn encode(&self, item: &Item, out: &mut Vec<u8>) -> Result<()> {
        out.extend_from_slice(b",\n");
        item.write_json(out);
        Ok(())
    }
}

impl FileFormat for JsonArray {
    fn begin(&mut self, fields: &Fields, out: &mut Vec<u8>) -> Result<Vec<String>> {
        out.extend(self.header_without_fields());
        Ok(fields.names().map(String::from).collect())
    }

    fn header_without_fields(&self) -> Vec<u8> {
        b"[".into()
    }

    fn separator_length(&self) -> usize {
        ",".len()
    }

    fn footer(&self, _: &dyn Scope) -> Result<Vec<u8>> {
        Ok(b"\n]\n".into())
    }
}
