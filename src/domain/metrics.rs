use std::ops::{Add, AddAssign};

use serde::{Deserialize, Serialize, ser::SerializeMap};

/// Counts of committed work. In a completed step, read + add = write + filter + merge + process skips + write skips.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[non_exhaustive]
pub struct Metrics {
    /// Items read. A skipped read is not one.
    pub read_count: u64,
    /// Items written, however many writers took each.
    pub write_count: u64,
    /// Items that a processor left out on purpose.
    pub filter_count: u64,
    /// Records that could not be read.
    pub read_skip_count: u64,
    /// Items that a processor refused.
    pub process_skip_count: u64,
    /// Items that a writer refused.
    pub write_skip_count: u64,
    /// Chunks committed, or calls of a repeated step.
    pub commit_count: u64,
    /// Chunks that failed, were retried, or were searched for a bad write.
    pub rollback_count: u64,
    /// Tries after a transient error.
    pub retry_count: u64,
    /// Items beyond those read, such as the further elements of an `explode` or matches of a `join`.
    #[serde(default)]
    pub add_count: u64,
    /// Items folded into another: a group of five adds four.
    #[serde(default)]
    pub merge_count: u64,
}

impl Metrics {
    /// All but `skip_count`, which is a sum.
    pub(crate) const STORED: usize = 11;

    pub(crate) const NAMES: [&'static str; Self::STORED + 1] = [
        "read_count",
        "write_count",
        "filter_count",
        "read_skip_count",
        "process_skip_count",
        "write_skip_count",
        "commit_count",
        "rollback_count",
        "retry_count",
        "add_count",
        "merge_count",
        "skip_count",
    ];

    /// The three kinds of skip, added.
    pub fn skip_count(&self) -> u64 {
        self.read_skip_count + self.process_skip_count + self.write_skip_count
    }

    /// The stored counts, in the order of `NAMES`.
    pub(crate) fn counts(&self) -> [u64; Self::STORED] {
        [
            self.read_count,
            self.write_count,
            self.filter_count,
            self.read_skip_count,
            self.process_skip_count,
            self.write_skip_count,
            self.commit_count,
            self.rollback_count,
            self.retry_count,
            self.add_count,
            self.merge_count,
        ]
    }

    pub(crate) fn from_counts(counts: [u64; Self::STORED]) -> Self {
        Self {
            read_count: counts[0],
            write_count: counts[1],
            filter_count: counts[2],
            read_skip_count: counts[3],
            process_skip_count: counts[4],
            write_skip_count: counts[5],
            commit_count: counts[6],
            rollback_count: counts[7],
            retry_count: counts[8],
            add_count: counts[9],
            merge_count: counts[10],
        }
    }

    pub(crate) fn named(&self) -> impl Iterator<Item = (&'static str, u64)> + use<> {
        Self::NAMES.into_iter().zip(self.counts().into_iter().chain([self.skip_count()]))
    }

    pub(crate) fn get(&self, name: &str) -> Option<u64> {
        self.named().find(|(known, _)| *known == name).map(|(_, count)| count)
    }

    /// What was added after `earlier`.
    pub(crate) fn since(self, earlier: Self) -> Self {
        self.combine(earlier, u64::saturating_sub)
    }

    fn combine(self, other: Self, operation: fn(u64, u64) -> u64) -> Self {
        let (ours, theirs) = (self.counts(), other.counts());
        Self::from_counts(std::array::from_fn(|at| operation(ours[at], theirs[at])))
    }
}

impl Add for Metrics {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.combine(other, u64::saturating_add)
    }
}

impl AddAssign for Metrics {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Serialize for Metrics {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(Some(Self::NAMES.len()))?;
        self.named().try_for_each(|(name, count)| map.serialize_entry(name, &count))?;
        map.end()
    }
}
