//! An action that the user has asked for.

use std::path::PathBuf;

use chrono::NaiveDate;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Verb {
    /// The job file on the command line: it needs a form only if a required parameter is missing.
    Open(PathBuf),
    Start(PathBuf),
    Restart(i64),
    Rerun(i64),
    Stop(i64),
    Abandon(i64),
    /// With the day that the form starts with.
    Backfill(PathBuf, Option<NaiveDate>),
    /// A job's name and its file. Which way it goes is decided by the repository, as the screen may be behind.
    TogglePause(String, PathBuf),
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
