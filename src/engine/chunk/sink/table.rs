//! A step's `sql` writers, which share one transaction with its checkpoint row.

use super::{
    protocol::{Binding, Sink, Staging},
    search::{Search, rolled_back_whole, write_rows},
};
use crate::{
    domain::{Error, ErrorKind, Result},
    engine::chunk::{commit::Commit, database::TargetDatabase, held::Portion},
    item::{Fields, Row, router::Delivery, writer::TableWriter},
};

const SAVEPOINT: &str = "SAVEPOINT batch_tui_portion";

#[derive(Clone, Copy, PartialEq)]
enum Transaction {
    Closed,
    /// It holds only the portion that is being staged.
    First,
    /// It holds portions that were kept.
    Kept,
    /// It also holds the portion that is being staged, after a savepoint.
    Further,
    /// It has ended without a commit, and kept portions with it.
    Lost,
}

pub(in crate::engine::chunk) struct TableSink {
    database: TargetDatabase,
    /// Each with its place in the step's list.
    tables: Vec<(usize, TableWriter)>,
    is_bound: bool,
    transaction: Transaction,
    has_savepoint: bool,
}

impl TableSink {
    pub fn new(database: TargetDatabase, tables: Vec<(usize, TableWriter)>) -> Self {
        Self { database, tables, is_bound: false, transaction: Transaction::Closed, has_savepoint: false }
    }

    /// Looks at the tables, or creates them, when there is something to write or nothing more will come.
    fn prepare(&mut self, portion: &Portion, staging: &Staging) -> Result<()> {
        if !self.is_bound || !self.tables.iter().any(|(_, table)| table.is_unprepared()) {
            return Ok(());
        }
        let kept = portion
            .slices()
            .flat_map(|slice| slice.rows.filter(|row| slice.batch.is_kept(*row)).map(|row| slice.batch.row(row)));
        let (sample, connection): (Vec<Row>, _) = (kept.collect(), self.database.connection()?);
        let unprepared = self.tables.iter_mut().filter(|(_, table)| table.is_unprepared());
        let mut due = unprepared.filter(|_| staging.is_last || !sample.is_empty());
        due.try_for_each(|(_, table)| table.prepare(connection, &sample, staging.next.wrote_database))
    }

    /// Refuses the items that the database would change without a word.
    fn check(&self, portion: &mut Portion) -> Result<()> {
        for (writer, table) in &self.tables {
            let mut refused = Vec::new();
            portion.taken_by(*writer, portion.rows.clone()).try_for_each(|(batch, row, number)| {
                match table.check(&batch.row(row)) {
                    Err(error) if error.is_skippable() => refused.push((number, error)),
                    checked => checked.map_err(|error| error.at_line(batch.place(row)))?,
                }
                Result::<()>::Ok(())
            })?;
            refused.into_iter().for_each(|(row, error)| portion.refuse(row, error));
        }
        Ok(())
    }

    fn has_rows(&self, portion: &Portion) -> bool {
        self.tables.iter().any(|(writer, _)| portion.taken_by(*writer, portion.rows.clone()).next().is_some())
    }

    fn begin(&mut self) -> Result<()> {
        match self.transaction {
            Transaction::Closed => {
                (self.transaction, self.has_savepoint) = (Transaction::First, false);
                self.database.connection()?.begin(true)
            }
            Transaction::Kept => {
                self.transaction = Transaction::Further;
                let release = if std::mem::replace(&mut self.has_savepoint, true) {
                    format!("RELEASE {SAVEPOINT}; ")
                } else {
                    String::new()
                };
                self.database.connection()?.run(&(release + SAVEPOINT))
            }
            Transaction::First | Transaction::Further => Ok(()),
            Transaction::Lost => Err(Error::fatal("the transaction has been rolled back")),
        }
    }

    fn search(&mut self, portion: &mut Portion, staging: &mut Staging, cause: Error) -> Result<()> {
        if !self.roll_back(None) {
            return Err(rolled_back_whole(cause));
        }
        self.begin()?;
        staging.was_searched = true;
        let (rows, skips_left) =
            (portion.rows.clone(), staging.skips_left.saturating_sub(portion.refusals().count() as u64));
        let (holds_earlier_rows, connection) = (self.transaction == Transaction::Further, self.database.connection()?);
        // A search that stops short has refused more rows than may be skipped, which fails the step.
        Search { tables: &self.tables, connection, portion, skips_left, holds_earlier_rows }.narrow(rows).map(drop)
    }
}

impl Sink for TableSink {
    fn bind(&mut self, fields: &Fields, _: &Commit) -> Result<Vec<Binding>> {
        let bind = |(writer, table): &mut (usize, TableWriter)| {
            Ok(Binding { writer: *writer, names: table.begin(fields)?, delivery: Delivery::Cells })
        };
        self.tables.iter_mut().map(bind).collect()
    }

    fn open(&mut self, _: &Fields, _: &Commit) -> Result<()> {
        self.is_bound = true;
        Ok(())
    }

    fn recover(&mut self, last: &Commit) -> Result<bool> {
        self.database.reconnect(last.sequence)
    }

    fn stage(&mut self, portion: &mut Portion, staging: &mut Staging) -> Result<()> {
        self.prepare(portion, staging)?;
        self.check(portion)?;
        if !self.has_rows(portion) {
            return Ok(());
        }
        self.begin()?;
        match write_rows(&self.tables, self.database.connection()?, portion, portion.rows.clone()) {
            Err(error) if error.is_skippable() && staging.is_single_chunk => self.search(portion, staging, error)?,
            written => written?,
        }
        staging.next.wrote_database |= self.has_rows(portion);
        Ok(())
    }

    fn keep(&mut self) {
        if matches!(self.transaction, Transaction::First | Transaction::Further) {
            self.transaction = Transaction::Kept;
        }
    }

    fn roll_back(&mut self, cause: Option<&Error>) -> bool {
        let is_transient = cause.is_some_and(|error| error.kind() == ErrorKind::Transient);
        let mut undo =
            || self.database.connection().and_then(|connection| connection.run(&format!("ROLLBACK TO {SAVEPOINT}")));
        self.transaction = match self.transaction {
            Transaction::Closed | Transaction::First => Transaction::Closed,
            Transaction::Kept if !is_transient => Transaction::Kept,
            Transaction::Further if !is_transient && undo().is_ok() => Transaction::Kept,
            Transaction::Kept | Transaction::Further | Transaction::Lost => Transaction::Lost,
        };
        if self.transaction != Transaction::Kept {
            self.database.roll_back();
        }
        if is_transient {
            self.database.disconnect();
        }
        self.transaction != Transaction::Lost
    }

    fn stores_checkpoint(&self) -> bool {
        self.database.keeps_checkpoint
    }

    fn commit(&mut self, commit: &Commit) -> Result<()> {
        if matches!(self.transaction, Transaction::Closed | Transaction::Lost) {
            self.begin()?;
        }
        let committed = self.database.commit(commit);
        self.transaction = match self.transaction {
            _ if committed.is_ok() => Transaction::Closed,
            Transaction::First => Transaction::First,
            _ => Transaction::Lost,
        };
        committed
    }
}
