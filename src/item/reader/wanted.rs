//! The records that `skip.resubmit` asks a reader to copy.

use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::lines::count_line_breaks;

/// What it takes to find a record again from its first line, and to know that it is the same.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct RecordMark {
    pub(super) lines: u64,
    hash: u64,
}

impl RecordMark {
    pub fn of(record: &str) -> Self {
        Self { lines: count_line_breaks(record.as_bytes()) + 1, hash: hash_of(record) }
    }

    pub(super) fn fits(self, record: &str) -> bool {
        self.hash == hash_of(record)
    }
}

fn hash_of(record: &str) -> u64 {
    xxh3_64(record.trim_end_matches(['\n', '\r']).as_bytes())
}

/// Records by their file's name and their first line.
pub(crate) type Wanted = HashMap<String, BTreeMap<u64, RecordMark>>;
