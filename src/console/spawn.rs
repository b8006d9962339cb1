//! Runs this executable's own commands, and reports how they went.

use std::{
    io::{self, BufRead, BufReader, Read},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    sync::mpsc::Sender,
};

use super::{
    actions::Launch,
    event::{CommandEnd, Event},
    request::Verb,
};
use crate::domain::{At, PROFILE_VARIABLE, Result};

/// The exit code for a bad job file or parameter.
const INVALID: i32 = 2;

pub(super) struct Spawner {
    /// Found at the start: once an upgrade has replaced the file, the system no longer gives its path.
    executable: PathBuf,
    repository: PathBuf,
    profile: Option<String>,
    events: Sender<Event>,
}

impl Spawner {
    pub fn new(repository: &Path, profile: Option<String>, events: Sender<Event>) -> Result<Self> {
        let executable = std::env::current_exe().at("can't find this executable")?;
        Ok(Self { executable, repository: std::path::absolute(repository)?, profile, events })
    }

    pub fn spawn(&self, launch: Launch) {
        // A run gets no process group here: it makes a session of its own, which a group's leader can't.
        let mut command = Command::new(&self.executable);
        command.arg("--db").arg(&self.repository).args(&launch.arguments);
        // Not as --profile, so that a restart keeps its own.
        command.env(PROFILE_VARIABLE, self.profile.as_deref().unwrap_or_default());
        let spawned = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let events = self.events.clone();
        std::thread::spawn(move || {
            let report = |outcome| drop(events.send(Event::Finished(outcome)));
            if let Err(error) = spawned.and_then(|child| attend(child, launch, &report)) {
                report(CommandEnd::Refused(format!("can't run the command: {error}"), None));
            }
        });
    }
}

/// Stays until the process ends, so that it leaves no zombie.
fn attend(mut child: Child, launch: Launch, report: &dyn Fn(CommandEnd)) -> io::Result<()> {
    let (Some(stdout), Some(mut stderr)) = (child.stdout.take(), child.stderr.take()) else { return Ok(()) };
    let complaints = std::thread::spawn(move || {
        let mut kept = Vec::new();
        let _ =
            stderr.by_ref().take(1 << 20).read_to_end(&mut kept).and_then(|_| io::copy(&mut stderr, &mut io::sink()));
        String::from_utf8_lossy(&kept).into_owned()
    });
    let (mut stdout, mut first_line) = (BufReader::new(stdout), String::new());
    stdout.read_line(&mut first_line)?;
    let launched = first_line.trim().parse().ok();
    match (launched, &launch.verb) {
        (Some(id), Verb::Backfill(..)) => report(CommandEnd::Done(format!("the backfill has begun with #{id}"))),
        (Some(id), _) => report(CommandEnd::Launched(id)),
        (None, _) => {}
    }
    io::copy(&mut stdout, &mut io::sink())?;
    let status = child.wait()?;
    match launch.verb {
        Verb::Backfill(..) if status.success() && launched.is_none() => {
            report(CommandEnd::Done("no slot had to run".into()))
        }
        Verb::Backfill(..) if status.success() => report(CommandEnd::Done("the backfill has completed".into())),
        Verb::Backfill(..) if launched.is_some() => {
            report(CommandEnd::Refused("the backfill has ended at a slot that didn't complete".into(), None));
        }
        _ if launched.is_some() => {}
        Verb::TogglePause(..) if status.success() => report(CommandEnd::Done(first_line.trim().into())),
        Verb::Stop(id) if status.success() => report(CommandEnd::Done(format!("#{id} has ended"))),
        Verb::Abandon(id) if status.success() => report(CommandEnd::Done(format!("#{id} is abandoned"))),
        _ => {
            let said = complaints.join().ok().filter(|said| !said.trim().is_empty());
            let refusal = said.map_or_else(|| format!("the command ended with {status}"), |said| said.trim().into());
            report(CommandEnd::Refused(refusal, launch.form.filter(|_| status.code() == Some(INVALID))));
        }
    }
    Ok(())
}
