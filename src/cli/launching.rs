//! What `run`, `restart` and `rerun` share: signals, progress, the summary and the exit code.

use std::sync::{Arc, mpsc};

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
    domain::{At, Status},
    engine::{Given, Launched, Operator},
};

pub(super) fn run(
    session: &Session,
    options: &Launch,
    launch: impl FnOnce(&Operator, &Given) -> CommandResult<Launched>,
) -> CommandResult {
    if options.detached {
        // In a session of its own, losing the terminal can't reach the run.
        let _ = rustix::process::setsid();
    }
    let operator = Operator { is_local: options.local, ..session.operator()? };
    stop_on_signals(&operator, options.detached).at("can't handle signals")?;
    let launched = launch(&operator, &Given::here(options.params.params.clone()))?;
    let (job, id) = (launched.job.clone(), launched.execution.id);
    let execution = if options.detached {
        let _ = print(&format!("{id}\n"));
        launched.execute()?
    } else {
        job.warnings.iter().for_each(note);
        note(summary::title(&launched.execution));
        let (running, ended) = mpsc::channel::<()>();
        let execution = std::thread::scope(|threads| {
            threads.spawn(|| progress::watch(&operator.repository, id, ended));
            let _running = running;
            launched.execute()
        })?;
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

/// The first signal stops after the current chunk, and the second at once.
fn stop_on_signals(operator: &Operator, is_quiet: bool) -> std::io::Result<()> {
    // Passing a file size limit must fail the write, as a full disk does, and not kill the run.
    signal_hook::flag::register(SIGXFSZ, Arc::default())?;
    let mut signals = Signals::new([SIGINT, SIGTERM])?;
    // The thread never ends, and must not keep the repository from being closed.
    let (stop, repository) = (operator.stop.clone(), Arc::downgrade(&operator.repository));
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
