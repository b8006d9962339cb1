//! One file's way through its partition.

use super::held::{Inbox, InboxFile};
use crate::{
    domain::{At, Context, Error, Failure, Result, Status, crash_point, guard},
    engine::{
        attempt::{Attempt, discard_staged},
        finish::Finish,
        place::Place,
    },
    repository::{Durability, Fate, HeldFile, Sighting},
    store,
};

pub(in crate::engine) const REJECTED: &str = "REJECTED";
const DUPLICATE: &str = "DUPLICATE";
const LEFT: &str = "LEFT";

/// How often a file may change under the look at it, before it is given up.
const LOOKS: usize = 3;

fn completed(exit_status: &str, message: Option<String>) -> Finish {
    Finish { message, ..Finish::completed(Some(exit_status.into())) }
}

impl Inbox<'_> {
    /// `begin` begins the partition's record, and `work` does the step's work and ends it.
    pub fn take(&self, place: &Place, begin: &dyn Fn() -> Result<Attempt>, work: &dyn Fn(&Attempt)) -> Result<()> {
        let (file, had_committed) = (self.file_of(place)?, self.has_committed(place)?);
        let attempt = begin()?;
        match guard(|| self.admit(&file, attempt.prior.is_some(), had_committed)) {
            Ok(None) => {
                work(&attempt);
                self.reject_if_at_fault(&file, &attempt)?;
            }
            Ok(Some(passed_over)) => self.end_unloaded(&attempt, &passed_over),
            Err(error) => {
                // The record that this one replaces may be all that tells of committed rows.
                attempt.update(|record| record.wrote_database = had_committed);
                attempt.end(&Finish::after_error(&error, &self.context.stop), Context::default());
            }
        }
        self.put_away(place)
    }

    /// Notes what the file holds now. Gives the partition's end, if the step is not to read it.
    fn admit(&self, file: &InboxFile, has_begun: bool, has_committed: bool) -> Result<Option<Finish>> {
        let mut held = HeldFile { fate: Fate::Done, number: None, ..self.held(file)?.unwrap_or_default() };
        let sighting = match self.look(file, has_begun).at(self.stores.shown(&file.path))? {
            Look::Seen(sighting) => sighting,
            Look::Gone if self.name_matches_others(file) => {
                return Err(Error::fatal(format_args!("{} is gone", self.stores.shown(&file.path))).hint("put it back"));
            }
            // The step says so itself, unless it has read all that it needs.
            Look::Gone => return self.save(file, &held, Durability::Buffered).map(|()| None),
            Look::Arriving => {
                self.save(file, &HeldFile { fate: Fate::Left, ..held }, Durability::Buffered)?;
                return Ok(Some(self.leave(file, "it has been written to since the run began")));
            }
        };
        let digest = sighting.digest.clone();
        if held.sightings.last().is_none_or(|last| last.digest != digest) {
            held.sightings.push(sighting);
        }
        // One transaction, so that of two runs that meet twins at the same time only one goes ahead.
        let (taken_as, twin) = self.repository.write(Durability::Buffered, |tables| {
            let (taken_as, twin) = match self.folders.duplicate.is_some() && !has_committed {
                true => (tables.taken_as(&self.key, &digest)?, tables.unfinished_twin(&self.key, &file.hash, &digest)?),
                false => (None, None),
            };
            held.fate = match (&taken_as, &twin) {
                (Some(_), _) => Fate::Duplicate,
                (None, Some(_)) => Fate::Left,
                (None, None) => Fate::Done,
            };
            tables.save_held_file(&self.key, &file.hash, &held).map(|()| (taken_as, twin))
        })?;
        match (taken_as, twin) {
            (Some(name), _) => Ok(Some(completed(DUPLICATE, Some(format!("its content was taken as {name}"))))),
            (None, Some(twin)) if twin.instance_id == self.key.instance_id => Err(Error::fatal(format_args!(
                "it has the content of {}, and waits until that has gone through",
                twin.file_name
            ))),
            (None, Some(twin)) => {
                let reason =
                    format!("it has the content of {}, which #{} has yet to finish", twin.file_name, twin.execution_id);
                Ok(Some(self.leave(file, &reason)))
            }
            (None, None) => Ok(None),
        }
    }

    /// Once `a[1].csv` is gone, a reader takes its name for a glob, and would load `a1.csv` in its place.
    fn name_matches_others(&self, file: &InboxFile) -> bool {
        let path = self.stores.spelt(&file.path);
        store::is_glob(&path) && self.stores.matching(&path).is_ok_and(|others| !others.is_empty())
    }

    fn leave(&self, file: &InboxFile, reason: &str) -> Finish {
        self.context.warn(format_args!("{} is left for another run: {reason}", self.stores.shown(&file.path)));
        completed(LEFT, Some(reason.into()))
    }

    /// A file that an earlier execution has begun can't be left to another run, so it is given time to settle.
    fn look(&self, file: &InboxFile, has_begun: bool) -> Result<Look> {
        let version = || self.stores.stat(&file.path).map(|stat| stat.map(|stat| stat.version));
        for _ in 0..LOOKS {
            let Some(stat) = self.stores.stat(&file.path)? else { return Ok(Look::Gone) };
            match stat.time_to_settle(self.folders.settle) {
                None => {}
                Some(_) if !has_begun => return Ok(Look::Arriving),
                Some(time) => self.context.stop.sleep_for(&format!("the file {} to settle", file.name), time)?,
            }
            let digest = self.stores.digest(&file.path)?;
            if version()? == Some(stat.version) {
                let execution_id = self.whole.place.run.facts.execution_id;
                return Ok(Look::Seen(Sighting { execution_id, digest, proof: stat.proof() }));
            }
        }
        Err(Error::fatal("it keeps changing").hint("restart once it is complete"))
    }

    /// Turns a failure into a rejection, if it is the file's fault and has left no rows.
    fn reject_if_at_fault(&self, file: &InboxFile, attempt: &Attempt) -> Result<()> {
        let Some(record) = attempt.place.run.latest(&attempt.name) else { return Ok(()) };
        let is_at_fault =
            record.status == Status::Failed && record.failure.as_ref().is_some_and(Failure::is_fault_of_input);
        if self.folders.bad.is_none() || !is_at_fault || self.has_committed(&attempt.place)? {
            return Ok(());
        }
        // A file that can't be read now, or has changed, may have failed for that reason.
        let held = self.held(file)?.unwrap_or_default();
        if !held.sightings.last().is_some_and(|seen| matches!(self.version_if_still(file, seen), Ok(Some(_)))) {
            return Ok(());
        }
        crash_point("inbox-rejecting");
        self.save(file, &HeldFile { fate: Fate::Rejected, ..held }, Durability::Buffered)?;
        self.repository.write(Durability::Buffered, |tables| tables.reopen_step(record.id))?;
        let cause = record.exit_message.as_deref().unwrap_or_default();
        self.context.warn(format_args!("{} is rejected: {cause}", file.name));
        let rejected = completed(REJECTED, record.exit_message.clone());
        attempt.update(|own| *own = record);
        self.end_unloaded(attempt, &rejected);
        Ok(())
    }

    /// Nothing will resume what the partition's steps have left half done.
    fn end_unloaded(&self, attempt: &Attempt, finish: &Finish) {
        let secrets = &attempt.place.run.facts.secrets;
        self.steps_of(&attempt.place).iter().for_each(|(_, record)| discard_staged(record, secrets));
        attempt.end(finish, Context::default());
    }
}

enum Look {
    Seen(Sighting),
    Arriving,
    Gone,
}
