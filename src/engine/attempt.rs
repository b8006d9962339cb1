//! The record of one step execution while it runs.

use std::{path::PathBuf, sync::Arc};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{
    finish::Finish,
    journal::{KeyedSkip, Request, Urgency},
    log::StepLog,
    place::Place,
    publication::Publication,
    scratch::Scratch,
};
use crate::{
    db::{Address, checkpoint},
    definition::{Body, Step},
    domain::{Context, Error, Metrics, Result, Secrets, Status, StepExecution, Stop, Waits, Zone, crash_point, now},
    item::StepContext,
    process::Log,
    store::{self, is_url},
};

/// All that a completed step's checkpoint holds: the token of the row that it had in a target database.
const USED_ROW: &str = "used_row";

pub(super) struct Attempt {
    pub place: Place,
    pub name: String,
    /// The record of the earlier execution that this one continues.
    pub prior: Option<StepExecution>,
    /// The step context as it stands, which may be ahead of the record's.
    pub values: Arc<Mutex<Context>>,
    record: Mutex<StepExecution>,
    log: Arc<StepLog>,
    waits: Waits,
    /// A row in a target's checkpoint table, to delete once COMPLETED is durable.
    checkpoint_row: Mutex<Option<(Address, String)>>,
}

impl Attempt {
    /// `new` has the name, the status and the links of the record.
    pub fn begin(
        place: &Place,
        new: StepExecution,
        prior: Option<StepExecution>,
        superseded: Vec<String>,
    ) -> Result<Self> {
        let kept = prior.clone().unwrap_or_default();
        let step = StepExecution {
            execution_id: place.run.facts.execution_id,
            exit_status: new.status.to_string(),
            started_at: now(),
            totals: kept.totals,
            context: kept.context,
            checkpoint: kept.checkpoint,
            child_id: kept.child_id,
            progress: crate::domain::Progress { counts_items: new.progress.counts_items, node: None, ..kept.progress },
            ..new
        };
        let id = place.run.record(&Request::Begin { step: step.clone(), superseded })?;
        Ok(Self::adopt(place, StepExecution { id, ..step }, prior))
    }

    /// Carries on with a record that has begun.
    pub fn adopt(place: &Place, record: StepExecution, prior: Option<StepExecution>) -> Self {
        Self {
            place: place.clone(),
            name: record.name.clone(),
            prior,
            values: Arc::new(Mutex::new(record.context.clone())),
            log: place.run.open_log(Some(&record.name)),
            waits: place.run.waits.watch(record.id),
            record: Mutex::new(record),
            checkpoint_row: Mutex::default(),
        }
    }

    /// With the step's own `env` added to the place's.
    pub fn context(&self, env: Vec<(String, String)>, stop: &Stop) -> (Place, StepContext) {
        let mut place = self.place.clone();
        place.env.extend(env);
        let context = place.context(&self.name, self.log.clone(), &stop.telling(&self.waits), self.values.clone());
        (place, context)
    }

    /// Where the step can keep a file or a folder of that name over its restarts.
    pub fn scratch_path(&self, name: &str) -> Result<PathBuf> {
        // Beside the job file it is hidden.
        Ok(self.scratch_folder()?.join(if self.place.run.is_remote() { format!(".{name}") } else { name.into() }))
    }

    pub fn scratch_folder(&self) -> Result<PathBuf> {
        let run = &self.place.run;
        // The job's folder is the one that a remote worker is known to share with its coordinator.
        let Some(host) = &run.host else { return Ok(run.job.folder().into()) };
        let mut beside = std::path::absolute(host.operator.repository.path())?.into_os_string();
        beside.push("-scratch");
        Ok(beside.into())
    }

    pub fn record(&self) -> StepExecution {
        self.record.lock().clone()
    }

    pub fn update<T>(&self, change: impl FnOnce(&mut StepExecution) -> T) -> T {
        change(&mut self.record.lock())
    }

    /// Adds to the metrics and the totals.
    pub fn count(&self, counts: Metrics) {
        self.update(|record| (record.metrics, record.totals) = (record.metrics + counts, record.totals + counts));
    }

    /// The record holds the checkpoint sealed, so one that can't be opened now is handed on unharmed.
    pub fn checkpoint<T: DeserializeOwned>(&self) -> Result<Option<T>> {
        let Some(sealed) = self.record.lock().checkpoint.clone() else { return Ok(None) };
        serde_json::from_value(self.place.run.facts.secrets.open(&sealed)?)
            .map_err(|_| Error::start_over("the step's body has changed since it was half done", None))
    }

    pub fn set_checkpoint(&self, checkpoint: &impl Serialize) -> Result<()> {
        let mut checkpoint = serde_json::to_value(checkpoint)?;
        self.place.run.facts.secrets.seal(&mut checkpoint);
        self.record.lock().checkpoint = Some(checkpoint);
        Ok(())
    }

    /// Makes the step context as it stands part of the record.
    pub fn commit_context(&self) {
        let values = self.values.lock().clone();
        self.record.lock().context = values;
    }

    pub fn save(&self, urgency: Urgency, skips: Vec<KeyedSkip>) -> Result<()> {
        self.place
            .run
            .record(&Request::Save { step: self.record(), skips, promoted: Context::default(), urgency })
            .map(drop)
    }

    /// Notes the files that the step writes, and then its tables.
    pub fn note_targets(&self, context: &StepContext, tables: impl Iterator<Item = String>) {
        let files = context.targets.iter().map(|file| store::shown(context.folder(), file));
        let targets = files.chain(tables).collect();
        self.update(|record| record.progress.targets = targets);
    }

    /// The journal renames local files, and so confirms that this attempt is still wanted. An upload may take hours, and
    /// needs the step's credentials, so it is done here.
    pub fn publish(&self, files: &[Publication], context: &StepContext) -> Result<()> {
        let (uploads, local): (Vec<_>, _) = files.iter().cloned().partition(|file| is_url(&file.target));
        self.place.run.record(&Request::Publish(local))?;
        Publication::upload(&uploads, &context.stores())
    }

    /// Puts a copy of a staged file's committed part in its place, also after an ordinary stop.
    pub fn show(&self, file: Publication, context: &StepContext) -> Result<()> {
        match is_url(&file.target) {
            true => file.show_on_server(&context.patient_stores()),
            false => self.place.run.record(&Request::Show(file)).map(drop),
        }
    }

    pub fn forget_on_completion(&self, address: &Address, token: &str) {
        *self.checkpoint_row.lock() = Some((address.clone(), token.into()));
    }

    /// Records the end, together with what the step promotes. A step whose end can't be recorded has failed.
    pub fn end(&self, finish: &Finish, promoted: Context) -> StepExecution {
        let (run, mut step) = (&self.place.run, self.record());
        step.set_status(finish.status);
        step.failure = finish.failure();
        if let Some(failure) = &mut step.failure {
            failure.step.get_or_insert_with(|| self.name.clone());
            if let Some(line) = &mut failure.line {
                line.folder.get_or_insert_with(|| run.job.folder().into());
            }
        }
        step.exit_message = finish.message.as_ref().map(|message| run.facts.secrets.mask(message));

        if let Some(exit_status) = finish.exit_status.as_ref().filter(|_| finish.status != Status::Failed) {
            step.exit_status.clone_from(exit_status);
        }
        if finish.status == Status::Completed {
            let row = self.checkpoint_row.lock();
            step.checkpoint = row.as_ref().map(|(_, token)| serde_json::json!({USED_ROW: token}));
            step.checkpoint.iter_mut().for_each(|checkpoint| run.facts.secrets.seal(checkpoint));
        }
        step.exit_message.iter().for_each(|message| self.log.line(&format!("{}: {message}", step.status)));
        self.log.finish();
        crash_point("step-done");

        match run.record(&Request::Save { step: step.clone(), skips: Vec::new(), promoted, urgency: Urgency::Durable })
        {
            Ok(_) if step.status == Status::Completed => {
                crash_point("step-recorded");
                self.forget_checkpoint_row();
            }
            Ok(_) => {}
            Err(error) => {
                step.set_status(Status::Failed);
                step.exit_message = Some(error.to_string());
            }
        }
        step
    }

    pub fn has_checkpoint_row(&self) -> bool {
        self.checkpoint_row.lock().is_some()
    }

    /// Only once the repository durably knows all that the row tells.
    pub fn forget_checkpoint_row(&self) {
        if let Some((address, token)) = self.checkpoint_row.lock().take() {
            forget_row(&address, &token).unwrap_or_else(|error| {
                self.log.line(&format!("a used checkpoint row is left, which does no harm: {error}"))
            });
        }
    }
}

impl Drop for Attempt {
    fn drop(&mut self) {
        self.place.run.logs.close(&self.log);
        self.place.run.waits.forget(self.record.get_mut().id);
    }
}

fn forget_row(address: &Address, token: &str) -> Result<()> {
    checkpoint::forget(&mut *address.connect(false, &Stop::default(), Zone::default())?, token)
}

/// A kill may have come between a `sql` step's completion and the removal of its checkpoint row.
pub(super) fn tidy_after_crash(place: &Place, step: &Step, completed: &StepExecution) {
    let checkpoint = completed.checkpoint.as_ref().and_then(|sealed| place.run.facts.secrets.open(sealed).ok());
    let token = checkpoint.as_ref().and_then(|checkpoint| checkpoint.get(USED_ROW)?.as_str());
    if let (Some(token), Body::Sql(script), true) = (token, &step.body, place.run.facts.follows_crash) {
        // A row that stays does no harm.
        let address = script.db.get(place).and_then(|db| Address::new(&db, place.run.job.folder()));
        let _ = address.and_then(|address| forget_row(&address, token));
    }
}

/// Removes the half-written files of a step that will never be resumed.
pub(super) fn discard_staged(step: &StepExecution, secrets: &Secrets) {
    let checkpoint = step.checkpoint.as_ref().and_then(|sealed| secrets.open(sealed).ok());
    // If a secret is missing, the files whose names don't hold it are still removed.
    let checkpoint = checkpoint.as_ref().or(step.checkpoint.as_ref());
    let scratch = checkpoint.and_then(|checkpoint| Scratch::deserialize(checkpoint.get("scratch")?).ok());
    scratch.iter().for_each(Scratch::remove_all);
}

/// Tells a step's rows and files from those of an earlier start, or of another repository.
pub(super) fn new_token() -> String {
    uuid::Uuid::new_v4().simple().to_string()
}
