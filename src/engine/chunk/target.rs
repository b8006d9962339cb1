//! The one database that a step writes to, whose checkpoint row decides what has been committed.

use super::state::{Saved, State};
use crate::{
    db::{
        Address, Connection,
        checkpoint::{self, Owner, Stored},
    },
    domain::{At, Error, Result, Secrets, StepExecution, Stop, Zone},
    engine::{attempt::Attempt, journal::Request},
    item::StepContext,
};

pub(super) struct Database {
    pub address: Address,
    pub creates: bool,
    pub keeps_checkpoint: bool,
}

pub(super) struct Target {
    database: Database,
    token: String,
    attempt: i64,
    stop: Stop,
    zone: Zone,
    secrets: Secrets,
    connection: Option<Box<dyn Connection>>,
}

impl Target {
    pub fn new(database: Database, token: &str, attempt: &Attempt, context: &StepContext) -> Self {
        if database.keeps_checkpoint {
            attempt.forget_on_completion(&database.address, token);
        }
        let (run, stop, zone) = (&attempt.place.run, context.stop.patient(), context.scope().zone());
        Self {
            database,
            token: token.into(),
            attempt: run.attempt,
            stop,
            zone,
            secrets: run.facts.secrets.clone(),
            connection: None,
        }
    }

    pub fn address(&self) -> &Address {
        &self.database.address
    }

    pub fn keeps_checkpoint(&self) -> bool {
        self.database.keeps_checkpoint
    }

    /// Connects, fences every earlier attempt and connection, and reads the last commit.
    fn connect(&mut self) -> Result<Stored> {
        let mut connection = self.database.address.connect(self.database.creates, &self.stop, self.zone)?;
        let owner = Owner { token: &self.token, attempt: self.attempt };
        let stored = self
            .keeps_checkpoint()
            .then(|| checkpoint::claim(&mut *connection, owner))
            .transpose()
            .at(self.address())?;
        self.connection = Some(connection);
        Ok(stored.flatten())
    }

    /// Puts the target's copy of the state in place of the repository's, which a kill may have left behind.
    pub fn take_over(&mut self, saved: &mut Saved, attempt: &Attempt) -> Result<()> {
        let Some((_, text)) = self.connect()? else {
            return match saved.state.is_some() && self.keeps_checkpoint() {
                true => Err(Error::fatal(format_args!(
                    "{} has changed: the step's row in batch_tui_checkpoint is gone, so nothing tells which rows it holds; \
                     start the step again with --from",
                    self.address()
                ))),
                false => Ok(()),
            };
        };
        let mut json = serde_json::from_str(&text)?;
        self.secrets.unseal(&mut json);
        let state: State = serde_json::from_value(json).at("batch_tui_checkpoint")?;
        if saved.state.as_ref().is_none_or(|mirror| mirror.sequence < state.sequence) {
            credit(attempt, &state)?;
        } else if saved.state.as_ref().is_some_and(|mirror| mirror.sequence > state.sequence) {
            // The database was restored to an earlier point, and the work since then is done again.
            attempt.update(|record| record.totals = state.totals);
        }
        saved.state = Some(state);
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

    /// Commits the open transaction, with the state in it.
    pub fn commit(&mut self, state: &State) -> Result<()> {
        if self.keeps_checkpoint() {
            let (mut json, token) = (serde_json::to_value(state)?, self.token.clone());
            self.secrets.seal(&mut json);
            let owner = Owner { token: &token, attempt: self.attempt };
            checkpoint::advance(self.connection()?, owner, state.sequence, &json.to_string())?;
        }
        crate::domain::crash_point("rows-uncommitted");
        self.connection()?.commit()
    }

    pub fn rollback(&mut self) {
        self.connection.iter_mut().for_each(|connection| connection.rollback());
    }
}

/// Gives commits that the repository missed to the step execution that made them.
fn credit(attempt: &Attempt, state: &State) -> Result<()> {
    let record = attempt.record();
    let missed = state.totals.since(record.totals);
    let maker = attempt.prior.clone().filter(|_| record.metrics == Default::default());
    if maker.is_some() {
        attempt.update(|record| record.totals += missed);
    }
    let maker = maker.unwrap_or(record);
    let step = StepExecution { metrics: maker.metrics + missed, checkpoint: None, wrote_database: true, ..maker };
    attempt.place.run.record(&Request::Amend { step, skips: state.skips.clone() }).map(drop)
}
