use schemars::JsonSchema;
use serde::Deserialize;

use super::destination::{Destination, FileFormat, WriterOptions};
use crate::{
    domain::Result,
    expr::Templated,
    item::{Encoder, Fields, Item, StepContext},
};

/// One JSON object a line. Decimals are exact numbers.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "JsonlWriter")]
pub(crate) struct Options {
    path: Templated<String>,
}

struct JsonLines;

impl WriterOptions for Options {
    fn destination(&self, step: &StepContext) -> Result<Destination> {
        Destination::file(&self.path, JsonLines, step)
    }

    fn path(&self) -> Option<&Templated<String>> {
        Some(&self.path)
    }
}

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
