//! What the committer asks of every sink.

use crate::{
    domain::{Error, Result},
    engine::{
        chunk::{commit::Commit, held::Portion},
        publication::Publication,
        retry::Tries,
    },
    item::{Fields, router::Delivery},
};

/// What one writer will write, and in which form it wants the items.
pub(in crate::engine::chunk) struct Binding {
    /// Its place in the step's list.
    pub writer: usize,
    pub names: Vec<String>,
    pub delivery: Delivery,
}

/// One try at handing a portion to the sinks.
pub(in crate::engine::chunk) struct Staging<'s> {
    /// The commit that it leads to. Each sink keeps its own part of it up to date.
    pub next: Commit,
    /// Of the records as they were read.
    pub read_fields: &'s Fields,
    /// Whether it holds no more than one chunk, which may then be searched for the rows that are refused.
    pub is_single_chunk: bool,
    pub is_last: bool,
    /// Whether it is the first since the fields have been known.
    pub needs_headers: bool,
    /// How many skips are left, before any of the portion's.
    pub skips_left: u64,
    /// For a sink that tries a single item again.
    pub tries: Tries,
    /// Those of a sink that gives each item its own tries.
    pub retries: u64,
    pub was_searched: bool,
}

/// A portion is staged in each sink, and then either kept or rolled back in all. A commit takes all that was kept,
/// and the portion that is being staged.
pub(in crate::engine::chunk) trait Sink {
    /// Learns the items' fields. A misspelt one fails here, before anything is written.
    fn bind(&mut self, _fields: &Fields, _from: &Commit) -> Result<Vec<Binding>> {
        Ok(Vec::new())
    }

    /// Called when all sinks are bound.
    fn open(&mut self, _fields: &Fields, _from: &Commit) -> Result<()> {
        Ok(())
    }

    /// Gets ready for a try. Tells whether the commit after this one, whose outcome was lost, took place.
    fn recover(&mut self, _last: &Commit) -> Result<bool> {
        Ok(false)
    }

    /// Takes its rows, and marks those that it refuses.
    fn stage(&mut self, portion: &mut Portion, staging: &mut Staging) -> Result<()>;

    fn keep(&mut self) {}

    /// Takes back the portion, after this error if there was one. False if what was kept is lost with it.
    fn roll_back(&mut self, _cause: Option<&Error>) -> bool {
        true
    }

    /// False while a commit would cost it more than it is worth.
    fn wants_commit(&self) -> bool {
        true
    }

    /// Writes out what it holds, and counts it in the commit that is about to be made.
    fn flush(&mut self, _staging: &mut Staging) -> Result<()> {
        Ok(())
    }

    /// Whether its commit stores the checkpoint, so that the files which that counts must be synced first.
    fn stores_checkpoint(&self) -> bool {
        false
    }

    /// At most one sink of a step does anything here, so that the commit as a whole happens or doesn't.
    fn commit(&mut self, _commit: &Commit) -> Result<()> {
        Ok(())
    }

    /// Called however the passes end.
    fn close(&mut self) -> Result<()> {
        Ok(())
    }

    /// How many files it will publish, if its writer has `split`.
    fn split_files(&mut self, _last: &Commit) -> Option<u64> {
        None
    }

    /// Builds the file that is to be published. It can be done again, since the committed bytes stay as they are.
    fn finish(&mut self, _last: &Commit) -> Result<Option<Publication>> {
        Ok(None)
    }
}
