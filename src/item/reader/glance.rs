//! A first look at a file whose layout nobody has described yet.

use indexmap::IndexMap;

/// How many rows a glance takes in.
pub(super) const GLANCED_ROWS: usize = 200;

#[derive(Default)]
pub(crate) struct Glance {
    /// The first rows that aren't empty, for each way in which the file can be split into cells.
    pub grids: Vec<Grid>,
    /// By their paths from the root, in the order in which they first occur. An attribute's ends in `@NAME`.
    pub elements: IndexMap<Vec<String>, ElementUse>,
}

pub(crate) struct Grid {
    /// None for a sheet.
    pub delimiter: Option<char>,
    pub rows: Vec<GridRow>,
}

pub(crate) struct GridRow {
    /// The one on which it starts.
    pub line: u64,
    pub cells: Vec<String>,
}

/// How the elements or attributes of one path occur in a document.
#[derive(Default)]
pub(crate) struct ElementUse {
    pub count: u64,
    /// Whether one parent holds several.
    pub repeats: bool,
    pub has_text: bool,
}
