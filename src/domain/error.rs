use std::{
    fmt,
    panic::{AssertUnwindSafe, catch_unwind},
};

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
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(Box<(ErrorKind, String)>);

impl Error {
    /// An error of any kind.
    #[cold]
    pub fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self(Box::new((kind, message.to_string())))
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
        self.0.0
    }

    pub(crate) fn interrupted() -> Self {
        Self::new(ErrorKind::Interrupted, "stopped")
    }

    pub(crate) fn is_skippable(&self) -> bool {
        matches!(self.kind(), ErrorKind::Parse | ErrorKind::Invalid | ErrorKind::Constraint)
    }

    pub(crate) fn with_kind(mut self, kind: ErrorKind) -> Self {
        self.0.0 = kind;
        self
    }

    /// Puts the place in front of the message.
    pub(crate) fn at(self, place: impl fmt::Display) -> Self {
        Self::new(self.kind(), format_args!("{place}: {self}"))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.1)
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
