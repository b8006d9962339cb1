use schemars::JsonSchema;
use serde::Deserialize;

use super::FileFormat;
use crate::{
    domain::Result,
    expr::Templated,
    item::{Fields, Item},
};

/// One JSON object a line. Decimals are exact numbers.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "JsonlWriter")]
pub(crate) struct Options {
    pub(super) path: Templated<String>,
}

pub(super) struct JsonLines;

impl FileFormat for JsonLines {
    fn begin(&mut self, fields: &Fields, _: &mut Vec<u8>) -> Result<Vec<String>> {
        Ok(fields.names().map(String::from).collect())
    }

    fn encode(&self, item: &Item, out: &mut Vec<u8>) -> Result<()> {
        item.write_json(out);
        out.push(b'\n');
        Ok(())
    }
}
