//! Decides what an action needs before it runs: a refusal, a form, a question, or nothing.
//! The command that it ends in checks everything again, so a race is refused there.

use std::{ffi::OsString, path::PathBuf};

use chrono::NaiveDate;

use super::{
    advice::refusal_text,
    backfill::{self, BackfillDraft},
    catalog::{Checked, JobFile, Parameter},
    editor::{self, Editing},
    form::Form,
    items::ItemTable,
    profile_field,
    repetition::Repetition,
    request::{ActionRequest, Mend, Question, Verb},
};
use crate::{
    definition::{Job, Registry},
    domain::{Error, JobExecution, MASK, Result, Status, Stop, in_profile},
    engine::{OperatorError, PreviewRequest, guards},
    repository::{Repository, Tables},
    schedule::ListedFile,
};

pub(super) enum Vetted {
    Refuse(String),
    Fill(Form),
    Ask(Question),
    /// The run that was asked for is under way already.
    Show(i64),
    Do(Work),
}

pub(super) enum Work {
    Launch(Launch),
    Edit(Editing),
    /// With the job file.
    Preview(PathBuf, Box<PreviewRequest>),
}

pub(super) struct Launch {
    pub verb: Verb,
    pub arguments: Vec<OsString>,
    /// Shown again, with the refusal, if the parameters are wrong.
    pub form: Option<Form>,
}

fn refuse(refusal: &OperatorError) -> Vetted {
    Vetted::Refuse(refusal_text(refusal))
}

pub(super) struct Vetter<'a> {
    pub repository: &'a Repository,
    pub registry: &'a Registry,
    pub profile: Option<&'a str>,
}

impl Vetter<'_> {
    pub fn vet(&self, request: ActionRequest) -> Vetted {
        let vetted = self.repository.read(|tables| match request.verb.clone() {
            Verb::Open(file) | Verb::Start(file) => self.start(tables, file, request),
            Verb::Backfill(file, day) => self.backfill(file, day, request),
            Verb::TogglePause(job, file) => {
                let track = tables.track_name(&tables.recorded_track(&job, self.profile)?)?;
                let command = if tables.is_paused(&track)? { "resume" } else { "pause" };
                Ok(launch(request, [command.into(), file.into()], None))
            }
            Verb::Edit(mend) => self.edit(tables, &mend, request),
            Verb::Preview { job_file, step, execution_id } => {
                let as_in = execution_id.map(|id| tables.execution(id)).transpose()?.flatten();
                Ok(self.preview(job_file, step, as_in, request))
            }
            Verb::Restart(id) | Verb::RestartFrom(id, _) | Verb::Rerun(id) | Verb::Stop(id) | Verb::Abandon(id) => {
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
        let fields = profile_field::with_parameters(&job, self.profile);
        let form = (!fields.is_empty()).then(|| Form::new(&title, fields, &request));
        Ok(match form {
            Some(form) if !request.is_filled_in && (!is_opening || form.missing().is_some()) => Vetted::Fill(form),
            _ if outline.confirm && !request.is_confirmed => {
                let given = profile_field::given(&request.params, self.profile);
                let profile = given.profile.name().filter(|_| !job.profiles.is_empty());
                ask(in_profile(&title, profile), vec![ALWAYS_ASKS.into()], request)
            }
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
        let form =
            backfill::form(&title, &profile_field::with_parameters(&Checked::of(&job), self.profile), &request, day);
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

    fn edit(&self, tables: &Tables, mend: &Mend, request: ActionRequest) -> Result<Vetted> {
        Ok(match editor::find(tables, self.registry, mend)? {
            Err(refusal) => Vetted::Refuse(refusal),
            Ok(Editing { warning: Some(warning), .. }) if !request.is_confirmed => {
                ask("Edit a committed line".into(), vec![warning], request)
            }
            Ok(editing) => Vetted::Do(Work::Edit(editing)),
        })
    }

    fn preview(&self, file: PathBuf, step: String, as_in: Option<JobExecution>, request: ActionRequest) -> Vetted {
        let job = match JobFile::load(&file, self.registry).checked {
            Ok(job) => job,
            Err(faults) => return Vetted::Refuse(faults),
        };
        let unknown = as_in.as_ref().map_or_else(
            || profile_field::with_parameters(&job, self.profile),
            |execution| unknown_params(&job, execution),
        );
        let form = Form::new(&format!("Preview {step}"), unknown, &request);
        if form.missing().is_some() {
            return Vetted::Fill(form);
        }
        let (given, limit, stop) =
            (profile_field::given(&request.params, self.profile), ItemTable::MOST_ROWS, Stop::default());
        Vetted::Do(Work::Preview(file, Box::new(PreviewRequest { step, given, limit, calls: false, as_in, stop })))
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

        let unknown = unknown_params(&job, execution);
        let title = format!("{} #{id} {}", if is_rerun { "Rerun" } else { "Restart" }, execution.job);
        let form = (!unknown.is_empty()).then(|| Form::new(&title, unknown, &request));

        let Repetition { mut reasons, options } = match &request.verb {
            Verb::Rerun(_) => Repetition::of_rerun(tables, execution, &job)?,
            Verb::RestartFrom(_, element) => match Repetition::of_restart_from(tables, execution, outline, element)? {
                Ok(repetition) => repetition,
                Err(refusal) => return Ok(Vetted::Refuse(refusal)),
            },
            _ => Repetition::default(),
        };
        reasons.extend(outline.confirm.then(|| ALWAYS_ASKS.into()));

        Ok(match form {
            Some(form) if form.missing().is_some() => Vetted::Fill(form),
            _ if !reasons.is_empty() && !request.is_confirmed => ask(title, reasons, request),
            form => {
                let words =
                    [if is_rerun { "rerun" } else { "restart" }, &id.to_string(), "--detached"].map(OsString::from);
                launch(request, words.into_iter().chain(options.into_iter().map(OsString::from)), form)
            }
        })
    }

    /// The job file as it is now, or the stored copy if it is gone, as the command will see it.
    fn job_of(&self, tables: &Tables, execution: &JobExecution) -> Result<Result<Checked, String>> {
        if execution.file.exists() {
            return Ok(JobFile::load(&execution.file, self.registry).checked);
        }
        let parsed = Job::parse(tables.definition(execution.definition_id)?.source, &execution.file, self.registry);
        Ok(parsed.map(|job| Checked::of(&job)).map_err(|invalid| invalid.text))
    }
}

/// Passwords are never stored, and new parameters have no stored value.
fn unknown_params(job: &Checked, execution: &JobExecution) -> Vec<Parameter> {
    let is_unknown = |param: &&Parameter| {
        execution.params.get(&param.name).map_or(param.is_required, |kept| kept.to_string().contains(MASK))
    };
    job.params.iter().filter(is_unknown).cloned().collect()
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
    Vetted::Do(Work::Launch(Launch {
        arguments: command.into_iter().chain(params).collect(),
        verb: request.verb,
        form,
    }))
}
