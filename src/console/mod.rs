//! The terminal console. It only reads the repository, and launches runs as separate processes.

use std::{path::PathBuf, sync::Arc};

use crate::{
    definition::Registry,
    domain::{Error, Result},
    repository::Repository,
};

pub(crate) struct Options {
    pub repository: Arc<Repository>,
    pub registry: Registry,
    /// The folder whose job files are listed.
    pub folder: Option<PathBuf>,
    /// A job file to start, with its parameters as typed.
    pub start: Option<(PathBuf, Vec<(String, String)>)>,
    pub read_only: bool,
}

pub(crate) fn run(_options: Options) -> Result<()> {
    Err(Error::fatal("the console is not built yet"))
}
