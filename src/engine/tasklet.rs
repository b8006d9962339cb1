//! Calls a step's tasklet, under `retry` and `repeat`.

use serde::{Deserialize, Serialize};

use super::{
    attempt::{Attempt, new_token},
    journal::Urgency,
    retry::Tries,
};
use crate::{
    db::{Address, checkpoint::Owner},
    definition::{Body, Step},
    domain::{Error, ErrorKind, Metrics, Result, Status, crash_point, text::counted},
    expr::Templated,
    item::StepContext,
    task::{self, Fence, Outcome, Tasklet},
};

/// A tasklet's checkpoint.
#[derive(Serialize, Deserialize)]
struct Calls {
    token: String,
    /// The calls that have returned, in all executions.
    #[serde(rename = "calls")]
    count: i64,
    /// Set after the last call, to the exit status, until the step's end is recorded.
    finished: Option<String>,
}

/// Gives the exit status, if the tasklet set one.
pub(super) fn run(attempt: &Attempt, step: &Step, context: &StepContext) -> Result<Option<String>> {
    let mut made = attempt.checkpoint()?.unwrap_or_else(|| Calls { token: new_token(), count: 0, finished: None });
    if let (Body::Sql(script), 1..) = (&step.body, made.count) {
        attempt.forget_on_completion(&context.address(&script.db)?, &made.token);
    }
    if made.finished.is_some() {
        forget_row(attempt)?;
        return Ok(made.finished);
    }
    attempt.set_checkpoint(&made)?;
    let token = made.token.clone();
    let before_commit = || {
        if let Body::Sql(script) = &step.body {
            let address = context.address(&script.db)?;
            refuse_remote_sqlite(attempt, &address)?;
            attempt.forget_on_completion(&address, &token);
        }
        attempt.update(|record| record.wrote_database = true);
        attempt.save(Urgency::Durable, Vec::new())
    };
    let fence = Fence {
        owner: Owner { token: &token, attempt: attempt.place.run.attempt },
        calls: made.count,
        secrets: &attempt.place.run.facts.secrets,
        before_commit: &before_commit,
    };
    let called = call_until_done(attempt, step, context, &mut *build(step, context, fence)?, &mut made);
    attempt.commit_context();
    let exit_status = called?;
    if attempt.has_checkpoint_row() {
        made.count = made.count.max(1);
        made.finished.get_or_insert_with(|| Status::Completed.to_string());
        attempt.set_checkpoint(&made)?;
        forget_row(attempt)?;
    }
    Ok(exit_status)
}

/// Removes a script's checkpoint row before the step is recorded as completed, after which no restart would come
/// back for it. The repository has to know first that the script has finished.
fn forget_row(attempt: &Attempt) -> Result<()> {
    if attempt.has_checkpoint_row() {
        attempt.save(Urgency::Durable, Vec::new())?;
        crash_point("script-finished");
        attempt.forget_checkpoint_row();
    }
    Ok(())
}

pub(super) fn refuse_remote_sqlite(attempt: &Attempt, address: &Address) -> Result<()> {
    match address.file() {
        Some(_) if attempt.place.run.is_remote() => {
            Err(Error::fatal("a remote partition can't write to SQLite").hint("write files or to PostgreSQL or MySQL"))
        }
        _ => Ok(()),
    }
}

fn build<'a>(step: &'a Step, context: &StepContext, fence: Fence<'a>) -> Result<Box<dyn Tasklet + 'a>> {
    Ok(match &step.body {
        Body::Run(command) => Box::new(task::Run { command, exit_status_for: &step.exit_status_for }),
        Body::Sql(script) => Box::new(script.tasklet(fence)),
        Body::Set(entries) => Box::new(task::Set(entries)),
        Body::Move(options) => Box::new(options.clone()),
        Body::Assert(condition) => Box::new(task::Assert(condition)),
        Body::Sleep(time) => Box::new(task::Sleep(time.get(context.scope())?)),
        Body::WaitFor(options) => Box::new(options.0.clone()),
        Body::Use(component) => context.build::<Box<dyn Tasklet>>(*component)?,
        _ => return Err(Error::fatal("the step is no tasklet")),
    })
}

fn call_until_done(
    attempt: &Attempt,
    step: &Step,
    context: &StepContext,
    tasklet: &mut dyn Tasklet,
    made: &mut Calls,
) -> Result<Option<String>> {
    let (scope, all_tries) = (context.scope(), Tries::new(&step.retry, context)?);
    let every = step.repeat.as_ref().map(|repeat| Templated::optional(&repeat.every, scope)).transpose()?.flatten();
    let max = step.repeat.as_ref().map(|repeat| Templated::optional(&repeat.max, scope)).transpose()?.flatten();
    let retries_anything = matches!(step.body, Body::Run(_) | Body::Sql(_));
    let mut calls = 0;
    loop {
        let mut tries = all_tries;
        calls += 1;
        let outcome = loop {
            match tasklet.execute(context) {
                Err(error) if retries_anything || error.kind() == ErrorKind::Transient => tries.wait(error, context)?,
                returned => break returned?,
            }
            attempt.count(Metrics { retry_count: 1, ..Metrics::default() });
        };
        let exit_status = if let Outcome::ExitStatus(status) = &outcome { Some(status.clone()) } else { None };
        if step.repeat.is_none() && outcome != Outcome::Again && made.count == 0 {
            return Ok(exit_status);
        }
        made.count += 1;
        attempt.commit_context();
        attempt.count(Metrics { commit_count: 1, ..Metrics::default() });
        // The condition may read the commit count.
        attempt.place.run.state.lock().history.insert(attempt.name.clone(), attempt.record());
        let holds = step.repeat.as_ref().map_or(Ok(false), |repeat| repeat.condition.holds(scope));
        let again = outcome == Outcome::Again || holds != Ok(false);
        made.finished = (!again).then(|| exit_status.clone().unwrap_or_else(|| Status::Completed.to_string()));
        attempt.set_checkpoint(made)?;
        attempt.save(Urgency::Confirmed, Vec::new())?;
        crash_point("call-saved");
        holds?;
        match (&step.repeat, max) {
            _ if !again => return Ok(exit_status),
            (Some(repeat), Some(max)) if calls >= max.get() => {
                let (condition, calls) = (repeat.condition.explain(scope), counted(calls as u64, "call"));
                return Err(Error::fatal(format_args!(
                    "`{condition}` is still true after {calls}, the `max` of `repeat`"
                )));
            }
            _ => {
                context.stop.check()?;
                context.stop.sleep_for(&format!("call {} of its `repeat`", calls + 1), every.unwrap_or_default())?;
            }
        }
    }
}
