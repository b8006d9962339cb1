//! Finds the rows that a database refuses by halving, in order, and leaves the others written.

use std::ops::Range;

use super::outputs::Outputs;
use crate::{
    db::Connection,
    domain::{ErrorKind, Phase, Result},
    item::{Batch, Fate},
};

pub(super) struct Search<'s> {
    pub outputs: &'s Outputs,
    pub connection: &'s mut dyn Connection,
    pub batch: &'s mut Batch,
    /// How many more may be skipped.
    pub left: u64,
}

impl Search<'_> {
    /// False when it stops at a row that can't be skipped.
    pub fn narrow(&mut self, records: Range<usize>) -> Result<bool> {
        self.connection.run("SAVEPOINT batch_tui_search")?;
        let error = match self.outputs.write_rows(self.connection, self.batch, records.clone()) {
            Ok(()) => return self.connection.run("RELEASE SAVEPOINT batch_tui_search").map(|()| true),
            Err(error) if error.is_skippable() => error,
            Err(error) => return Err(error),
        };
        let undone = self.connection.run("ROLLBACK TO SAVEPOINT batch_tui_search; RELEASE SAVEPOINT batch_tui_search");
        match undone {
            // A conflict clause or a trigger can make SQLite roll the whole transaction back.
            Err(lost) if lost.kind() == ErrorKind::Fatal => {
                self.connection.rollback();
                self.connection.begin(true)?;
                self.outputs.write_rows(self.connection, self.batch, 0..records.start)?;
            }
            undone => undone?,
        }
        if records.len() > 1 {
            let middle = records.start + records.len() / 2;
            return Ok(self.narrow(records.start..middle)? && self.narrow(middle..records.end)?);
        }
        self.batch.records[records.start].fate = Fate::Refused(Phase::Write, error);
        let may_skip = self.left > 0;
        self.left = self.left.saturating_sub(1);
        Ok(may_skip)
    }
}
