use std::num::NonZeroUsize;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    destination::{Destination, FileFormat, WriterOptions, file_options},
    formatting::{Formatting, FormattingOptions, TimeFormat},
    split::Split,
    text_style::{LineEnding, OutputEncoding, TextStyle},
};
use crate::{
    domain::{At, Error, Result, Type, Zone},
    expr::{Scope, Templated},
    item::{Encoder, Fields, Item, StepContext, options::Units},
};

const MAX_WIDTH: usize = 1 << 20;

/// Text with each field in columns of its own: numbers to the right, the rest to the left.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "FixedWidthWriter")]
pub(crate) struct Options {
    path: Templated<String>,
    /// The fields to write, in order, with their widths.
    widths: IndexMap<String, Templated<NonZeroUsize>>,
    /// What the widths count: characters (default), or bytes in the file's encoding.
    units: Option<Templated<Units>>,
    /// Default: UTF-8.
    encoding: Option<Templated<OutputEncoding>>,
    /// lf (default), crlf or none.
    line_ending: Option<Templated<LineEnding<true>>>,
    /// A last line, evaluated when the step completes.
    footer: Option<Templated<String>>,
    /// The mark before the fraction of decimals and floats. Default: a point.
    decimal: Option<Templated<char>>,
    /// The mark between their groups of digits. Default: none.
    thousands: Option<Templated<char>>,
    /// A strftime format for each of some date and timestamp fields.
    #[serde(default)]
    formats: IndexMap<String, Templated<TimeFormat>>,
    /// The IANA zone in which timestamps are written.
    timezone: Option<Templated<Zone>>,
    split: Option<Split>,
}

struct FixedWidth {
    widths: Vec<(String, usize)>,
    units: Units,
    slots: Vec<usize>,
    style: TextStyle,
    formatting: Formatting,
}

impl WriterOptions for Options {
    file_options!();

    fn destination(&self, step: &StepContext) -> Result<Destination> {
        Destination::file(&self.path, self.build(step.scope())?, step)
    }
}

impl Options {
    fn build(&self, scope: &dyn Scope) -> Result<FixedWidth> {
        let widths = self.widths.iter().map(|(name, width)| Ok((name.clone(), width.get(scope)?.get())));
        let widths: Vec<(String, usize)> = widths.collect::<Result<_>>()?;
        if widths.is_empty() || widths.iter().any(|(_, width)| *width > MAX_WIDTH) {
            return Err(Error::fatal(format_args!(
                "`widths` needs at least one field, and none wider than {MAX_WIDTH}"
            )));
        }
        let units = Templated::optional(&self.units, scope)?.unwrap_or_default();
        let style = TextStyle::new(&self.encoding, &self.line_ending, &self.footer, scope)?;
        if units == Units::Bytes {
            check_byte_widths(&widths, style.encoding())?;
        }
        let Self { decimal, thousands, formats, timezone, .. } = self;
        let formatting = FormattingOptions { decimal, thousands, formats, timezone }.build(scope)?;
        Ok(FixedWidth { widths, units, slots: Vec::new(), style, formatting })
    }
}

fn check_byte_widths(widths: &[(String, usize)], encoding: OutputEncoding) -> Result<()> {
    if encoding.has_shifts() {
        return Err(Error::fatal("in ISO-2022-JP a field's bytes depend on its neighbours")
            .hint("leave out `units`, or choose another `encoding`"));
    }
    match widths.iter().find(|(_, width)| width % encoding.bytes_of_a_space() != 0) {
        Some((name, _)) => Err(Error::fatal(format_args!("in UTF-16, `{name}` needs an even number of bytes"))),
        None => Ok(()),
    }
}

impl FixedWidth {
    /// The spaces that fill a field up. None if the text is too wide for it.
    fn padding(&self, text: &str, width: usize) -> Result<Option<usize>> {
        let encoding = self.style.encoding();
        Ok(match self.units {
            Units::Characters => width.checked_sub(text.chars().count()),
            Units::Bytes => {
                width.checked_sub(encoding.encode(text)?.len()).map(|bytes| bytes / encoding.bytes_of_a_space())
            }
        })
    }
}

impl Encoder for FixedWidth {
    fn encode(&self, item: &Item, out: &mut Vec<u8>) -> Result<()> {
        let start = out.len();
        for ((name, width), slot) in self.widths.iter().zip(&self.slots) {
            let value = item.value(*slot);
            let text = self.formatting.text(*slot, &value)?;
            let refuse = |fault: String| Error::invalid(format_args!("field `{name}`: {} {fault}", value.literal()));
            let unit = if self.units == Units::Bytes { "bytes" } else { "columns" };
            let padding = self.padding(&text, *width).map_err(|error| self.style.blame(error, item, &self.slots))?;
            let padding = padding.ok_or_else(|| refuse(format!("is too wide for its {width} {unit}")))?;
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
}

impl FileFormat for FixedWidth {
    fn begin(&mut self, fields: &Fields, out: &mut Vec<u8>) -> Result<Vec<String>> {
        self.slots =
            self.widths.iter().map(|(name, _)| Ok(fields.get(name)?.slot)).collect::<Result<_>>().at("`widths`")?;
        self.formatting.begin(fields)?;
        self.style.begin(out);
        Ok(self.widths.iter().map(|(name, _)| name.clone()).collect())
    }

    fn header_without_fields(&self) -> Vec<u8> {
        self.style.encoding().byte_order_mark().into()
    }

    fn footer(&self, scope: &dyn Scope) -> Result<Vec<u8>> {
        self.style.footer(scope)
    }
}
