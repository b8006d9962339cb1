//! What a step gives a store to work with: its variables, its stop and its `retry`.

#![cfg_attr(not(feature = "network"), expect(dead_code))]

use std::sync::Arc;

use crate::domain::{Error, ErrorKind, Result, Stop};

/// Is told of a transient error and of how many retries came before it. It waits for the next, or gives the error back.
pub(crate) type Retry = Arc<dyn Fn(Error, u64) -> Result<()> + Send + Sync>;

#[derive(Clone)]
pub(super) struct Access {
    /// The step's `env`. A later entry wins.
    pub env: Arc<[(String, String)]>,
    pub stop: Stop,
    pub retry: Option<Retry>,
}

impl Access {
    /// From the step's `env`, or else the process's. An empty one counts as not set.
    pub fn variable(&self, name: &str) -> Option<String> {
        let own = self.env.iter().rev().find(|(known, _)| known == name).map(|(_, value)| value.clone());
        own.or_else(|| std::env::var(name).ok()).filter(|value| !value.is_empty())
    }

    /// Does the work again after each transient error. Nothing further up tries again after the error that it gives.
    pub fn persist<T>(&self, mut work: impl FnMut() -> Result<T>) -> Result<T> {
        let mut retries = 0;
        loop {
            match work() {
                Ok(done) => return Ok(done),
                Err(error) => self.wait(error, retries)?,
            }
            retries += 1;
        }
    }

    fn wait(&self, error: Error, retries: u64) -> Result<()> {
        match &self.retry {
            Some(retry) if error.kind() == ErrorKind::Transient && !error.is_given_up() => retry(error, retries),
            _ => Err(error),
        }
        .map_err(Error::given_up)
    }
}
