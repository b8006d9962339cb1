//! What the commands that launch a job share: signals, progress, the summary and the exit code.

use std::sync::{Arc, Weak, mpsc};

use signal_hook::{
    consts::{SIGINT, SIGTERM, SIGXFSZ},
    iterator::Signals,
};

use super::{
    CommandResult, Session, advice,
    arguments::Launch,
    output::{note, print, print_json},
    progress, summary,
};
use crate::{
    domain::{At, JobExecution, Status, Stop},
    engine::{Given, Launched, Operator},
    repository::Repository,
};

pub(super) fn run(
    session: &Session,
    options: &Launch,
    launch: impl FnOnce(&Operator, &Given) -> CommandResult<Launched>,
) -> CommandResult {
    let operator = Operator { is_local: options.local, ..stoppable_operator(session, options.detached)? };
    let launched = launch(&operator, &Given::here(options.params.params.clone(), &session.profile))?;
    let job = launched.job.clone();
    let execution = if options.detached {
        execute_detached(launched)?
    } else {
        job.warnings.iter().for_each(note);
        let execution = execute_in_view(&operator, launched)?;
        // The job's outcome decides the exit code, even if it can't be printed.
        let printed =
            if session.json { print_json(&execution.to_json(true)) } else { print(&summary::render(&execution)) };
        printed.unwrap_or_else(|error| note(format!("error: {error}")));
        advice::after(&execution, &job.outline, session.json).iter().for_each(note);
        execution
    };
    Ok(match execution.status {
        Status::Completed => job.exit_code_for.get(&operator.unmasked_exit_status(&execution)?).copied().unwrap_or(0),
        Status::Stopped => 3,
        _ => 1,
    })
}

/// One whose runs a signal stops.
pub(super) fn stoppable_operator(session: &Session, is_detached: bool) -> CommandResult<Operator> {
    if is_detached {
        // In a session of its own, losing the terminal can't reach the run.
        let _ = rustix::process::setsid();
    }
    let operator = session.operator()?;
    stop_on_signals(&operator.stop, Arc::downgrade(&operator.repository), is_detached).at("can't handle signals")?;
    Ok(operator)
}

pub(super) fn execute_detached(launched: Launched) -> CommandResult<JobExecution> {
    let _ = print(&format!("{}\n", launched.execution.id));
    Ok(launched.execute()?)
}

pub(super) fn execute_in_view(operator: &Operator, launched: Launched) -> CommandResult<JobExecution> {
    note(summary::title(&launched.execution));
    let (id, (running, ended)) = (launched.execution.id, mpsc::channel::<()>());
    Ok(std::thread::scope(|threads| {
        threads.spawn(|| progress::watch(&operator.repository, id, ended));
        let _running = running;
        launched.execute()
    })?)
}

/// The first signal stops after the current chunk, and the second at once.
/// The thread never ends, and must not keep the repository from being closed.
pub(super) fn stop_on_signals(stop: &Stop, repository: Weak<Repository>, is_quiet: bool) -> std::io::Result<()> {
    // Passing a file size limit must fail the write, as a full disk does, and not kill the run.
    signal_hook::flag::register(SIGXFSZ, Arc::default())?;
    let mut signals = Signals::new([SIGINT, SIGTERM])?;
    let stop = stop.clone();
    std::thread::spawn(move || {
        for _ in signals.forever() {
            if stop.is_requested() {
                stop.request_at_once();
                repository.upgrade().inspect(|repository| repository.stop_waiting());
                continue;
            }
            stop.request();
            if !is_quiet {
                note("stopping after the current chunk; signal again to stop at once");
            }
        }
    });
    Ok(())
}
