use std::num::NonZeroUsize;

use encoding_rs::Encoding;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    FileFormat,
    text_style::{LineEnding, TextStyle},
};
use crate::{
    domain::{At, Error, Result, Type},
    expr::{Scope, Templated},
    item::{Fields, Item},
};

const MAX_WIDTH: usize = 1 << 20;

/// Text with each field in columns of its own: numbers to the right, the rest to the left.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "FixedWidthWriter")]
pub(crate) struct Options {
    pub(super) path: Templated<String>,
    /// The fields to write, in order, with their widths in characters.
    widths: IndexMap<String, Templated<NonZeroUsize>>,
    /// Default: UTF-8.
    encoding: Option<Templated<&'static Encoding>>,
    /// lf (default) or crlf.
    line_ending: Option<Templated<LineEnding>>,
    /// A last line, evaluated when the step completes.
    footer: Option<Templated<String>>,
}

pub(super) struct FixedWidth {
    widths: Vec<(String, usize)>,
    slots: Vec<usize>,
    style: TextStyle,
}

impl Options {
    pub(super) fn build(&self, scope: &dyn Scope) -> Result<FixedWidth> {
        let widths = self.widths.iter().map(|(name, width)| Ok((name.clone(), width.get(scope)?.get())));
        let widths: Vec<(String, usize)> = widths.collect::<Result<_>>()?;
        if widths.is_empty() || widths.iter().any(|(_, width)| *width > MAX_WIDTH) {
            return Err(Error::fatal(format_args!(
                "`widths` needs at least one field, and none wider than {MAX_WIDTH}"
            )));
        }
        Ok(FixedWidth {
            widths,
            slots: Vec::new(),
            style: TextStyle::new(&self.encoding, &self.line_ending, &self.footer, scope)?,
        })
    }
}

impl FileFormat for FixedWidth {
    fn begin(&mut self, fields: &Fields, out: &mut Vec<u8>) -> Result<Vec<String>> {
        self.slots =
            self.widths.iter().map(|(name, _)| Ok(fields.get(name)?.slot)).collect::<Result<_>>().at("`widths`")?;
        self.style.begin(out);
        Ok(self.widths.iter().map(|(name, _)| name.clone()).collect())
    }

    fn encode(&self, item: &Item, out: &mut Vec<u8>) -> Result<()> {
        let start = out.len();
        for ((name, width), slot) in self.widths.iter().zip(&self.slots) {
            let value = item.value(*slot);
            let text = value.borrowed().into_text();
            let refuse = |fault: String| Error::invalid(format_args!("field `{name}`: {} {fault}", value.literal()));
            let padding = width
                .checked_sub(text.chars().count())
                .ok_or_else(|| refuse(format!("is too wide for its {width} columns")))?;
            if text.contains(['\n', '\r']) {
                return Err(refuse("has a line break".into()));
            }
            let before = if value.kind().is_some_and(Type::is_number) { padding } else { 0 };
            out.resize(out.len() + before, b' ');
            out.extend_from_slice(text.as_bytes());
            out.resize(out.len() + padding - before, b' ');
        }
        self.style.end_line(start, out).map_err(|error| self.style.blame(error, item, &self.slots))
    }

    fn footer(&self, scope: &dyn Scope) -> Result<Vec<u8>> {
        self.style.footer(scope)
    }
}
