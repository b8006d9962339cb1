//! The `inbox` plan's options, and the files that it would take now.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
    time::Duration,
};

use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    domain::{At, Error, Result},
    expr::Templated,
    item::StepContext,
    store::{self, Stores},
};

const SETTLE: Duration = Duration::from_secs(10);

/// Takes each file that arrives in a folder through the step once, and puts it away. Gives what `files` gives.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Inbox")]
pub(crate) struct InboxOptions {
    /// A glob.
    files: Templated<String>,
    /// Files modified more recently are left for the next run. Default: 10s.
    settle: Option<Templated<Duration>>,
    /// The folder for files that went through the step.
    done: Templated<String>,
    /// The folder for files whose data fails the step before any row is committed.
    bad: Option<Templated<String>>,
    /// The folder for files whose content has been taken before.
    duplicate: Option<Templated<String>>,
}

/// An inbox with its options filled in.
pub(crate) struct Folders {
    pub glob: String,
    pub settle: Duration,
    pub done: PathBuf,
    pub bad: Option<PathBuf>,
    pub duplicate: Option<PathBuf>,
}

impl InboxOptions {
    pub fn folders(&self, step: &StepContext) -> Result<Folders> {
        let (scope, stores) = (step.scope(), step.stores());
        let glob = self.files.get(scope)?;
        let inbox = stores.locate_writable(&glob)?.parent().map(store::real_path);
        let folder = |key: &str, written: &Templated<String>| {
            let folder = store::real_path(&stores.locate_writable(&written.get(scope)?).at(format_args!("`{key}`"))?);
            if inbox.as_ref() == Some(&folder) {
                return Err(Error::fatal(format_args!("`{key}` is the inbox itself")).hint("give it another folder"));
            }
            Ok(folder)
        };
        Ok(Folders {
            settle: Templated::optional(&self.settle, scope)?.unwrap_or(SETTLE),
            done: folder("done", &self.done)?,
            bad: self.bad.as_ref().map(|bad| folder("bad", bad)).transpose()?,
            duplicate: self.duplicate.as_ref().map(|duplicate| folder("duplicate", duplicate)).transpose()?,
            glob,
        })
    }
}

impl Folders {
    /// In name order, without those that have been put away: a glob such as `in/**/*.csv` may reach them.
    pub fn settled_files(&self, stores: &Stores) -> Result<Vec<PathBuf>> {
        let away: HashSet<&Path> =
            [&self.done].into_iter().chain(&self.bad).chain(&self.duplicate).map(|it| &**it).collect();
        let is_put_away = |file: &Path| file.parent().is_some_and(|folder| away.contains(&*store::real_path(folder)));
        let mut files = stores.settled(&self.glob, self.settle)?;
        files.retain(|file| !is_put_away(file));
        Ok(files)
    }
}
