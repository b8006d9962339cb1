use crate::domain::{Error, ErrorKind, Failure, Status, Stop};

/// How a job, or a step, ends.
#[derive(Clone, Debug)]
pub(super) struct Finish {
    pub status: Status,
    pub exit_status: Option<String>,
    pub message: Option<String>,
    /// Counts only with the status FAILED.
    pub failure: Box<Failure>,
    pub restart: Option<String>,
}

impl Finish {
    pub fn new(status: Status) -> Self {
        Self { status, exit_status: None, message: None, failure: Box::default(), restart: None }
    }

    pub fn completed(exit_status: Option<String>) -> Self {
        Self { exit_status, ..Self::new(Status::Completed) }
    }

    pub fn failed(error: &Error) -> Self {
        Self { message: Some(error.to_string()), failure: Failure::of(error).into(), ..Self::new(Status::Failed) }
    }

    /// For what ends as something inside it did: a step, a partition or a child job.
    pub fn passed_up(status: Status, message: Option<String>, failure: &Option<Failure>) -> Self {
        Self { message, failure: failure.clone().unwrap_or_default().into(), ..Self::new(status) }
    }

    /// For work that was cut short, by a timeout or by a stop.
    pub fn interrupted(stop: &Stop) -> Self {
        match stop.timed_out().map(humantime::format_duration) {
            Some(timeout) => Self::failed(&Error::fatal(format_args!("timed out after {timeout}"))),
            None => Self::new(Status::Stopped),
        }
    }

    /// A service manager signals a run and its commands alike, so an error during a stop is put down to the stop.
    pub fn after_error(error: &Error, stop: &Stop) -> Self {
        if !stop.is_requested() {
            return Self::failed(error);
        }
        let finish = Self::interrupted(stop);
        let cause = (error.kind() != ErrorKind::Interrupted).then(|| error.to_string());
        Self { message: finish.message.clone().or(cause), ..finish }
    }

    pub fn failure(&self) -> Option<Failure> {
        (self.status == Status::Failed).then(|| Failure::clone(&self.failure))
    }
}
