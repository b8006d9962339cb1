//! Hands one partition to a worker and records what it reports. Once a worker is given up nothing it says is
//! heard, so it can't publish; the next attempt fences it in the database and writes files of its own.

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use super::{
    launcher::{self, Started},
    protocol::{Assignment, COORDINATOR_PATIENCE, FromWorker, NUDGE, PING_EVERY, ToWorker, VERSION, line},
};
use crate::{
    definition::Remote,
    domain::{Context, Error, Failure, Result, Status, StepExecution, Stop, now, outline::Element},
    engine::{
        attempt::Attempt,
        finish::Finish,
        journal::{Request, Urgency},
        retry::Tries,
        run::{InstanceState, Run},
        step,
    },
    item::StepContext,
    process::Running,
};

/// How long a worker has to end by itself, after it is done or is told to stop at once.
const EXIT_WITHIN: Duration = Duration::from_secs(8);

/// The partition's record has ended when this returns.
pub(in crate::engine) fn delegate(attempt: &Attempt, element: &Element, remote: &Remote, stop: &Stop) {
    let (run, (_, context)) = (&attempt.place.run, attempt.context(Vec::new(), stop));
    let work = || {
        let mut tries = Tries::new(&step::definition(&attempt.place, element)?.retry, &context)?;
        loop {
            let mut link = Link::open(attempt, remote, &context, tries.used)?;
            let served = link.serve();
            link.close(served.as_ref().err());
            let latest = run.latest(&attempt.name).unwrap_or_else(|| attempt.record());
            attempt.update(|record| *record = latest.clone());
            match served {
                _ if !latest.status.is_running() => return Ok(()),
                Err(lost) if lost.kind() == crate::domain::ErrorKind::Transient => tries.wait(lost, &context)?,
                Err(error) => return Err(error),
                Ok(()) => return Err(Error::fatal("the worker left without recording its end")),
            }
            attempt.update(|record| record.set_status(Status::Starting));
            attempt.save(Urgency::Confirmed, Vec::new())?;
        }
    };
    if let Err(error) = work() {
        attempt.end(&Finish::after_error(&error, stop), Context::default());
    }
}

struct Link<'a> {
    attempt: &'a Attempt,
    context: &'a StepContext,
    retries: u64,
    launcher: Running,
    program: String,
    is_slurm: bool,
    /// Whether the launcher runs in an allocation that it didn't ask for.
    shares_allocation: bool,
    /// Known once the worker has spoken.
    node: Option<String>,
    slurm_step: Option<(String, String)>,
    /// The steps inside the partition that the worker has begun and not ended.
    open_steps: BTreeSet<String>,
}

impl<'a> Link<'a> {
    fn open(attempt: &'a Attempt, remote: &Remote, context: &'a StepContext, retries: u64) -> Result<Self> {
        let Started { launcher, program, shares_allocation } = launcher::start(remote, context)?;
        Ok(Self {
            attempt,
            context,
            retries,
            launcher,
            program,
            is_slurm: matches!(remote, Remote::Slurm(_)),
            shares_allocation,
            node: None,
            slurm_step: None,
            open_steps: BTreeSet::new(),
        })
    }

    fn send(&mut self, message: &ToWorker) -> Result<()> {
        self.launcher.send(&line(message)?);
        Ok(())
    }

    /// A lost worker is a transient error. The launcher's exit code counts for nothing: srun gives 0 for a dead node.
    fn serve(&mut self) -> Result<()> {
        let stop = &self.context.stop;
        self.send(&ToWorker::Hello { version: VERSION.into() })?;
        let (mut heard, mut pinged, mut told, mut urged) = (Instant::now(), Instant::now(), false, None);
        loop {
            match self.launcher.poll_line()?.map(|text| (serde_json::from_slice(&text), text)) {
                Some((Ok(FromWorker::Bye(None)), _)) => return Ok(()),
                Some((Ok(message), _)) => {
                    self.handle(message)?;
                    heard = Instant::now();
                }
                Some((Err(_), text)) if !text.trim_ascii().is_empty() => self.launcher.note(&text),
                Some(_) => {}
                None if self.launcher.has_hung_up() => return Err(self.lost()),
                None if self.node.is_some() && heard.elapsed() > COORDINATOR_PATIENCE => {
                    let node = self.node.as_deref().unwrap_or_default();
                    return Err(Error::transient(format_args!(
                        "the worker on {node} was lost: it has been silent for {COORDINATOR_PATIENCE:?}"
                    )));
                }
                None if self.node.is_some() && self.launcher.has_half_a_line() => self.launcher.send(NUDGE),
                None => {}
            }
            if self.node.is_none() {
                stop.check()?;
                continue;
            }
            if (stop.is_requested() && !told) || (stop.is_urgent() && urged.is_none()) {
                (told, urged) = (true, stop.is_urgent().then(Instant::now));
                self.send(&ToWorker::Stop { at_once: urged.is_some(), timeout: stop.timed_out() })?;
            }
            if urged.is_some_and(|since| since.elapsed() > EXIT_WITHIN) {
                return Err(Error::interrupted());
            }
            if pinged.elapsed() > PING_EVERY {
                pinged = Instant::now();
                self.send(&ToWorker::Ping)?;
            }
        }
    }

    fn lost(&mut self) -> Error {
        let exit = self
            .launcher
            .wait(&Stop::default().child(Some(Duration::from_secs(2))))
            .unwrap_or_else(|_| self.launcher.end());
        Error::transient(match &self.node {
            Some(node) => format!("the worker on {node} was lost before it finished: {} {exit}", self.program),
            None => format!("no worker started: {} {exit}", self.program),
        })
    }

    fn handle(&mut self, message: FromWorker) -> Result<()> {
        match message {
            FromWorker::Hello { version, node, .. } if version != VERSION => Err(Error::fatal(format_args!(
                "the worker on {node} is batch-tui version {version}, and this is {VERSION}"
            ))
            .hint("install the same binary on every node")),
            FromWorker::Hello { node, slurm_step, .. } => {
                (self.node, self.slurm_step) = (Some(node), slurm_step.filter(|_| self.is_slurm));
                self.assign()
            }
            FromWorker::Record(request) => {
                let answer = self.attempt.place.run.record(&request);
                if let (Request::Begin { step, .. } | Request::Save { step, .. }, Ok(_)) = (&*request, &answer) {
                    self.open_steps.remove(&step.name);
                    self.open_steps.extend(
                        (step.status.is_running() && step.name != self.attempt.name).then(|| step.name.clone()),
                    );
                }
                match answer {
                    answer if request.needs_answer() => self
                        .send(&ToWorker::Answer(answer.map_err(|error| (error.message().into(), Failure::of(&error))))),
                    // The worker must not go on as if a checkpoint with its skips had been stored.
                    Err(error) if matches!(*request, Request::Save { .. }) => Err(error),
                    _ => Ok(()),
                }
            }
            FromWorker::Bye(Some(why)) => {
                Err(Error::fatal(format_args!("the worker on {}: {why}", self.node.as_deref().unwrap_or_default())))
            }
            FromWorker::Bye(None) | FromWorker::Ping => Ok(()),
        }
    }

    fn assign(&mut self) -> Result<()> {
        let (attempt, place, run) = (self.attempt, &self.attempt.place, &self.attempt.place.run);
        attempt.update(|record| {
            record.set_status(Status::Started);
            record.progress.node.clone_from(&self.node);
            record.started_at = if self.retries == 0 { now() } else { record.started_at };
        });
        attempt.save(Urgency::Confirmed, Vec::new())?;
        let state = {
            let state = run.state.lock();
            let is_visible = |name: &str| place.holds(name) || place.lies_in(name);
            let without_plans = |(name, step): (&String, &StepExecution)| {
                (
                    name.clone(),
                    StepExecution {
                        checkpoint: step.checkpoint.as_ref().filter(|_| place.holds(name)).cloned(),
                        ..step.clone()
                    },
                )
            };
            let history = state.history.iter().filter(|(name, _)| is_visible(name)).map(without_plans).collect();
            let starts = state
                .starts
                .iter()
                .filter(|(name, _)| place.holds(name))
                .map(|(name, count)| (name.clone(), *count))
                .collect();
            InstanceState { history, starts, context: state.context.clone(), exit_status: None }
        };
        self.send(&ToWorker::Assign(Box::new(Assignment {
            source: run.job.source.clone(),
            file: run.job.file.clone(),
            facts: run.facts.clone(),
            state,
            attempt: run.attempt.max(Run::attempt_number(run.facts.execution_id, self.retries)),
            partitions: place.partitions.iter().cloned().zip(place.partition_names.iter().cloned()).collect(),
            env: place.env.clone(),
            record: attempt.record(),
            prior: attempt.prior.clone().filter(|_| self.retries == 0),
        })))
    }

    /// Ends the launcher, and the steps that the worker left open.
    fn close(mut self, error: Option<&Error>) {
        let Some(error) = error else {
            let _ = self.launcher.wait(&Stop::default().child(Some(EXIT_WITHIN)));
            return;
        };
        self.slurm_step
            .iter()
            .for_each(|(job, step)| launcher::cancel(job, step, self.shares_allocation, self.context));
        self.launcher.close_input();
        self.launcher.end();
        let (place, finish) = (&self.attempt.place, Finish::after_error(error, &self.context.stop));
        for record in self.open_steps.iter().filter_map(|name| place.run.latest(name)) {
            Attempt::adopt(place, record, None).end(&finish, Context::default());
        }
    }
}
