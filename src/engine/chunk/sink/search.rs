//! Finds the rows that a database refuses by halving, in order, and leaves the others written.

use std::ops::Range;

use crate::{
    db::Connection,
    domain::{Error, ErrorKind, Result},
    engine::chunk::held::Portion,
    item::{Row, writer::TableWriter},
};

/// Writes to each table those of its rows that lie in the range, and are not refused.
pub(super) fn write_rows(
    tables: &[(usize, TableWriter)],
    connection: &mut dyn Connection,
    portion: &Portion,
    range: Range<usize>,
) -> Result<()> {
    tables.iter().try_for_each(|(writer, table)| {
        let mut rows: Vec<Row> = Vec::with_capacity(range.len());
        portion.taken_by(*writer, range.clone()).for_each(|(batch, row, _)| rows.push(batch.row(row)));
        table.write(connection, &rows)
    })
}

pub(super) struct Search<'s, 'h> {
    pub tables: &'s [(usize, TableWriter)],
    pub connection: &'s mut dyn Connection,
    pub portion: &'s mut Portion<'h>,
    /// How many more may be skipped.
    pub skips_left: u64,
    /// Whether the transaction holds rows that can't be written again.
    pub holds_earlier_rows: bool,
}

/// For a transaction that SQLite has ended by itself, as a conflict clause or a trigger can make it.
pub(super) fn rolled_back_whole(cause: Error) -> Error {
    cause.noting("the database rolled back the whole transaction, so the row can't be skipped")
}

impl Search<'_, '_> {
    /// False when it stops at a row that can't be skipped.
    pub fn narrow(&mut self, rows: Range<usize>) -> Result<bool> {
        self.connection.run("SAVEPOINT batch_tui_search")?;
        let error = match write_rows(self.tables, self.connection, self.portion, rows.clone()) {
            Ok(()) => return self.connection.run("RELEASE SAVEPOINT batch_tui_search").map(|()| true),
            Err(error) if error.is_skippable() => error,
            Err(error) => return Err(error),
        };
        match self.connection.run("ROLLBACK TO SAVEPOINT batch_tui_search; RELEASE SAVEPOINT batch_tui_search") {
            Err(lost) if lost.kind() == ErrorKind::Fatal && self.holds_earlier_rows => {
                return Err(rolled_back_whole(error));
            }
            Err(lost) if lost.kind() == ErrorKind::Fatal => {
                self.connection.rollback();
                self.connection.begin(true)?;
                write_rows(self.tables, self.connection, self.portion, self.portion.rows.start..rows.start)?;
            }
            undone => undone?,
        }
        if rows.len() > 1 {
            let middle = rows.start + rows.len() / 2;
            return Ok(self.narrow(rows.start..middle)? && self.narrow(middle..rows.end)?);
        }
        self.portion.refuse(rows.start, error);
        let may_skip = self.skips_left > 0;
        self.skips_left = self.skips_left.saturating_sub(1);
        Ok(may_skip)
    }
}
