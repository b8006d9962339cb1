//! The commands, and all that they print.

mod advice;
mod arguments;
mod backfill;
mod graph;
mod history;
mod init;
mod job_files;
mod launching;
mod man;
mod metrics;
mod new;
mod output;
mod parsing;
mod progress;
mod schedules;
mod scheduling;
mod slot_lines;
mod summary;
mod testing;

use std::{
    io::{BufReader, IsTerminal},
    path::{Path, PathBuf},
    process::ExitCode,
};

use arguments::{Arguments, Command, JOBS_FOLDER, Launch};
use clap::CommandFactory;
use output::{complaint, note, print};
use parsing::{is_no_path, parse_arguments, unknown_word};

use crate::{
    console,
    definition::{self, Job, Registry},
    domain::Error,
    engine::{self, Given, Operator, OperatorError, OperatorErrorKind, PreviewRequest, ProfileChoice, RestartOptions},
    repository::Repository,
};

type CommandResult<T = u8> = Result<T, OperatorError>;

/// Runs the command line with these components, and gives the exit code to return from the program's `main`.
pub fn main(registry: Registry) -> ExitCode {
    let arguments = parse_arguments();
    let is_for_console = arguments.as_ref().is_ok_and(Arguments::is_detached);
    ExitCode::from(arguments.and_then(|arguments| dispatch(arguments, registry)).unwrap_or_else(|error| {
        note(if is_for_console { console::refusal_text(&error) } else { complaint(&error) });
        match error.kind() {
            OperatorErrorKind::Failed => 1,
            OperatorErrorKind::Invalid => 2,
            OperatorErrorKind::AlreadyComplete => 4,
            OperatorErrorKind::AlreadyRunning => 5,
            OperatorErrorKind::Refused => 6,
        }
    }))
}

/// What every command may need.
struct Session {
    db: Option<PathBuf>,
    registry: Registry,
    profile: ProfileChoice,
    json: bool,
}

impl Session {
    fn repository_path(&self) -> CommandResult<PathBuf> {
        let default = || dirs::data_dir().map(|folder| folder.join("batch-tui/repository.db"));
        self.db
            .clone()
            .or_else(default)
            .ok_or_else(|| Error::fatal("there is no home folder for the repository").hint("give --db").into())
    }

    fn operator(&self) -> CommandResult<Operator> {
        Ok(Operator {
            profile: self.profile.clone(),
            ..Operator::open(self.repository_path()?, self.registry.clone())?
        })
    }

    fn load(&self, file: &Path) -> CommandResult<Job> {
        if is_no_path(file) {
            return Err(OperatorError::invalid(format_args!(
                "there is no file {0}; give the job file's path, such as jobs/{0}.yaml",
                file.display()
            )));
        }
        if file.is_dir() {
            return Err(OperatorError::invalid(format_args!(
                "{} is a folder; give a job file's path, such as {}",
                file.display(),
                file.join("NAME.yaml").display()
            )));
        }
        Ok(Job::load(file, &self.registry)?)
    }

    fn run(&self, file: &Path, options: &Launch) -> CommandResult {
        let job = self.load(file)?;
        launching::run(self, options, |operator, given| operator.launch(job, given, None))
    }
}

fn dispatch(arguments: Arguments, registry: Registry) -> CommandResult {
    let db = arguments.db.clone().filter(|path| !path.is_empty()).map(PathBuf::from);
    db.as_deref().map(Repository::check_path).transpose().map_err(OperatorError::invalid)?;
    let session =
        Session { db, registry, profile: ProfileChoice::or_environment(arguments.profile), json: arguments.json };
    let command = match (arguments.command, &arguments.target) {
        (Some(_), Some(target)) => {
            return Err(OperatorError::invalid(format_args!("the command goes first, before {}", target.display())));
        }
        (Some(_), None) if arguments.read_only => {
            return Err(OperatorError::invalid("--read-only is for the console, and takes no command"));
        }
        (Some(command), None) => command,
        (None, _) => return open_console(&session, arguments.target, arguments.params, arguments.read_only),
    };
    match command {
        Command::Run { file, launch } => return session.run(&file, &launch),
        Command::Restart { execution, launch, from, force } => {
            return launching::run(&session, &launch, |operator, given| {
                operator.launch_restart(
                    operator.find(&execution.execution)?.id,
                    given,
                    &RestartOptions { from, force },
                    None,
                )
            });
        }
        Command::Rerun { execution, launch, force } => {
            return launching::run(&session, &launch, |operator, given| {
                operator.launch_rerun(operator.find(&execution.execution)?.id, given, force)
            });
        }
        Command::Stop(execution) => history::change(&session, &execution.execution, Operator::stop),
        Command::Abandon(execution) => history::change(&session, &execution.execution, Operator::abandon),
        Command::Due { looking, now, dry_run } => return scheduling::due(&session, &looking, now, dry_run),
        Command::Scheduler(looking) => return scheduling::scheduler(&session, &looking),
        Command::Backfill(options) => return backfill::run(&session, &options),
        Command::Schedules { folder, now } => schedules::list(&session, &folder, now),
        Command::Pause(named) => schedules::set_paused(&session, &named.job, true),
        Command::Resume(named) => schedules::set_paused(&session, &named.job, false),
        Command::SlotTask { file, task } => scheduling::perform(&session, &file, &task),
        Command::List { job, status, limit } => history::list(&session, job.as_deref(), status, limit),
        Command::Show(execution) => history::show(&session, &execution.execution),
        Command::Logs { execution, step, follow } => {
            history::logs(&session, &execution.execution, step.as_deref(), follow)
        }
        Command::Skips { execution, step } => history::skips(&session, &execution.execution, step.as_deref()),
        Command::Purge { older_than, dry_run } => history::purge(&session, older_than, dry_run),
        Command::Metrics => print(&metrics::render(&session.operator()?.repository)?),
        Command::New(options) => new::write_job(&options),
        Command::Man { folder } => man::write_pages(&folder),
        Command::Validate { files } => return job_files::validate(&session, &files),
        Command::Test { paths } => return testing::run(&session, &paths),
        Command::Preview { file, step, params, limit, call } => {
            let (given, stop) = (Given::here(params.params, &session.profile), Default::default());
            job_files::preview(&session, &file, &PreviewRequest { step, given, limit, calls: call, as_in: None, stop })
        }
        Command::Graph { file, mermaid } => {
            print(&if mermaid { graph::mermaid } else { graph::text }(&session.load(&file)?.outline))
        }
        Command::Init { folder } => init::write_examples(&folder),
        Command::Schema => print(&definition::schema()),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "batch-tui", &mut script);
            print(&String::from_utf8_lossy(&script))
        }
        Command::Worker => Ok(engine::serve(session.registry, BufReader::new(std::io::stdin()), std::io::stdout())?),
    }
    .map(|()| 0)
}

fn open_console(
    session: &Session,
    target: Option<PathBuf>,
    params: arguments::Params,
    read_only: bool,
) -> CommandResult {
    let has_terminal = std::io::stdin().is_terminal() && std::io::stdout().is_terminal() && !session.json;
    let (folder, start) = match target {
        Some(folder) if folder.is_dir() && params.params.is_empty() => (Some(folder), None),
        Some(word) if is_no_path(&word) => return Err(unknown_word(&word.display().to_string())),
        Some(file) if !has_terminal && !read_only => {
            return session.run(&file, &Launch { params, ..Launch::default() });
        }
        Some(file) => (Some(session.load(&file)?.folder().into()), Some((file, params.params))),
        None => (Some(PathBuf::from(JOBS_FOLDER)).filter(|folder| folder.is_dir()), None),
    };
    let name = folder.as_ref().and_then(|folder| folder.strip_prefix(".").ok()?.to_str());
    if let Some(name) = name.filter(|name| !has_terminal && matches!(*name, "due" | "scheduler" | "schedules")) {
        return Err(OperatorError::invalid(format_args!(
            "`{name}` alone opens the folder of that name, and the console needs a terminal; for the command, write \
             `batch-tui {name} FOLDER`"
        )));
    }
    if !has_terminal {
        return Err(OperatorError::invalid(
            "the console needs a terminal; without one, use `batch-tui list`, `show` or `run` (see --help)",
        ));
    }
    let Operator { repository, registry, .. } = session.operator()?;
    let profile = session.profile.name().map(String::from);
    console::run(console::Options { repository, registry, profile, folder, start, read_only })?;
    Ok(0)
}
