//! The command line. Its doc comments are the text of `--help`.

use std::{num::NonZeroUsize, path::PathBuf, time::Duration};

use chrono::{Datelike, NaiveDate, SubsecRound};
use clap::{Args, Parser, Subcommand};

use crate::{
    domain::{
        Conventions, Status, Type, Value, Zone,
        schedule::{Time, parse_day},
    },
    expr::FromText,
    schedule::Task,
};

/// Where job files are, unless a command is told otherwise.
pub(super) const JOBS_FOLDER: &str = "jobs";

const EXAMPLES: &str = "\
Examples:
  batch-tui new orders.csv                   print a job that loads the file
  batch-tui init demo                        write example jobs and their data
  batch-tui demo/jobs/split.yaml             start a job and watch it in the console
  batch-tui                                  browse the history
  batch-tui run orders.yaml day=2026-12-25   run in the foreground, as from cron
  batch-tui restart orders                   continue the job's latest execution
  batch-tui scheduler demo/jobs              run jobs by their schedules

Exit codes:
  0 completed   1 failed   2 bad usage, job file or parameters   3 stopped
  4 already complete   5 already running   6 refused otherwise   10-63 the job's own";

/// Runs restartable batch jobs from YAML files, and shows them live.
#[derive(Parser)]
#[command(name = "batch-tui", version, after_help = EXAMPLES)]
#[command(
    override_usage = "batch-tui [OPTIONS] JOB.yaml [NAME=VALUE]...\n       batch-tui [OPTIONS] [FOLDER]\n       batch-tui [OPTIONS] <COMMAND>"
)]
pub(super) struct Arguments {
    /// A job file to start and watch, or a folder of job files to browse [default: jobs]
    #[arg(value_name = "JOB.yaml|FOLDER")]
    pub target: Option<PathBuf>,
    #[command(flatten)]
    pub params: Params,
    /// Turn the console's actions off
    #[arg(long)]
    pub read_only: bool,
    /// The repository [default: batch-tui/repository.db in your data directory]
    #[arg(long, global = true, env = "BATCH_TUI_DB", value_name = "PATH", hide_env_values = true)]
    pub db: Option<std::ffi::OsString>,
    /// One of the job's profiles; a restart or a rerun keeps the one it had [default: BATCH_TUI_PROFILE]
    #[arg(long, global = true, value_name = "NAME")]
    pub profile: Option<String>,
    /// Print the result as JSON
    #[arg(long, global = true)]
    pub json: bool,
    #[command(subcommand)]
    pub command: Option<Command>,
}

impl Arguments {
    /// Whether the console has launched this process.
    pub fn is_detached(&self) -> bool {
        matches!(
            &self.command,
            Some(Command::Run { launch, .. } | Command::Restart { launch, .. } | Command::Rerun { launch, .. }) if launch.detached
        ) || matches!(&self.command, Some(Command::Backfill(options)) if options.detached)
    }
}

#[derive(Args, Default)]
pub(super) struct Params {
    /// The job's parameters
    #[arg(value_name = "NAME=VALUE", value_parser = name_and_value)]
    pub params: Vec<(String, String)>,
}

#[derive(Args, Default)]
pub(super) struct Launch {
    #[command(flatten)]
    pub params: Params,
    /// Run every partition on this machine, whatever `remote` says
    #[arg(long)]
    pub local: bool,
    /// For the console: leave the terminal, print the execution's id, and then nothing more
    #[arg(long, hide = true)]
    pub detached: bool,
}

#[derive(Args)]
pub(super) struct Execution {
    /// An execution's id, or a job's name for its latest execution
    pub execution: String,
}

#[derive(Args)]
pub(super) struct Looking {
    /// Where the job files are; its subfolders count too
    #[arg(default_value = JOBS_FOLDER)]
    pub folder: PathBuf,
    /// How many runs this process has under way at a time
    #[arg(long, default_value = "4", value_name = "N", value_parser = NonZeroUsize::from_text)]
    pub max_runs: NonZeroUsize,
}

#[derive(Args)]
pub(super) struct BackfillOptions {
    /// The job file
    #[arg(value_name = "JOB.yaml")]
    pub file: PathBuf,
    /// The first day, in the job's time zone
    #[arg(long, value_name = "DAY", value_parser = parse_day)]
    pub from: NaiveDate,
    /// The last day, which is included
    #[arg(long, value_name = "DAY", value_parser = parse_day)]
    pub to: NaiveDate,
    #[command(flatten)]
    pub params: Params,
    /// Only list what would be done
    #[arg(long)]
    pub dry_run: bool,
    /// Run completed slots again
    #[arg(long)]
    pub rerun: bool,
    /// Go on after a slot has failed
    #[arg(long)]
    pub keep_going: bool,
    /// For the console: leave the terminal, and print only each execution's id
    #[arg(long, hide = true)]
    pub detached: bool,
}

#[derive(Args)]
pub(super) struct NewOptions {
    /// A CSV, Excel, JSON, JSON Lines, Parquet or XML file
    pub file: String,
    /// A file, whose extension gives its format, or a database's URL [default: STEM.db]
    #[arg(long, value_name = "TARGET")]
    pub into: Option<String>,
    /// The file's encoding, such as windows-1252 [default: UTF-8]
    #[arg(long, value_name = "NAME")]
    pub encoding: Option<String>,
    /// Save the job as this new file, with paths relative to it
    #[arg(long, value_name = "JOB.yaml")]
    pub output: Option<PathBuf>,
}

#[derive(Args)]
pub(super) struct ScheduledJob {
    /// A scheduled job's name, or its file
    pub job: String,
}

#[derive(Subcommand)]
pub(super) enum Command {
    /// Run a job in the foreground
    #[command(
        after_help = "Examples:\n  batch-tui run jobs/split.yaml\n  batch-tui run billing.yaml month=2026-12 --json"
    )]
    Run {
        /// The job file
        #[arg(value_name = "JOB.yaml")]
        file: PathBuf,
        #[command(flatten)]
        launch: Launch,
    },
    /// Continue a failed or stopped execution from its checkpoints
    #[command(
        after_help = "Examples:\n  batch-tui restart 42\n  batch-tui restart orders limit=500\n  batch-tui restart orders --from load"
    )]
    Restart {
        #[command(flatten)]
        execution: Execution,
        #[command(flatten)]
        launch: Launch,
        /// Begin at this top-level element; the steps from there on start from scratch
        #[arg(long, value_name = "ID")]
        from: Option<String>,
        /// Start from scratch even where a step has committed rows to a database or sent requests
        #[arg(long)]
        force: bool,
    },
    /// Run a new instance with an execution's parameters
    #[command(after_help = "Examples:\n  batch-tui rerun 42\n  batch-tui rerun orders day=2026-12-26")]
    Rerun {
        #[command(flatten)]
        execution: Execution,
        #[command(flatten)]
        launch: Launch,
        /// Repeat an instance's identifying values
        #[arg(long)]
        force: bool,
    },
    /// Ask a running execution to stop, and wait until it has
    #[command(after_help = "Example:\n  batch-tui stop orders")]
    Stop(Execution),
    /// Give up a failed or stopped execution for good, and remove its half-written files
    #[command(after_help = "Example:\n  batch-tui abandon 42")]
    Abandon(Execution),
    /// Run the scheduled slots that are due, wait for them, and exit
    #[command(after_help = "Examples:\n  batch-tui due /srv/jobs\n  batch-tui due --dry-run --now '2026-12-25 06:00'")]
    Due {
        #[command(flatten)]
        looking: Looking,
        /// Judge slots as if it were this time; what follows is recorded, unless it is a dry run
        #[arg(long, value_name = "TIME", value_parser = moment)]
        now: Option<Time>,
        /// Only list what would be done if every run completed
        #[arg(long)]
        dry_run: bool,
    },
    /// Run scheduled slots as they come due, until interrupted
    #[command(after_help = "Example:\n  batch-tui scheduler /srv/jobs --max-runs 8")]
    Scheduler(Looking),
    /// Run a job's slots of some past days, oldest first
    #[command(
        after_help = "Example:\n  batch-tui backfill jobs/close.yaml --from 2026-03-01 --to 2026-03-07 --dry-run"
    )]
    Backfill(BackfillOptions),
    /// List the schedules, with their last and next slots
    #[command(after_help = "Example:\n  batch-tui schedules /srv/jobs")]
    Schedules {
        /// Where the job files are; its subfolders count too
        #[arg(default_value = JOBS_FOLDER)]
        folder: PathBuf,
        /// Show them as a look at this time would find them
        #[arg(long, value_name = "TIME", value_parser = moment)]
        now: Option<Time>,
    },
    /// Have a job's slots missed until it is resumed
    #[command(after_help = "Example:\n  batch-tui pause close")]
    Pause(ScheduledJob),
    /// Let a paused job's slots run again
    #[command(after_help = "Example:\n  batch-tui resume close")]
    Resume(ScheduledJob),
    /// List executions, newest first
    #[command(after_help = "Example:\n  batch-tui list orders --status failed --limit 5")]
    List {
        /// Only this job's
        job: Option<String>,
        /// Only those with this status
        #[arg(long)]
        status: Option<Status>,
        /// How many
        #[arg(long, default_value_t = 50, value_name = "N")]
        limit: usize,
    },
    /// Show an execution with its steps, metrics and decisions
    #[command(after_help = "Example:\n  batch-tui show orders --json")]
    Show(Execution),
    /// Print an execution's logs
    #[command(after_help = "Example:\n  batch-tui logs orders load --follow")]
    Logs {
        #[command(flatten)]
        execution: Execution,
        /// Only this step's, with its partitions'
        step: Option<String>,
        /// Keep printing until the execution ends
        #[arg(long, short)]
        follow: bool,
    },
    /// List what an execution skipped, and why
    #[command(after_help = "Example:\n  batch-tui skips 42 load")]
    Skips {
        #[command(flatten)]
        execution: Execution,
        /// Only this step's, with its partitions'
        step: Option<String>,
    },
    /// Print a job that loads a file
    #[command(
        after_help = "Examples:\n  batch-tui new orders.csv --output orders.yaml\n  batch-tui new prices.xlsx --into postgres://me@db/shop"
    )]
    New(NewOptions),
    /// Check job files without running them
    #[command(after_help = "Example:\n  batch-tui validate jobs/*.yaml")]
    Validate {
        /// The job files
        #[arg(required = true, value_name = "JOB.yaml")]
        files: Vec<PathBuf>,
    },
    /// Run the tests that job files have, each in a scratch folder
    #[command(after_help = "Example:\n  batch-tui test jobs")]
    Test {
        /// Job files, or folders of them; subfolders count too
        #[arg(required = true, value_name = "JOB.yaml|FOLDER")]
        paths: Vec<PathBuf>,
    },
    /// Show a chunk step's first items; nothing is written or recorded
    #[command(after_help = "Example:\n  batch-tui preview jobs/split.yaml flow1-step2 --limit 5")]
    Preview {
        /// The job file
        #[arg(value_name = "JOB.yaml")]
        file: PathBuf,
        /// The id of a chunk step
        step: String,
        #[command(flatten)]
        params: Params,
        /// How many items
        #[arg(long, default_value_t = 20, value_name = "N")]
        limit: usize,
        /// Also call `run` and `use` processors
        #[arg(long)]
        call: bool,
    },
    /// Draw a job's flow
    #[command(after_help = "Example:\n  batch-tui graph jobs/split.yaml --mermaid")]
    Graph {
        /// The job file
        #[arg(value_name = "JOB.yaml")]
        file: PathBuf,
        /// As a Mermaid flowchart
        #[arg(long)]
        mermaid: bool,
    },
    /// Remove the history of instances that completed or were abandoned long ago
    #[command(after_help = "Example:\n  batch-tui purge --older-than 90d --dry-run")]
    Purge {
        /// How long ago: 12h, 90d
        #[arg(long, value_name = "AGE", value_parser = Duration::from_text)]
        older_than: Duration,
        /// Only count what would be removed
        #[arg(long)]
        dry_run: bool,
    },
    /// Print each job's last outcome in Prometheus's text format
    #[command(after_help = "Example:\n  batch-tui metrics > batch.tmp && mv batch.tmp batch.prom")]
    Metrics,
    /// Write the example jobs and their data
    #[command(after_help = "Example:\n  batch-tui init demo && batch-tui demo/jobs/split.yaml")]
    Init {
        /// Where to put `jobs` and `assets`
        #[arg(default_value = ".")]
        folder: PathBuf,
    },
    /// Print the JSON Schema of a job file, for editors
    #[command(after_help = "Example:\n  batch-tui schema > job.schema.json")]
    Schema,
    /// Print a shell's completion script
    #[command(after_help = "Example:\n  source <(batch-tui completions bash)")]
    Completions { shell: clap_complete::Shell },
    /// Write the man pages
    #[command(after_help = "Example:\n  batch-tui man ~/.local/share/man/man1")]
    Man {
        /// Where to put them
        folder: PathBuf,
    },
    /// Run one remote partition; `remote` starts this by itself
    Worker,
    /// Launch one slot, or call its `on_late`; `due` and `scheduler` start this by themselves
    #[command(hide = true)]
    SlotTask {
        file: PathBuf,
        #[arg(value_parser = |json: &str| serde_json::from_str::<Task>(json))]
        task: Task,
    },
}

/// Without an offset it is this machine's time.
fn moment(text: &str) -> Result<Time, String> {
    match Conventions::plain(Zone::default()).parse(text, &Type::Timestamp.into()) {
        Ok(Value::Timestamp(time)) if (1970..9999).contains(&time.year()) => Ok(time.trunc_subsecs(3)),
        Ok(_) => Err("give a time from 1970 on, like 2026-12-25T02:30:00Z".into()),
        Err(error) => Err(format!("{}; write it like 2026-12-25T02:30:00Z", error.message())),
    }
}

fn name_and_value(text: &str) -> Result<(String, String), String> {
    let pair = text.split_once('=').filter(|(name, _)| !name.is_empty());
    pair.map(|(name, value)| (name.into(), value.into())).ok_or_else(|| "a parameter is written name=value".into())
}
