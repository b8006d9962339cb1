//! Decides what an action needs before it runs: a refusal, a form, a question, or nothing.
//! The command that it ends in checks everything again, so a race is refused there.

use std::{ffi::OsString, path::PathBuf};

use chrono::NaiveDate;

use super::{
    backfill::{self, BackfillDraft},
    catalog::{Checked, JobFile},
    form::Form,
    request::{ActionRequest, Verb},
};
use crate::{
    definition::{Job, Registry},
    domain::{Error, JobExecution, MASK, Result, Status, StepPath, text::listing},
    engine::{OperatorError, WayOn, guards},
    repository::{Repository, Tables},
    schedule::ListedFile,
};

pub(super) enum Vetted {
    Refuse(String),
    Fill(Form),
    Ask(Question),
    /// The run that was asked for is under way already.
    Show(i64),
    Run(Launch),
}

pub(super) struct Question {
    pub title: String,
    pub reasons: Vec<String>,
    pub request: ActionRequest,
}

pub(super) struct Launch {
    pub verb: Verb,
    pub arguments: Vec<OsString>,
    /// Shown again, with the refusal, if the parameters are wrong.
    pub form: Option<Form>,
}

/// A refusal that recommends the console's keys, and not commands.
pub(crate) fn refusal_text(refusal: &OperatorError) -> String {
    refusal.worded(|way_on| match way_on {
        WayOn::WaitOrStop => "wait for it, or press s on it",
        WayOn::Restart => "r resumes it",
        WayOn::RunAgain => "R runs it again",
        WayOn::NewInstance => "R starts a new instance",
        WayOn::ForcedRerun => "to do it again, press R on it",
    })
}

fn refuse(refusal: &OperatorError) -> Vetted {
    Vetted::Refuse(refusal_text(refusal))
}

pub(super) struct Vetter<'a> {
    pub repository: &'a Repository,
    pub registry: &'a Registry,
}

impl Vetter<'_> {
    pub fn vet(&self, request: ActionRequest) -> Vetted {
        let vetted = self.repository.read(|tables| match request.verb.clone() {
            Verb::Open(file) | Verb::Start(file) => self.start(tables, file, request),
            Verb::Backfill(file, day) => self.backfill(file, day, request),
            Verb::TogglePause(job, file) => {
                let command = if tables.is_paused(&job)? { "resume" } else { "pause" };
                Ok(launch(request, [command.into(), file.into()], None))
            }
            Verb::Restart(id) | Verb::Rerun(id) | Verb::Stop(id) | Verb::Abandon(id) => {
                let Some(execution) = tables.execution(id)? else {
                    return Ok(Vetted::Refuse(format!("#{id} has been purged")));
                };
                match request.verb {
                    Verb::Stop(_) => Ok(stop(&execution, request)),
                    Verb::Abandon(_) => abandon(tables, &execution, request),
                    _ => self.repeat(tables, &execution, request),
                }
            }
        });
        vetted.unwrap_or_else(|error: Error| Vetted::Refuse(error.to_string()))
    }

    fn start(&self, tables: &Tables, file: PathBuf, request: ActionRequest) -> Result<Vetted> {
        let job = match JobFile::load(&file, self.registry).checked {
            Ok(job) => job,
            Err(faults) => return Ok(Vetted::Refuse(faults)),
        };
        let (outline, is_opening) = (&job.definition.outline, matches!(request.verb, Verb::Open(_)));
        if let (false, Err(refusal)) = (outline.concurrent, guards::check_overlap(tables, &outline.name)?) {
            let running = tables.running()?.into_iter().find(|running| running.job == outline.name);
            return Ok(running
                .filter(|_| is_opening)
                .map_or_else(|| refuse(&refusal), |running| Vetted::Show(running.id)));
        }
        let title = format!("Start {}", outline.name);
        let form = (!job.params.is_empty()).then(|| Form::new(&title, job.params.clone(), &request));
        Ok(match form {
            Some(form) if !request.is_filled_in && (!is_opening || form.missing().is_some()) => Vetted::Fill(form),
            _ if outline.confirm && !request.is_confirmed => ask(title, vec![ALWAYS_ASKS.into()], request),
            form => {
                // An absolute path can't be taken for an option.
                launch(request, ["run".into(), std::path::absolute(file)?.into(), "--detached".into()], form)
            }
        })
    }

    fn backfill(&self, file: PathBuf, day: Option<NaiveDate>, request: ActionRequest) -> Result<Vetted> {
        let job = match ListedFile::load(&file, self.registry).job {
            Ok(job) => job,
            Err(faults) => return Ok(Vetted::Refuse(faults)),
        };
        let title = format!("Backfill {}", job.outline.name);
        let form = backfill::form(&title, &Checked::of(&job).params, &request, day);
        let Some(draft) = BackfillDraft::of(&form).filter(|_| request.is_filled_in) else {
            return Ok(Vetted::Fill(form));
        };
        Ok(match draft.slots(&job) {
            Err(fault) => Vetted::Fill(form.refused(fault.to_string())),
            Ok(_) if job.outline.confirm && !request.is_confirmed => ask(title, vec![ALWAYS_ASKS.into()], request),
            Ok(_) => {
                let options = ["--from", &draft.from, "--to", &draft.to, "--detached"].map(OsString::from);
                let command = ["backfill".into(), std::path::absolute(file)?.into()].into_iter().chain(options);
                launch(ActionRequest { params: draft.params, ..request }, command, Some(form))
            }
        })
    }

    /// A restart or a rerun.
    fn repeat(&self, tables: &Tables, execution: &JobExecution, request: ActionRequest) -> Result<Vetted> {
        let (id, is_rerun) = (execution.id, matches!(request.verb, Verb::Rerun(_)));
        if !is_rerun && execution.status == Status::Completed {
            return Ok(Vetted::Refuse(format!("#{id} completed; R runs it again")));
        }
        let job = match self.job_of(tables, execution)? {
            Ok(job) => job,
            Err(faults) => return Ok(Vetted::Refuse(faults)),
        };
        let outline = &job.definition.outline;
        let mut allowed =
            if is_rerun { Ok(()) } else { guards::check_restart(tables, execution, outline.restartable)? };
        if allowed.is_ok() && !outline.concurrent {
            allowed = guards::check_overlap(tables, &execution.job)?;
        }
        if let Err(refusal) = allowed {
            return Ok(refuse(&refusal));
        }

        // Passwords are never stored, and new parameters have no stored value.
        let mut unknown = job.params.clone();
        unknown.retain(|param| {
            execution.params.get(&param.name).map_or(param.is_required, |kept| kept.to_string().contains(MASK))
        });
        let title = format!("{} #{id} {}", if is_rerun { "Rerun" } else { "Restart" }, execution.job);
        let form = (!unknown.is_empty()).then(|| Form::new(&title, unknown, &request));

        let mut reasons = Vec::new();
        let moves_on = job.params.iter().any(|param| param.is_identifying && param.increments);
        let needs_force = is_rerun && !moves_on && !tables.key_of_instance(execution.instance_id)?.is_empty();
        if needs_force {
            let identifying = job.params.iter().filter(|param| param.is_identifying);
            let values =
                identifying.map(|param| format!("{}={}", param.name, execution.params.get_or_null(&param.name)));
            reasons.push(format!("It repeats the instance with {}.", values.collect::<Vec<_>>().join(", ")));
        }
        let writers = if is_rerun { tables.database_writers(execution.instance_id)? } else { Vec::new() };
        if !writers.is_empty() {
            let steps: indexmap::IndexSet<&str> = writers.iter().map(|name| StepPath(name).id()).collect();
            reasons.push(format!("{} committed rows to a database. A rerun may write them again.", listing(steps)));
        }
        reasons.extend(outline.confirm.then(|| ALWAYS_ASKS.into()));

        Ok(match form {
            Some(form) if form.missing().is_some() => Vetted::Fill(form),
            _ if !reasons.is_empty() && !request.is_confirmed => ask(title, reasons, request),
            form => {
                let words =
                    [if is_rerun { "rerun" } else { "restart" }, &id.to_string(), "--detached"].map(OsString::from);
                launch(request, words.into_iter().chain(needs_force.then(|| "--force".into())), form)
            }
        })
    }

    /// The job file as it is now, or the stored copy if it is gone, as the command will see it.
    fn job_of(&self, tables: &Tables, execution: &JobExecution) -> Result<Result<Checked, String>> {
        if execution.file.exists() {
            return Ok(JobFile::load(&execution.file, self.registry).checked);
        }
        let parsed = Job::parse(tables.definition(execution.definition_id)?.source, &execution.file, self.registry);
        Ok(parsed.map(|job| Checked::of(&job)).map_err(|invalid| invalid.0))
    }
}

const ALWAYS_ASKS: &str = "This job has `confirm: true`, so it always asks.";

fn stop(execution: &JobExecution, request: ActionRequest) -> Vetted {
    match guards::check_stop(execution) {
        Err(refusal) => refuse(&refusal),
        Ok(()) => launch(request, ["stop".into(), execution.id.to_string().into()], None),
    }
}

fn abandon(tables: &Tables, execution: &JobExecution, request: ActionRequest) -> Result<Vetted> {
    let JobExecution { id, job, .. } = execution;
    let reason = "It can never be restarted, and its half-written files are removed.";
    Ok(match guards::check_abandon(tables, execution)? {
        Err(refusal) => refuse(&refusal),
        Ok(()) if !request.is_confirmed => ask(format!("Abandon #{id} {job}"), vec![reason.into()], request),
        Ok(()) => launch(request, ["abandon".into(), id.to_string().into()], None),
    })
}

fn ask(title: String, reasons: Vec<String>, request: ActionRequest) -> Vetted {
    Vetted::Ask(Question { title: title + "?", reasons, request: ActionRequest { is_confirmed: true, ..request } })
}

fn launch(request: ActionRequest, command: impl IntoIterator<Item = OsString>, form: Option<Form>) -> Vetted {
    let params = request.params.iter().map(|(name, value)| format!("{name}={value}").into());
    Vetted::Run(Launch { arguments: command.into_iter().chain(params).collect(), verb: request.verb, form })
}
