//! Runs commands for tasks, processors, listeners, deciders and remote partitions, and ends them.

mod command;
mod running;
mod supervisor;

use std::{path::PathBuf, sync::Arc};

pub(crate) use command::Command;
pub(crate) use running::Running;
pub(crate) use supervisor::Supervisor;

use crate::store::Confinement;

/// Takes whatever a step prints.
pub(crate) trait Log: Send + Sync {
    /// The bytes may end in the middle of a line.
    fn write(&self, bytes: &[u8]);

    /// Hides the job's secrets, as the log itself does.
    fn mask(&self, text: &str) -> String;

    fn line(&self, text: &str) {
        self.write(format!("{text}\n").as_bytes());
    }

    /// Tells of something doubtful that fails nothing.
    fn warn(&self, warning: &str) {
        self.line(&format!("warning: {warning}"));
    }

    /// Tells of a listener whose failure changes nothing else.
    fn listener_failed(&self, error: &str) {
        self.line(error);
    }
}

/// Where and with what a step's commands run.
#[derive(Clone)]
pub(crate) struct Shell {
    pub folder: PathBuf,
    pub env: Vec<(String, String)>,
    pub supervisor: Arc<Supervisor>,
    pub log: Arc<dyn Log>,
    pub confinement: Confinement,
}

impl Shell {
    pub fn with_env(&self, more: impl IntoIterator<Item = (String, String)>) -> Self {
        let mut shell = self.clone();
        shell.env.extend(more);
        shell
    }
}
