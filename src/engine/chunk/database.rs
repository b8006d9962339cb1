//! The one database that a step writes to, whose checkpoint row decides what has been committed.

use super::commit::{Commit, StepCheckpoint};
use crate::{
    db::{
        Address, Connection,
        checkpoint::{self, Owner, Stored},
    },
    domain::{At, Error, Result, Secrets, StepExecution, Stop, Zone, crash_point},
    engine::{attempt::Attempt, journal::Request},
    item::{StepContext, writer::TableWriter},
};

pub(super) struct TargetDatabase {
    pub address: Address,
    pub keeps_checkpoint: bool,
    creates: bool,
    token: String,
    attempt: i64,
    stop: Stop,
    zone: Zone,
    secrets: Secrets,
    connection: Option<Box<dyn Connection>>,
}

impl TargetDatabase {
    /// None without tables. It doesn't connect yet.
    pub fn of(
        tables: &[(usize, TableWriter)],
        token: &str,
        attempt: &Attempt,
        context: &StepContext,
    ) -> Result<Option<Self>> {
        let tables = || tables.iter().map(|(_, table)| table);
        let Some(address) = tables().next().map(|table| table.address.clone()) else { return Ok(None) };
        if let Some(other) = tables().find(|table| table.address != address).map(|table| &table.address) {
            return Err(Error::fatal(format_args!(
                "a step can write to only one database, not to both {address} and {other}"
            )));
        }
        let (run, keeps_checkpoint) = (&attempt.place.run, tables().any(|table| table.keeps_checkpoint));
        if keeps_checkpoint {
            attempt.forget_on_completion(&address, token);
        }
        Ok(Some(Self {
            address,
            keeps_checkpoint,
            creates: tables().any(|table| table.creates),
            token: token.into(),
            attempt: run.attempt,
            stop: context.stop.patient(),
            zone: context.scope().zone(),
            secrets: run.facts.secrets.clone(),
            connection: None,
        }))
    }

    /// Connects, fences every earlier attempt and connection, and reads the last commit.
    fn connect(&mut self) -> Result<Stored> {
        let mut connection = self.address.connect(self.creates, &self.stop, self.zone)?;
        let owner = Owner { token: &self.token, attempt: self.attempt };
        let stored =
            self.keeps_checkpoint.then(|| checkpoint::claim(&mut *connection, owner)).transpose().at(&self.address)?;
        self.connection = Some(connection);
        Ok(stored.flatten())
    }

    /// Puts the database's copy of the last commit in place of the repository's, which a kill may have left behind.
    pub fn take_over(&mut self, stored: &mut StepCheckpoint, attempt: &Attempt) -> Result<()> {
        let mirrored = stored.commit.as_ref().map_or(0, |commit| commit.sequence);
        let Some((_, text)) = self.connect()? else {
            let loss = "the step's row in batch_tui_checkpoint is gone, so nothing tells which rows it holds";
            return match mirrored > 0 && self.keeps_checkpoint {
                true => Err(Error::start_over(format_args!("{} has changed: {loss}", self.address), None)),
                false => Ok(()),
            };
        };
        let json = self.secrets.open(&serde_json::from_str(&text)?)?;
        let commit: Commit = serde_json::from_value(json).at("batch_tui_checkpoint")?;
        if mirrored < commit.sequence {
            credit(attempt, &commit)?;
        } else if mirrored > commit.sequence {
            // The database was restored to an earlier point, and the work since then is done again.
            attempt.update(|record| record.totals = commit.totals);
        }
        stored.commit = Some(commit);
        Ok(())
    }

    pub fn disconnect(&mut self) {
        self.connection = None;
    }

    /// Connects again if need be. Tells whether the commit after `sequence`, whose outcome was lost, took place.
    pub fn reconnect(&mut self, sequence: i64) -> Result<bool> {
        Ok(self.connection.is_none() && self.connect()?.is_some_and(|(stored, _)| stored == sequence + 1))
    }

    pub fn connection(&mut self) -> Result<&mut dyn Connection> {
        Ok(&mut **self.connection.as_mut().ok_or_else(|| Error::transient("the connection was lost"))?)
    }

    /// Commits the open transaction, with the checkpoint in it.
    pub fn commit(&mut self, commit: &Commit) -> Result<()> {
        if self.keeps_checkpoint {
            let (mut json, token) = (serde_json::to_value(commit)?, self.token.clone());
            self.secrets.seal(&mut json);
            let owner = Owner { token: &token, attempt: self.attempt };
            checkpoint::advance(self.connection()?, owner, commit.sequence, &json.to_string())?;
        }
        crash_point("rows-uncommitted");
        self.connection()?.commit()
    }

    pub fn roll_back(&mut self) {
        self.connection.iter_mut().for_each(|connection| connection.rollback());
    }
}

/// Gives commits that the repository missed to the step execution that made them.
fn credit(attempt: &Attempt, commit: &Commit) -> Result<()> {
    let record = attempt.record();
    let missed = commit.totals.since(record.totals);
    let maker = attempt.prior.clone().filter(|_| record.metrics == Default::default());
    if maker.is_some() {
        attempt.update(|record| record.totals += missed);
    }
    let maker = maker.unwrap_or(record);
    let step = StepExecution { metrics: maker.metrics + missed, checkpoint: None, wrote_database: true, ..maker };
    attempt.place.run.record(&Request::Amend { step, skips: commit.skips.clone() }).map(drop)
}
