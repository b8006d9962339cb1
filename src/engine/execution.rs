//! One execution, from its listeners' first call to its final status.

use std::{
    collections::HashMap,
    sync::{Arc, mpsc},
    time::Duration,
};

use super::{
    attempt::discard_staged,
    facts::Facts,
    finish::Finish,
    flow,
    journal::LocalJournal,
    operator::Operator,
    place::Place,
    run::{Host, InstanceState, Lineage, Run},
    step::listener_env,
};
use crate::{
    definition::Job,
    domain::{At, JobExecution, Result, Status, StepExecution, Stop, guard, now, planner::History},
    item::StepContext,
    process::Supervisor,
    repository::{Durability, Ownership},
    task::Moment,
};

const WATCH_EVERY: Duration = Duration::from_millis(100);

/// An execution that is recorded, and owned by this process, but has yet to do anything.
pub(crate) struct Launched {
    pub job: Arc<Job>,
    pub execution: JobExecution,
    pub(super) operator: Operator,
    pub(super) ownership: Ownership,
    pub(super) facts: Facts,
    pub(super) history: History,
    pub(super) starts: HashMap<String, u64>,
    pub(super) superseded: Vec<StepExecution>,
    pub(super) lineage: Lineage,
}

impl Launched {
    /// An error means that the repository could not record the end.
    pub fn execute(self) -> Result<JobExecution> {
        self.execute_to_inspect().map(|(execution, _)| execution)
    }

    /// Also gives a context in which names have the values that they were left with.
    pub fn execute_to_inspect(self) -> Result<(JobExecution, StepContext)> {
        let Self { job, mut execution, operator, ownership, facts, history, starts, lineage, .. } = self;
        let (repository, stop) = (operator.repository.clone(), lineage.stop.child(None));
        let run = Arc::new(Run {
            journal: Arc::new(LocalJournal::new(repository.clone(), &facts)),
            supervisor: Arc::new(Supervisor::holding(ownership.lock_for_commands()?)),
            connections: Arc::default(),
            listeners: operator.registry.listeners.clone(),
            state: InstanceState {
                history,
                starts,
                context: facts.secrets.unseal_context(&execution.context),
                exit_status: None,
            }
            .into(),
            attempt: Run::attempt_number(execution.id, 0),
            abort: operator.stop.patient().child(None),
            logs: Default::default(),
            waits: Default::default(),
            host: Some(Host { operator, ancestors: lineage.ancestors }),
            job,
            facts,
        });
        let place = Place::top(&run, lineage.env);
        let (ending, ended) = mpsc::channel::<()>();
        let context = std::thread::scope(|threads| {
            let (run, stop, ownership, repository, id) = (&run, &stop, &ownership, &repository, execution.id);
            threads.spawn(move || {
                while ended.recv_timeout(WATCH_EVERY) == Err(mpsc::RecvTimeoutError::Timeout) {
                    ownership.heartbeat();
                    run.store_news();
                    match repository.read(|tables| tables.status(id)) {
                        Ok(Some(Status::Started)) if stop.is_requested() => {
                            let _ = repository
                                .write(Durability::Buffered, |tables| tables.set_status(id, Status::Stopping));
                        }
                        Ok(Some(Status::Started)) | Err(_) => {}
                        Ok(_) => stop.request(),
                    }
                }
            });
            let prepare = || repository.await_orphans(&run.job.outline.name, stop);
            let context = work(&place, &mut execution, stop, prepare);
            drop(ending);
            context
        });
        repository.write(Durability::Synced, |tables| tables.end_execution(&execution))?;
        if execution.status == Status::Completed {
            // A failure that was caught leaves half-written files, which nothing will resume now.
            run.state.lock().history.values().for_each(|step| discard_staged(step, &run.facts.secrets));
        }
        drop(ownership);
        Ok((repository.read(|tables| tables.execution_with_steps(execution.id))?, context))
    }
}

fn work(place: &Place, execution: &mut JobExecution, stop: &Stop, prepare: impl FnOnce() -> Result<()>) -> StepContext {
    let (run, log) = (&place.run, place.run.open_log(None));
    let context = place.context("", log.clone(), stop, Arc::default());
    let finish = guard(|| {
        prepare()?;
        run.facts.lost_passwords.check("").at("the job's listeners")?;
        run.listeners.iter().try_for_each(|listener| listener.before_job(execution))?;
        if let Some(listeners) = run.command_listeners(&run.job.listeners) {
            let env = listener_env(execution.status, &execution.exit_status, None);
            listeners.call(Moment::Before, &context, &env, stop)?;
        }
        let start = execution.began_at.as_deref().and_then(|id| run.job.outline.position(id)).unwrap_or(0);
        Ok(flow::run_job(place, start, stop))
    });
    let finish = finish.unwrap_or_else(|error| Finish::after_error(&error, stop));
    execution.failure = finish.failure().map(|failure| run.facts.secrets.mask_failure(&failure));
    let state = run.state.lock();
    let exit_status = finish.exit_status.or(state.exit_status.clone()).unwrap_or_else(|| finish.status.to_string());
    (execution.status, execution.exit_status) = (finish.status, run.facts.secrets.mask(&exit_status));
    execution.sealed_exit_status = run.facts.secrets.seal_if_masked(&exit_status);
    execution.exit_message = finish.message.map(|message| run.facts.secrets.mask(&message));
    (execution.restart_position, execution.context, execution.ended_at) =
        (finish.restart, state.context.clone(), Some(now()));
    drop(state);
    tell_listeners(run, execution, &context);
    (execution.context, execution.ended_at) = (run.facts.secrets.seal_context(&execution.context), Some(now()));
    run.logs.close(&log);
    context
}

fn tell_listeners(run: &Run, execution: &JobExecution, context: &StepContext) {
    let env = listener_env(execution.status, &execution.exit_status, execution.exit_message.as_deref());
    if let Some(listeners) = run.command_listeners(&run.job.listeners)
        && run.facts.lost_passwords.check("").is_ok()
    {
        listeners.call_after(execution.status, context, &env, &run.abort);
    }
    if !run.listeners.is_empty() {
        let mut steps: Vec<StepExecution> =
            run.state.lock().history.values().filter(|step| step.execution_id == execution.id).cloned().collect();
        steps.sort_by_key(|step| step.id);
        let execution = JobExecution { steps, ..execution.clone() };
        run.notify(context, |listener| listener.after_job(&execution));
    }
}
