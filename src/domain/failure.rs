//! What is kept of the error that failed a step or a job, besides its message.

use serde::{Deserialize, Serialize};

use super::{Blame, Error, ErrorKind, Remedy, SourceLine};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Failure {
    pub kind: FailureKind,
    pub remedy: Option<Remedy>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub blame: Option<Blame>,
    /// The advice with which the message ends.
    pub hints: Vec<String>,
    /// The bad record's.
    pub line: Option<Box<SourceLine>>,
    /// The recorded name of the innermost step of this job that it befell.
    pub step: Option<String>,
}

/// What `steps.ID.error_kind` gives.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum FailureKind {
    Parse,
    Invalid,
    Constraint,
    Transient,
    /// Also a timeout, a kill, and a rule that says `fail`.
    #[default]
    Fatal,
}

impl FailureKind {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Parse => "parse",
            Self::Invalid => "invalid",
            Self::Constraint => "constraint",
            Self::Transient => "transient",
            Self::Fatal => "fatal",
        }
    }

    pub fn is_bad_data(self) -> bool {
        matches!(self, Self::Parse | Self::Invalid | Self::Constraint)
    }
}

impl Failure {
    pub fn of(error: &Error) -> Self {
        let kind = match error.kind() {
            ErrorKind::Parse => FailureKind::Parse,
            ErrorKind::Invalid => FailureKind::Invalid,
            ErrorKind::Constraint => FailureKind::Constraint,
            ErrorKind::Transient => FailureKind::Transient,
            _ => FailureKind::Fatal,
        };
        Self {
            kind,
            remedy: error.remedy(),
            blame: error.blame(),
            hints: error.hints().to_vec(),
            line: error.line().cloned().map(Box::new),
            step: None,
        }
    }

    pub fn is_fault_of_input(&self) -> bool {
        self.blame.map_or(self.kind.is_bad_data(), |blame| blame == Blame::Input)
    }

    /// A fatal error with this advice.
    pub fn into_fatal(self, message: &str) -> Error {
        let error = self.hints.iter().fold(Error::fatal(message), Error::hint);
        self.remedy.into_iter().fold(error, Error::with_remedy)
    }

    /// The failure's whole message, less the hints at its end.
    pub fn without_hints<'a>(&self, message: &'a str) -> &'a str {
        let ending = self.clone().into_fatal("").to_string();
        message.strip_suffix(&ending).unwrap_or(message)
    }
}
