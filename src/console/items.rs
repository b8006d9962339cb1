//! A chunk step's first items, as `p` shows them.

use unicode_width::UnicodeWidthStr;

use crate::{
    domain::{
        Context, SourceLine, Stop, Type,
        text::{printable, shorten},
    },
    engine::Preview,
};

const LONGEST_VALUE: usize = 60;

/// A preview that is on the screen. Closing it ends its work.
pub(super) struct OpenPreview {
    /// Tells its table from that of an earlier one.
    pub number: usize,
    pub step: String,
    pub stop: Stop,
    /// None while it is being read.
    pub table: Option<ItemTable>,
}

impl Drop for OpenPreview {
    fn drop(&mut self) {
        self.stop.request_at_once();
    }
}

#[derive(Default)]
pub(super) struct ItemTable {
    pub columns: Vec<Column>,
    /// None is a null.
    pub rows: Vec<Vec<Option<String>>>,
    pub notes: Vec<String>,
    /// What came after the last row.
    pub error: Option<String>,
    pub bad_line: Option<SourceLine>,
}

pub(super) struct Column {
    pub name: String,
    /// "int", or "int, text" if its values differ in type.
    pub types: String,
    pub holds_numbers: bool,
    pub width: usize,
}

impl ItemTable {
    /// How many items are read.
    pub const MOST_ROWS: usize = 1000;

    pub fn of(preview: Preview) -> Self {
        let Preview { items, notes, error } = preview;
        let names: indexmap::IndexSet<&str> = items.iter().flat_map(Context::iter).map(|(name, _)| name).collect();
        let shown = |item: &Context, name: &str| {
            let value = item.get(name).filter(|value| !value.is_null())?;
            Some(printable(&shorten(&value.to_string(), LONGEST_VALUE)).into_owned())
        };
        let rows: Vec<Vec<_>> = items.iter().map(|item| names.iter().map(|name| shown(item, name)).collect()).collect();
        let column = |(at, name): (usize, &&str)| {
            let kinds = || items.iter().filter_map(|item| item.get(name)?.kind());
            let types = Vec::from_iter(kinds().map(Type::name).collect::<indexmap::IndexSet<_>>()).join(", ");
            let name = printable(&shorten(name, LONGEST_VALUE)).into_owned();
            let texts = rows.iter().map(|row| row[at].as_deref().unwrap_or("null")).chain([&*name, &*types]);
            let width = texts.map(UnicodeWidthStr::width).max().unwrap_or(0);
            Column { name, types, holds_numbers: kinds().all(Type::is_number), width }
        };
        let columns = names.iter().enumerate().map(column).collect();
        let bad_line = error.as_ref().and_then(|error| error.line().cloned());
        Self { columns, rows, notes, error: error.map(|error| error.to_string()), bad_line }
    }
}
