//! Everything that running steps record or publish goes through a journal, so they run the same in a remote worker.

use std::{collections::HashMap, path::PathBuf, sync::Arc};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::{claim::Claim, facts::Facts, publication::Publication};
use crate::{
    domain::{Context, Decision, Result, Secrets, Skip, StepExecution, Wait},
    repository::{Durability, Repository, Tables},
};

/// A skip, under a key that is the same however often it is reported.
pub(super) type KeyedSkip = (String, Skip);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Request {
    /// `superseded` names inner steps that start from scratch with this one.
    Begin {
        step: StepExecution,
        superseded: Vec<String>,
    },
    Save {
        step: StepExecution,
        skips: Vec<KeyedSkip>,
        promoted: Context,
        urgency: Urgency,
    },
    /// Corrects the metrics of a step that was killed, from what its target database knows.
    Amend {
        step: StepExecution,
        skips: Vec<KeyedSkip>,
    },
    Decide(Decision),
    Log {
        step: Option<String>,
        text: String,
    },
    Warn {
        step: Option<String>,
        text: String,
    },
    Wait {
        step_id: i64,
        wait: Option<Wait>,
    },
    /// With its error.
    ListenerFailed(String),
    /// Reserves output files until the step ends.
    Claim {
        step_id: i64,
        targets: Vec<PathBuf>,
    },
    Publish(Vec<Publication>),
    /// Puts a copy of a staged file's committed part in its place.
    Show(Publication),
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Urgency {
    /// Losing it only repeats a little work, so a worker doesn't wait for it.
    Progress,
    /// It is recorded, and the attempt is still wanted, when the call returns.
    Confirmed,
    /// It also survives a power cut.
    Durable,
}

impl Request {
    pub fn needs_answer(&self) -> bool {
        !matches!(
            self,
            Self::Log { .. }
                | Self::Warn { .. }
                | Self::Wait { .. }
                | Self::ListenerFailed(_)
                | Self::Save { urgency: Urgency::Progress, .. }
        )
    }
}

pub(super) trait Journal: Send + Sync {
    /// Gives the id of a step that begins, and otherwise 0.
    fn record(&self, request: &Request) -> Result<i64>;
}

/// The journal of the process that owns the execution. Secrets are masked here, before anything is stored.
pub(super) struct LocalJournal {
    repository: Arc<Repository>,
    instance_id: i64,
    execution_id: i64,
    secrets: Secrets,
    claims: Mutex<HashMap<i64, Vec<Claim>>>,
}

impl LocalJournal {
    pub fn new(repository: Arc<Repository>, facts: &Facts) -> Self {
        let (instance_id, execution_id, secrets) = (facts.instance_id, facts.execution_id, facts.secrets.clone());
        Self { repository, instance_id, execution_id, secrets, claims: Mutex::default() }
    }

    fn masked(&self, step: &StepExecution) -> StepExecution {
        let (mut step, mask) = (step.clone(), |text: &mut String| *text = self.secrets.mask(text));
        step.sealed_exit_status = self.secrets.seal_if_masked(&step.exit_status);
        [&mut step.exit_status]
            .into_iter()
            .chain(&mut step.exit_message)
            .chain(&mut step.progress.position)
            .chain(&mut step.progress.targets)
            .for_each(mask);
        step.failure = step.failure.map(|failure| self.secrets.mask_failure(&failure));
        step.context = self.secrets.seal_context(&step.context);

        step
    }

    fn add_skips(&self, tables: &Tables, step: &StepExecution, skips: &[KeyedSkip]) -> Result<()> {
        skips.iter().try_for_each(|(key, skip)| {
            let [source, error, record] = [&skip.source, &skip.error, &skip.record].map(|text| self.secrets.mask(text));
            tables.add_skip(step.execution_id, key, &Skip { source, error, record, ..skip.clone() })
        })
    }

    fn store(&self, tables: &Tables, request: &Request) -> Result<i64> {
        match request {
            Request::Begin { step, superseded } => {
                tables.supersede(self.instance_id, superseded)?;
                return tables.begin_step(&self.masked(step));
            }
            Request::Save { step, skips, promoted, .. } => {
                tables.save_step(&self.masked(step))?;
                self.add_skips(tables, step, skips)?;
                if !promoted.is_empty() {
                    tables.promote(self.execution_id, &self.secrets.seal_context(promoted))?;
                }
            }
            Request::Amend { step, skips } => {
                tables.save_metrics(step).and_then(|()| self.add_skips(tables, step, skips))?
            }
            Request::Decide(decision) => {
                let [exit_status, reason] =
                    [&decision.exit_status, &decision.reason].map(|text| self.secrets.mask(text));
                tables.add_decision(self.execution_id, &Decision { exit_status, reason, ..decision.clone() })?;
            }
            Request::Log { step, text } => tables.add_log(self.execution_id, step.as_deref(), text)?,
            Request::Warn { step, text } => tables.add_warning(self.execution_id, step.as_deref(), text)?,
            Request::Wait { step_id, wait } => {
                let masked = wait.clone().map(|wait| Wait { what: self.secrets.mask(&wait.what), ..wait });
                tables.save_wait(self.execution_id, *step_id, masked.as_ref())?;
            }
            Request::ListenerFailed(error) => {
                tables.note_listener_error(self.execution_id, &self.secrets.mask(error))?
            }
            Request::Claim { .. } | Request::Publish(_) | Request::Show(_) => {}
        }
        Ok(0)
    }
}

impl Journal for LocalJournal {
    fn record(&self, request: &Request) -> Result<i64> {
        let durability = match request {
            Request::Claim { step_id, targets } => {
                // A partition that is tried again claims its files again.
                self.claims.lock().remove(step_id);
                let claims = targets.iter().map(|target| Claim::take(target)).collect::<Result<_>>()?;
                self.claims.lock().insert(*step_id, claims);
                return Ok(0);
            }
            Request::Publish(files) => return Publication::publish(files).map(|()| 0),
            Request::Show(file) => return file.show().map(|()| 0),
            Request::Save { urgency: Urgency::Durable, .. } | Request::Amend { .. } => Durability::Synced,
            _ => Durability::Buffered,
        };
        let stored = self.repository.write(durability, |tables| self.store(tables, request));
        if let Request::Save { step, .. } = request
            && !step.status.is_running()
        {
            self.claims.lock().remove(&step.id);
        }
        stored
    }
}
