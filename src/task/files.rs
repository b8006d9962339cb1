//! `wait_for` and `move`.

use std::{
    collections::HashSet,
    fs::{self, File},
    io::{self, BufRead, BufReader},
    path::Path,
    time::Duration,
};

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Outcome, Tasklet};
use crate::{
    domain::{At, Error, Result, crash_point},
    expr::Templated,
    item::StepContext,
    store,
};

pub(crate) struct WaitFor(pub String);

impl Tasklet for WaitFor {
    fn execute(&mut self, step: &StepContext) -> Result<Outcome> {
        while store::matching(step.folder(), &self.0)?.is_empty() {
            step.stop.sleep(Duration::from_millis(100))?;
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
}

impl Tasklet for Move {
    fn execute(&mut self, step: &StepContext) -> Result<Outcome> {
        let (from, folder) = (self.from.get(step.scope())?, step.path(&self.to)?);
        let destination = |source: &Path| folder.join(source.file_name().unwrap_or_default());
        let is_done = store::is_glob(&from) || destination(Path::new(&from)).is_file();
        let mut sources = match store::matching(step.folder(), &from)? {
            none if none.is_empty() && is_done => none,
            _ => store::at_least_one(step.folder(), &from)?,
        };
        sources.retain(|source| store::real_path(source) != store::real_path(&destination(source)));
        let mut names = HashSet::new();
        for source in &sources {
            // An identical file there is this one's copy, from a move that was cut short.
            let taken = destination(source).exists() && !have_same_content(source, &destination(source))?;
            if taken || !names.insert(source.file_name()) {
                let (source, there) =
                    (store::shown(step.folder(), source), store::shown(step.folder(), &destination(source)));
                return Err(Error::fatal(format_args!("moving {source} would overwrite {there}; nothing was moved")));
            }
        }
        fs::create_dir_all(&folder).at(folder.display())?;
        for source in &sources {
            step.stop.check()?;
            move_file(source, &destination(source))
                .at(format_args!("moving {}", store::shown(step.folder(), source)))?;
        }
        Ok(Outcome::Done)
    }
}

fn have_same_content(one: &Path, other: &Path) -> io::Result<bool> {
    let (mut one, mut other) = (BufReader::new(File::open(one)?), BufReader::new(File::open(other)?));
    loop {
        let (ours, theirs) = (one.fill_buf()?, other.fill_buf()?);
        let length = ours.len().min(theirs.len());
        if length == 0 || ours[..length] != theirs[..length] {
            return Ok(ours == theirs);
        }
        one.consume(length);
        other.consume(length);
    }
}

/// The source goes only when the destination is whole and durable.
fn move_file(source: &Path, destination: &Path) -> io::Result<()> {
    if !destination.exists() && fs::hard_link(source.canonicalize()?, destination).is_err() {
        let copy = tempfile::NamedTempFile::new_in(destination.parent().unwrap_or(Path::new(".")))?;
        fs::copy(source, copy.path())?;
        copy.as_file().sync_all()?;
        copy.persist_noclobber(destination)?;
    }
    store::sync_folder_of(destination)?;
    crash_point("move-linked");
    fs::remove_file(source)?;
    store::sync_folder_of(source)
}
