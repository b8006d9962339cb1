use std::num::NonZeroUsize;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    destination::{Destination, WriterOptions, file_options},
    layout::{Block, Group, Layout, Pattern, Plan, Style, Values},
    split::Split,
    text_style::{LineEnding, OutputEncoding, TextStyle},
};
use crate::{
    domain::{Error, Result},
    expr::{ItemTemplate, LayoutTemplate, Scope, Templated},
    item::StepContext,
};

const MAX_LINE_LENGTH: usize = 1 << 20;
const MAX_BLOCK_LINES: usize = 10_000;

/// Text laid out by templates, which see the item's fields: payment files, statements and letters.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "TextWriter")]
pub(crate) struct Options {
    path: Templated<String>,
    /// What begins the file. It may use aggregates over all its items.
    header: Option<LayoutTemplate>,
    /// Runs of items with headers and footers of their own, the outermost first.
    #[serde(default)]
    groups: Vec<Group>,
    /// What is written for each item.
    item: ItemTemplate,
    /// What ends the file. It may use aggregates over all its items.
    footer: Option<LayoutTemplate>,
    /// The characters that every line must have.
    line_length: Option<Templated<NonZeroUsize>>,
    block: Option<BlockOptions>,
    /// Default: UTF-8.
    encoding: Option<Templated<OutputEncoding>>,
    /// lf (default) or crlf.
    line_ending: Option<Templated<LineEnding>>,
    split: Option<Split>,
}

/// Adds lines at the end, until their number is a multiple of `lines`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Block")]
struct BlockOptions {
    lines: Templated<NonZeroUsize>,
    /// What such a line holds, repeated to `line_length`.
    fill: Templated<String>,
}

impl WriterOptions for Options {
    file_options!();

    fn destination(&self, step: &StepContext) -> Result<Destination> {
        let scope = step.scope();
        let line_length = Templated::optional(&self.line_length, scope)?.map(NonZeroUsize::get);
        if line_length.is_some_and(|length| length > MAX_LINE_LENGTH) {
            return Err(Error::fatal(format_args!("`line_length` can be at most {MAX_LINE_LENGTH}")));
        }
        let style = Style {
            values: Values::OnOneLine,
            text: TextStyle::new(&self.encoding, &self.line_ending, &None, scope)?,
            line_length,
            block: self.block.as_ref().map(|block| block.build(line_length, scope)).transpose()?,
        };
        Destination::file(&self.path, Layout::new(self.plan(), style, scope)?, step)
    }

    fn check(&self) -> Result<(), &'static str> {
        self.plan().check()
    }
}

impl Options {
    fn plan(&self) -> Plan {
        Plan::new(&self.header, &self.groups, &self.item, &self.footer).map(Pattern::of_text)
    }
}

impl BlockOptions {
    fn build(&self, line_length: Option<usize>, scope: &dyn Scope) -> Result<Block> {
        let (lines, fill) = (self.lines.get(scope)?.get(), self.fill.get(scope)?);
        if lines > MAX_BLOCK_LINES {
            return Err(Error::fatal(format_args!("a `block` can have at most {MAX_BLOCK_LINES} lines")));
        }
        if fill.contains(['\n', '\r']) || (fill.is_empty() && line_length.is_some()) {
            return Err(Error::fatal("`block.fill` can't fill a line").hint("give a character, such as \"9\" or \" \""));
        }
        let fill = line_length.map_or_else(|| fill.clone(), |length| fill.chars().cycle().take(length).collect());
        Ok(Block { lines: lines as u64, fill })
    }
}
