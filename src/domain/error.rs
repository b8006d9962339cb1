use std::{
    fmt,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    time::Duration,
};

use serde::{Deserialize, Serialize};

use super::source_line::{LineOrigin, SourceLine};

/// The result of a step's work.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What the engine may do about an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A record could not be read. Skippable.
    Parse,
    /// An item breaks a rule. Skippable.
    Invalid,
    /// The target refuses this item. Skippable.
    Constraint,
    /// Trying again may work. Retried under `retry`, never skipped.
    Transient,
    /// Fails the step.
    Fatal,
    /// The work was cut short because the step was asked to stop, or timed out.
    Interrupted,
}

/// Why a step's work went wrong. `?` turns any standard error into a fatal one.
#[derive(Clone, Debug)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug)]
struct Details {
    kind: ErrorKind,
    message: String,
    hints: Vec<String>,
    remedy: Option<Remedy>,
    line: Option<SourceLine>,
    /// How long the other side has asked to be left alone.
    retry_after: Option<Duration>,
    blame: Option<Blame>,
    /// Whether the step's `retry` has been spent on it already.
    is_given_up: bool,
    source: Option<Arc<dyn std::error::Error + Send + Sync>>,
}

/// What it takes to get past a failure that a plain restart would meet again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Remedy {
    /// `restart --from`.
    StartOver,
    RaiseSkipLimit,
}

/// Whose data an error is about, where its kind doesn't tell. An inbox rejects a file only for a fault of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Blame {
    /// The step's input is ill-formed, or lacks a field.
    Input,
    /// A look-up table, or the other side of a join.
    OtherSide,
}

impl Error {
    /// An error of any kind.
    #[cold]
    pub fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self(Box::new(Details {
            kind,
            message: message.to_string(),
            hints: Vec::new(),
            remedy: None,
            retry_after: None,
            line: None,
            blame: None,
            is_given_up: false,
            source: None,
        }))
    }

    /// A record that can't be read. Skippable.
    pub fn parse(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Parse, message)
    }

    /// An item that breaks a rule. Skippable.
    pub fn invalid(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    /// A fault that may pass. Retried under `retry`.
    pub fn transient(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Transient, message)
    }

    /// A fault that fails the step.
    pub fn fatal(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Fatal, message)
    }

    /// What the engine may do about it.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// Adds advice on what to do, which is shown after the message.
    pub fn hint(mut self, hint: impl fmt::Display) -> Self {
        self.0.hints.push(hint.to_string());
        self
    }

    /// Keeps the error that caused this one.
    pub fn with_source(mut self, source: impl std::error::Error + Send + Sync + 'static) -> Self {
        self.0.source = Some(Arc::new(source));
        self
    }

    /// What went wrong, without the hints.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// The advice that goes with it.
    pub fn hints(&self) -> &[String] {
        &self.0.hints
    }

    /// The error that caused this one, if it was kept.
    pub fn source(&self) -> Option<&(dyn std::error::Error + Send + Sync + 'static)> {
        self.0.source.as_deref()
    }

    /// For a half-done step that can't go on because something has changed under it.
    pub(crate) fn start_over(message: impl fmt::Display, undo: Option<&str>) -> Self {
        let undo = undo.map(|undo| format!("{undo}, or ")).unwrap_or_default();
        Self::fatal(message).hint(format_args!("{undo}start the step again with --from")).with_remedy(Remedy::StartOver)
    }

    pub(crate) fn with_remedy(mut self, remedy: Remedy) -> Self {
        self.0.remedy = Some(remedy);
        self
    }

    pub(crate) fn remedy(&self) -> Option<Remedy> {
        self.0.remedy
    }

    #[cfg(feature = "network")]
    pub(crate) fn with_retry_after(mut self, time: Option<Duration>) -> Self {
        self.0.retry_after = time;
        self
    }

    pub(crate) fn retry_after(&self) -> Option<Duration> {
        self.0.retry_after
    }

    /// A server's failure, a stop and a file that has changed are nobody's fault.
    pub(crate) fn blaming(mut self, blame: Blame) -> Self {
        let is_about_data = !self.is_given_up() && self.remedy() != Some(Remedy::StartOver);
        if is_about_data && (self.kind() == ErrorKind::Fatal || self.is_skippable()) {
            self.0.blame = Some(blame);
        }
        self
    }

    pub(crate) fn blame(&self) -> Option<Blame> {
        self.0.blame
    }

    pub(crate) fn given_up(mut self) -> Self {
        self.0.is_given_up = true;
        self
    }

    pub(crate) fn is_given_up(&self) -> bool {
        self.0.is_given_up
    }

    pub(crate) fn interrupted() -> Self {
        Self::new(ErrorKind::Interrupted, "stopped")
    }

    pub(crate) fn is_skippable(&self) -> bool {
        matches!(self.kind(), ErrorKind::Parse | ErrorKind::Invalid | ErrorKind::Constraint)
    }

    pub(crate) fn with_kind(mut self, kind: ErrorKind) -> Self {
        self.0.kind = kind;
        self
    }

    /// Puts a remark after the message, in brackets.
    pub(crate) fn noting(mut self, remark: impl fmt::Display) -> Self {
        self.0.message += &format!(" ({remark})");
        self
    }

    /// Puts the place in front of the message.
    pub(crate) fn at(mut self, place: impl fmt::Display) -> Self {
        self.0.message = format!("{place}: {}", self.0.message);
        self
    }

    /// Puts the line in front of the message, and keeps it as the one to mend.
    pub(crate) fn at_line(self, line: SourceLine) -> Self {
        self.at(&line).with_line(line)
    }

    /// The first line that an error is given stays, since it is nearest to the fault.
    pub(crate) fn with_line(mut self, line: SourceLine) -> Self {
        self.0.line.get_or_insert(line);
        self
    }

    pub(crate) fn line(&self) -> Option<&SourceLine> {
        self.0.line.as_ref()
    }

    /// Says that its line doesn't come straight from the step's input, unless that has been said.
    pub(crate) fn with_line_from(mut self, origin: LineOrigin) -> Self {
        if let Some(line) = self.0.line.as_mut().filter(|line| line.origin == LineOrigin::Input) {
            line.origin = origin;
        }
        self
    }
}

impl PartialEq for Error {
    fn eq(&self, other: &Self) -> bool {
        (self.kind(), self.message(), self.hints()) == (other.kind(), other.message(), other.hints())
    }
}

impl Eq for Error {}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.message())?;
        self.hints().iter().try_for_each(|hint| write!(f, "; {hint}"))
    }
}

impl<E: std::error::Error> From<E> for Error {
    fn from(error: E) -> Self {
        Self::fatal(error)
    }
}

impl From<Error> for Box<dyn std::error::Error + Send + Sync> {
    fn from(error: Error) -> Self {
        error.to_string().into()
    }
}

/// Says where an error happened.
pub(crate) trait At<T> {
    fn at(self, place: impl fmt::Display) -> Result<T>;
}

impl<T, E: Into<Error>> At<T> for Result<T, E> {
    #[inline]
    fn at(self, place: impl fmt::Display) -> Result<T> {
        self.map_err(|error| error.into().at(place))
    }
}

/// Turns a panic into a fatal error, so that it fails one step and not the process.
pub(crate) fn guard<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let words = panic.downcast_ref::<String>().map(String::as_str).or_else(|| panic.downcast_ref().copied());
        Err(Error::fatal(format_args!("panicked: {}", words.unwrap_or("no message"))))
    })
}
