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
use xxhash_rust::xxh3::xxh3_64;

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
        let _waiting = step.stop.waiting_for(&format!("the file {}", self.0));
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

/// Gives the source's content the new name, unless that is taken. Another step may take it at any moment.
fn link_or_copy(source: &Path, destination: &Path) -> io::Result<()> {
    let source = source.canonicalize()?;
    // The name is the same in every try, so that a copy which a kill left behind is found again.
    let copy = destination.with_file_name(format!(".{:016x}.moving", xxh3_64(source.as_os_str().as_encoded_bytes())));
    let _ = fs::remove_file(&copy);
    match fs::hard_link(&source, destination) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => {
            let copy = tempfile::TempPath::try_from_path(copy)?;
            fs::copy(&source, &copy)?;
            File::open(&copy)?.sync_all()?;
            Ok(copy.persist_noclobber(destination)?)
        }
        linked => linked,
    }
}

/// The source goes only when the destination is whole and durable.
fn move_file(source: &Path, destination: &Path) -> Result<()> {
    match link_or_copy(source, destination) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => return Err(error.into()),
        Err(_) if !have_same_content(source, destination)? => {
            return Err(Error::fatal("it would overwrite another file of that name, which has just arrived there")
                .hint("rename one of the two, or move them to different folders"));
        }
        _ => {}
    }
    store::sync_folder_of(destination)?;
    crash_point("move-linked");
    fs::remove_file(source)?;
    Ok(store::sync_folder_of(source)?)
}
