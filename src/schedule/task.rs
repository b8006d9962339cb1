//! A launch or a call of `on_late`, done by a process of its own so that it outlives the one that asked for it.
//! That process prints one line, its `Answer`, and records all else in the repository.

use std::{
    io::{BufRead, BufReader},
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::{Arc, mpsc::Sender},
};

use serde::{Deserialize, Serialize};

use crate::{
    definition::Job,
    domain::{At, PROFILE_VARIABLE, Result, Status, schedule::Time},
    engine::{Given, Operator, OperatorError, OperatorErrorKind, SlotClaim, SlotLaunch},
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Task {
    pub(super) job: String,
    pub(super) slot: Time,
    /// None for a call of `on_late`.
    pub(super) claim: Option<SlotClaim>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum Answer {
    Launched {
        execution_id: i64,
        is_restart: bool,
    },
    /// The slot now stands as an instance does that had its identifying values.
    Found {
        execution_id: Option<i64>,
        status: Status,
    },
    /// It is done, or another process came first.
    NothingLeft,
    Refused(String),
}

pub(super) enum Progress {
    Answered(Task, Answer),
    Ended(Task),
}

impl Task {
    /// Does the task in this process.
    pub fn perform(&self, operator: &Operator, file: &Path, print_line: impl Fn(&str)) -> Result<()> {
        let answer = |answer: Answer| serde_json::to_string(&answer).map(|line| print_line(&line));
        match self.begin(operator, file) {
            Ok(SlotLaunch::Launched(launched)) => {
                let (execution_id, is_restart) = (launched.execution.id, launched.execution.restart_of.is_some());
                answer(Answer::Launched { execution_id, is_restart })?;
                return launched.execute().map(drop);
            }
            Ok(SlotLaunch::Found(slot)) => answer(Answer::Found {
                execution_id: slot.execution_id,
                status: slot.status.of_execution().unwrap_or_default(),
            }),
            Ok(SlotLaunch::Overtaken) => answer(Answer::NothingLeft),
            Err(refusal) if refusal.kind() == OperatorErrorKind::AlreadyRunning => answer(Answer::NothingLeft),
            Err(refusal) => answer(Answer::Refused(refusal.to_string())),
        }?;
        Ok(())
    }

    fn begin(&self, operator: &Operator, file: &Path) -> Result<SlotLaunch, OperatorError> {
        let job = Arc::new(Job::load(file, &operator.registry)?);
        if job.outline.name != self.job {
            return Err(OperatorError::invalid(format_args!("{} now holds another job", file.display())));
        }
        match self.claim {
            Some(claim) => operator.launch_slot(&job, self.slot, claim, &Given::only(operator.profile.name())),
            None => Ok(operator.call_on_late(&job, self.slot).map(|()| SlotLaunch::Overtaken)?),
        }
    }
}

pub(super) struct Spawner {
    /// Found at the start: once an upgrade has replaced the file, the system no longer gives its path.
    executable: PathBuf,
    repository: PathBuf,
    progress: Sender<Progress>,
}

impl Spawner {
    pub fn new(repository: &Path, progress: Sender<Progress>) -> Result<Self> {
        let executable = std::env::current_exe().at("can't find this executable")?;
        Ok(Self { executable, repository: std::path::absolute(repository)?, progress })
    }

    /// Whatever happens, the task is reported as answered and then as ended.
    pub fn spawn(&self, task: Task, file: &Path, profile: Option<&str>) {
        // It gets no process group here: it makes a session of its own, which a group's leader can't.
        let mut command = Command::new(&self.executable);
        command.arg("--db").arg(&self.repository).arg("slot-task").arg(file).arg(serde_json::json!(task).to_string());
        command.env(PROFILE_VARIABLE, profile.unwrap_or_default());
        let spawned = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn();
        let progress = self.progress.clone();
        std::thread::spawn(move || {
            let tell = |answer| drop(progress.send(Progress::Answered(task.clone(), answer)));
            match spawned {
                Ok(child) => attend(child, tell),
                Err(error) => tell(Answer::Refused(format!("can't start a process: {error}"))),
            }
            let _ = progress.send(Progress::Ended(task));
        });
    }
}

fn attend(mut child: std::process::Child, tell: impl Fn(Answer)) {
    // A custom component may print too, so the pipe is read to its end.
    let lines =
        child.stdout.take().into_iter().flat_map(|output| BufReader::new(output).split(b'\n').map_while(Result::ok));
    let mut answers = lines.filter_map(|line| serde_json::from_slice::<Answer>(&line).ok());
    let has_answered = answers.next().map(&tell).is_some();
    std::thread::spawn(move || answers.count());
    let ending = child.wait().map_or_else(|error| error.to_string(), |status| status.to_string());
    if !has_answered {
        tell(Answer::Refused(format!("its process ended without a word ({ending})")));
    }
}
