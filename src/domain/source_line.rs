use std::{fmt, path::PathBuf};

use serde::{Deserialize, Serialize};

/// Where a record starts in its file, or its number in another source. It shows as "orders.csv, line 26".
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct SourceLine {
    /// As the job spells it.
    pub source: String,
    pub line: u64,
    /// The folder of the job that read it, which may be a child job. It is set when the line has failed a step.
    pub folder: Option<PathBuf>,
    pub origin: LineOrigin,
}

/// Where the step got the line from, which decides whether a restart reads it again.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum LineOrigin {
    /// Straight from its reader.
    Input,
    /// A look-up's table, which every execution reads whole.
    LookUp,
    /// What an earlier pass has committed.
    Spilled,
}

impl SourceLine {
    pub fn new(source: &str, line: u64) -> Self {
        Self { source: source.into(), line, folder: None, origin: LineOrigin::Input }
    }
}

impl fmt::Display for SourceLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, line {}", self.source, self.line)
    }
}
