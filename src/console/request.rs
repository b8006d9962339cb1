//! An action that the user has asked for.

use std::path::PathBuf;

use chrono::NaiveDate;

use crate::domain::SourceLine;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Verb {
    /// The job file on the command line: it needs a form only if a required parameter is missing.
    Open(PathBuf),
    Start(PathBuf),
    Restart(i64),
    /// With the top-level element to begin at.
    RestartFrom(i64, String),
    Rerun(i64),
    Stop(i64),
    Abandon(i64),
    /// With the day that the form starts with.
    Backfill(PathBuf, Option<NaiveDate>),
    /// A job's name and its file. Which way it goes is decided by the repository, as the screen may be behind.
    TogglePause(String, PathBuf),
    Edit(Box<Mend>),
    Preview {
        job_file: PathBuf,
        /// Its recorded name.
        step: String,
        /// None for a job that has never run.
        execution_id: Option<i64>,
    },
}

/// What is selected, as far as an editor may help.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Mend {
    pub job_file: PathBuf,
    pub element: Option<String>,
    pub bad_line: Option<BadLine>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct BadLine {
    pub place: SourceLine,
    /// The execution, unless the job has never run, and the recorded name of the step that met it.
    pub execution_id: Option<i64>,
    pub step: String,
    pub is_skipped: bool,
}

#[derive(Clone, Debug)]
pub(super) struct ActionRequest {
    pub verb: Verb,
    pub params: Vec<(String, String)>,
    /// Whether the parameters come from a form.
    pub is_filled_in: bool,
    pub is_confirmed: bool,
}

impl ActionRequest {
    pub fn new(verb: Verb) -> Self {
        Self { verb, params: Vec::new(), is_filled_in: false, is_confirmed: false }
    }
}

/// What must be answered with `y` before the request goes ahead.
pub(super) struct Question {
    pub title: String,
    pub reasons: Vec<String>,
    pub request: ActionRequest,
}
