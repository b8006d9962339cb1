//! `wait_for` and `move`.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Outcome, Tasklet};
use crate::{
    domain::{At, Error, Result, text::excerpt},
    expr::Templated,
    item::StepContext,
    store::{self, Moved, Stores},
};

const LOOK_EVERY: Duration = Duration::from_millis(100);
/// A server is asked less and less often, down to this.
const ASK_AT_LEAST_EVERY: Duration = Duration::from_secs(10);
/// Long enough for another flow of a split to write the file.
const PATIENCE_IN_TEST: Duration = Duration::from_secs(2);

/// Waits until a file matches a glob.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct WaitFor {
    files: Templated<String>,
    /// A file counts only when it hasn't been modified for this long.
    settle: Option<Templated<Duration>>,
}

impl Tasklet for WaitFor {
    fn execute(&mut self, step: &StepContext) -> Result<Outcome> {
        let (glob, settle) = (self.files.get(step.scope())?, Templated::optional(&self.settle, step.scope())?);
        let (stores, start) = (step.stores(), Instant::now());
        let longest = if store::is_url(glob.as_ref()) { ASK_AT_LEAST_EVERY } else { LOOK_EVERY };
        let _waiting = step.stop.waiting_for(&format!("the file {glob}{}", settle.map_or("", |_| " to settle")));
        while settle.map_or_else(|| stores.matching(&glob), |settle| stores.settled(&glob, settle))?.is_empty() {
            if step.stop.is_hurried() && start.elapsed() > PATIENCE_IN_TEST {
                return Err(Error::fatal(format_args!("no file matches {glob}, and a test doesn't wait for one")));
            }
            step.stop.sleep((start.elapsed() / 4).clamp(LOOK_EVERY, longest))?;
        }
        Ok(Outcome::Done)
    }
}

/// Moves files into a folder. It is safe to repeat, and never overwrites.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Move {
    /// A file, or a glob.
    from: Templated<String>,
    /// A folder, which is created if need be.
    to: Templated<String>,
    /// A new name, for a single file.
    #[serde(rename = "as")]
    name: Option<Templated<String>>,
}

impl Move {
    fn folder(&self, step: &StepContext, stores: &Stores) -> Result<PathBuf> {
        let to = self.to.get(step.scope())?;
        if to.is_empty() {
            return Err(Error::fatal("`to` is empty").hint("name a folder; the job's own is `.`"));
        }
        match stores.locate_writable(&to)? {
            file if file.is_file() => Err(Error::fatal(format_args!("`to` is the file {}", stores.shown(&file)))
                .hint("give `to` a folder, and a new name in `as`")),
            folder => Ok(folder),
        }
    }

    /// Each file that has yet to move, with where it goes.
    fn moves(&self, step: &StepContext, stores: &Stores) -> Result<Vec<(PathBuf, PathBuf)>> {
        let (from, name) = (self.from.get(step.scope())?, Templated::optional(&self.name, step.scope())?);
        if let Some(name) = name.as_deref().filter(|name| matches!(*name, "" | "." | "..") || name.contains('/')) {
            return Err(Error::fatal(format_args!("`as` is `{}`, which is no file's name", excerpt(name)))
                .hint("put the folder in `to`"));
        }
        let folder = self.folder(step, stores)?;
        let destination = |source: &Path| match &name {
            Some(name) => folder.join(name),
            None => folder.join(source.file_name().unwrap_or_default()),
        };
        let is_there = || stores.stat(&destination(from.as_ref())).map(|stat| stat.is_some_and(|it| !it.is_folder));
        let sources = match stores.matching(&from)? {
            none if none.is_empty() && (store::is_glob(&from) || is_there()?) => none,
            _ => stores.at_least_one(&from)?,
        };
        if name.is_some() && sources.len() > 1 {
            let fault = format!("`as` names one file, but {} match {from}; nothing was moved", sources.len());
            return Err(Error::fatal(fault));
        }
        let mut moves = Vec::new();
        for (destination, source) in sources.into_iter().map(|source| (destination(&source), source)) {
            if !stores.is_one_file(&source, &destination).at(stores.shown(&destination))? {
                moves.push((source, destination));
            }
        }
        Ok(moves)
    }
}

impl Tasklet for Move {
    fn execute(&mut self, step: &StepContext) -> Result<Outcome> {
        let (stores, mut destinations) = (step.stores(), HashSet::new());
        let moves = self.moves(step, &stores)?;
        for (source, destination) in &moves {
            // An identical file there is this one's copy, from a move that was cut short.
            let is_taken = stores.stat(destination).at(stores.shown(destination))?.is_some()
                && !stores.have_same_content(source, destination)?;
            if is_taken || !destinations.insert(destination) {
                let (source, there) = (stores.shown(source), stores.shown(destination));
                return Err(Error::fatal(format_args!("moving {source} would overwrite {there}; nothing was moved")));
            }
        }
        let folder = self.folder(step, &stores)?;
        if !store::is_url(&folder) {
            store::create_folders(&folder).at(folder.display())?;
        }
        for (source, destination) in &moves {
            step.stop.check()?;
            move_file(source, destination, &stores).at(format_args!("moving {}", stores.shown(source)))?;
        }
        Ok(Outcome::Done)
    }
}

fn move_file(source: &Path, destination: &Path, stores: &Stores) -> Result<()> {
    match stores.move_file(source, None, destination)? {
        Moved::Done => Ok(()),
        Moved::NameTaken => {
            Err(Error::fatal("it would overwrite another file of that name, which has just arrived there")
                .hint("rename one of the two, or move them to different folders"))
        }
        Moved::SourceChanged => {
            Err(Error::fatal("it has changed while it was being copied, and stays").hint("restart once it is complete"))
        }
    }
}
