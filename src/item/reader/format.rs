//! What a text format tells the reader that goes through its files.

use std::{ops::Range, sync::Arc};

use super::{
    csv_order::RowOrder,
    files::Files,
    text_file::{Cutting, TextFile},
};
use crate::{
    domain::{Context, Result},
    item::{Fields, records::Records},
};

/// The part of a format that goes through each file in order.
pub(super) trait Format: Send {
    /// Whether a record's meaning depends on those before it, so that a restart must go through them again.
    /// One that learns them in [`Self::whole_records`] must not go past `wanted` where a record ends just there.
    const HAS_MEMORY: bool = false;

    /// Looks at the start of the input, where the first file's header doesn't tell the fields.
    fn survey(&mut self, _: &Files) -> Result<()> {
        Ok(())
    }

    /// Consumes what stands before a file's first record, and gives the text above its header.
    fn begin(&mut self, file: &mut TextFile) -> Result<String>;

    fn fields(&self) -> Result<Fields>;

    /// The length of the whole records that start the window, about `wanted` bytes of them; None after the last.
    fn whole_records(&mut self, file: &mut TextFile, wanted: usize) -> Result<Option<usize>>;

    /// For the file that was last begun.
    fn parser(&self) -> Arc<dyn Parser>;

    /// Sees each block, after its parser has been taken.
    fn remember(&mut self, _block: &str, _: &Cutting) {}

    /// Adds the lines of the block's records that aren't items.
    fn find_other_kinds(&self, _block: &str, _: &Cutting, _lines: &mut Vec<Range<u64>>) -> Result<()> {
        Ok(())
    }

    /// Of the file that was last begun, where the files of a glob may differ in it.
    fn row_order(&self) -> Option<RowOrder> {
        None
    }

    /// What it adds to the step context at the end of the input.
    fn context(&self) -> Context {
        Context::default()
    }

    /// Called at the end of the input.
    fn warnings(&self) -> Vec<String> {
        Vec::new()
    }
}

/// The part of a format that any thread may run on any block.
pub(super) trait Parser: Send + Sync {
    fn parse(&self, text: &str, cutting: &Cutting, records: &mut Records) -> Result<()>;

    /// Whether every record ends with a line break.
    fn is_line_based(&self) -> bool {
        true
    }

    /// The fields that were asked for and that no record has had so far.
    fn absent_fields(&self) -> Vec<String> {
        Vec::new()
    }

    /// Takes up what [`Self::absent_fields`] said in an earlier execution.
    fn recall_absent(&self, _: &[String]) {}
}

pub(super) fn absence_warning(name: &str) -> String {
    format!("no record has the key `{name}` that `columns` lists, so it is null throughout")
}
