use std::fmt;

use crate::{
    definition::Invalid,
    domain::{Error, mask_passwords},
};

/// Why an [`Operator`](crate::Operator) did nothing. A job that runs and fails is no error: its execution says so.
#[derive(Clone, Debug)]
pub struct OperatorError {
    kind: OperatorErrorKind,
    message: String,
    way_on: Option<WayOn>,
    cause: Option<Error>,
    /// Whether the message is a job file's errors, each with its own heading.
    is_rendered: bool,
}

/// What to do in place of what was refused. The command line and the console each have their words for it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum WayOn {
    WaitOrStop,
    Restart,
    RunAgain,
    NewInstance,
    ForcedRerun,
}

/// The kinds of [`OperatorError`]. Each has its own exit code on the command line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum OperatorErrorKind {
    /// The repository, or something else that was needed, can't be used.
    Failed,
    /// A bad job file or parameter, or no such execution.
    Invalid,
    /// The instance has completed.
    AlreadyComplete,
    /// The job or the execution is running.
    AlreadyRunning,
    /// The execution's state doesn't allow it.
    Refused,
}

impl OperatorError {
    pub(crate) fn new(kind: OperatorErrorKind, message: impl fmt::Display) -> Self {
        Self {
            kind,
            message: mask_passwords(&message.to_string()).into_owned(),
            way_on: None,
            cause: None,
            is_rendered: false,
        }
    }

    pub(crate) fn with_way_on(self, way_on: WayOn) -> Self {
        Self { way_on: Some(way_on), ..self }
    }

    /// The message, and the way on in the caller's words.
    pub(crate) fn worded(&self, words: fn(WayOn) -> &'static str) -> String {
        self.way_on.map_or_else(|| self.message.clone(), |way_on| format!("{}; {}", self.message, words(way_on)))
    }

    pub(crate) fn is_rendered(&self) -> bool {
        self.is_rendered
    }

    pub(crate) fn caused_by(kind: OperatorErrorKind, cause: Error) -> Self {
        Self { cause: Some(cause.clone()), ..Self::new(kind, cause) }
    }

    pub(crate) fn invalid(message: impl fmt::Display) -> Self {
        Self::new(OperatorErrorKind::Invalid, message)
    }

    pub(crate) fn refused(message: impl fmt::Display) -> Self {
        Self::new(OperatorErrorKind::Refused, message)
    }

    /// What kind of refusal or failure it is.
    pub fn kind(&self) -> OperatorErrorKind {
        self.kind
    }

    /// The error that it was made from, with its kind and hints. None for a refusal.
    pub fn cause(&self) -> Option<&Error> {
        self.cause.as_ref()
    }
}

impl fmt::Display for OperatorError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.worded(|way_on| match way_on {
            WayOn::WaitOrStop => "wait for it, or stop it",
            WayOn::Restart => "`restart` resumes it",
            WayOn::RunAgain => "`rerun` runs it again",
            WayOn::NewInstance => "`rerun` starts a new instance",
            WayOn::ForcedRerun => "to do it again, use `rerun --force`",
        }))
    }
}

impl std::error::Error for OperatorError {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(self.cause.as_ref()?.source()?)
    }
}

impl From<Error> for OperatorError {
    fn from(error: Error) -> Self {
        Self::caused_by(OperatorErrorKind::Failed, error)
    }
}

impl From<Invalid> for OperatorError {
    fn from(error: Invalid) -> Self {
        Self { is_rendered: true, ..Self::invalid(error) }
    }
}

pub(super) type Operated<T> = Result<T, OperatorError>;
