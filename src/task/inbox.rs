//! The `inbox` plan's options, and the files that it would take now.

use std::{
    collections::{HashMap, HashSet},
    path::{Path, PathBuf},
    time::Duration,
};

use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    domain::{At, Error, Result},
    expr::{Name, Template, TemplatePart, Templated},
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
    /// Those of the three that may be others in the next run, each with its key.
    changing: Vec<(&'static str, PathBuf)>,
}

impl InboxOptions {
    pub fn folders(&self, step: &StepContext) -> Result<Folders> {
        let (scope, stores) = (step.scope(), step.stores());
        let glob = self.files.get(scope)?;
        let inbox = stores.locate_writable(&glob)?.parent().map(store::real_path);
        let mut changing = Vec::new();
        let mut folder = |key: &'static str, written: &Templated<String>| {
            let folder = store::real_path(&stores.locate_writable(&written.get(scope)?).at(format_args!("`{key}`"))?);
            if inbox.as_ref() == Some(&folder) {
                return Err(is_the_inbox(key));
            }
            if changes_between_runs(written.template(), self.files.template()) {
                changing.push((key, folder.clone()));
            }
            Ok(folder)
        };
        Ok(Folders {
            settle: Templated::optional(&self.settle, scope)?.unwrap_or(SETTLE),
            done: folder("done", &self.done)?,
            bad: self.bad.as_ref().map(|bad| folder("bad", bad)).transpose()?,
            duplicate: self.duplicate.as_ref().map(|duplicate| folder("duplicate", duplicate)).transpose()?,
            glob,
            changing,
        })
    }
}

fn is_the_inbox(key: &str) -> Error {
    Error::fatal(format_args!("`{key}` is the inbox itself")).hint("give it another folder")
}

/// As `done/${{ current_date }}` does. A template at the start names a place, and one that the glob shares moves both.
fn changes_between_runs(folder: &Template, glob: &Template) -> bool {
    let changes = |name: &Name| {
        !matches!(name, Name::Profile(_) | Name::Env(_) | Name::Secret(_) | Name::Job) && !glob.uses(|its| its == name)
    };
    let mut parts = folder.parts().iter().filter(|part| !matches!(part, TemplatePart::Text(text) if text.is_empty()));
    parts.next();
    parts.any(|part| matches!(part, TemplatePart::Expression(expression) if expression.uses(changes)))
}

impl Folders {
    /// Those that files are put away in, each with its key.
    fn away(&self) -> impl Iterator<Item = (&'static str, &Path)> {
        let folders = [("done", Some(&self.done)), ("bad", self.bad.as_ref()), ("duplicate", self.duplicate.as_ref())];
        folders.into_iter().filter_map(|(key, folder)| Some((key, folder?.as_path())))
    }

    /// In name order, without those that have been put away: a glob such as `in/**/*.csv` may reach them.
    pub fn settled_files(&self, stores: &Stores) -> Result<Vec<PathBuf>> {
        self.files_unchanged_for(self.settle, stores)
    }

    fn files_unchanged_for(&self, time: Duration, stores: &Stores) -> Result<Vec<PathBuf>> {
        let away: HashSet<&Path> = self.away().map(|(_, folder)| folder).collect();
        let is_put_away = |file: &Path| file.parent().is_some_and(|folder| away.contains(&*store::real_path(folder)));
        let mut files = stores.settled(&self.glob, time)?;
        files.retain(|file| !is_put_away(file));
        Ok(files)
    }

    /// Leaves out what has been put away in a folder that the glob spells otherwise, as with another name for an SFTP
    /// server. Finding that out may write to the folder, so only a run does it.
    pub fn without_put_away(&self, mut files: Vec<PathBuf>, stores: &Stores) -> Result<Vec<PathBuf>> {
        let glob = stores.locate(&self.glob)?;
        for (key, away) in self.away().filter(|(_, away)| store::is_url(away) || store::is_url(&glob)) {
            let one_in_each_folder: HashMap<_, _> = files.iter().map(|file| (file.parent(), file)).collect();
            let mut same = Vec::new();
            for (folder, file) in one_in_each_folder {
                match stores.is_one_file(file, &away.join(file.file_name().unwrap_or_default())) {
                    Ok(true) if folder == glob.parent() => return Err(is_the_inbox(key)),
                    Ok(true) => same.extend(folder.map(PathBuf::from)),
                    Ok(false) => {}
                    // A folder that is out of reach fails only a run that has a file for it.
                    Err(_) => break,
                }
            }
            files.retain(|file| !same.iter().any(|folder| file.parent() == Some(folder)));
        }
        Ok(files)
    }

    /// The glob passes over this run's folders only, so a later run would load `file` again from one that changes.
    pub fn check_stays_away(&self, file: &Path, step: &StepContext) -> Result<()> {
        let located = step.stores().locate(&self.glob)?;
        let glob = if store::is_url(&located) { located.to_string_lossy() } else { self.glob.as_str().into() };
        let name = file.file_name().unwrap_or_default();
        match self.changing.iter().find(|(_, folder)| store::would_match(step.folder(), &glob, &folder.join(name))) {
            Some((key, _)) => Err(Error::fatal(format_args!(
                "`{key}` changes from run to run and `files` reaches into it, so its files would be taken again"
            ))
            .hint("move it out of the inbox, or narrow `files`")),
            None => Ok(()),
        }
    }

    /// Why no file has settled, unless the inbox is simply empty.
    pub fn why_none(&self, stores: &Stores) -> Result<Option<String>> {
        let glob = stores.locate(&self.glob)?;
        let written = stores.shown(&glob);
        let written = written.trim_end_matches('/');
        if stores.is_folder(&glob) {
            return Ok(Some(format!("`files` names the folder {written}; write {written}/* for the files in it")));
        }
        if glob.ends_with("**") {
            return Ok(Some(format!("`files` ends in `**`, which matches only folders; write {written}/* instead")));
        }
        let folder = glob.ancestors().skip(1).find(|above| !store::is_glob(&stores.shown(above)));
        let is_missing = |folder: &&Path| store::is_url(folder) == store::is_url(&glob) && stores.lacks_folder(folder);
        if let Some(missing) = folder.filter(is_missing) {
            return Ok(Some(format!("the inbox's folder {} is not there", stores.shown(missing))));
        }
        let arriving =
            if self.settle.is_zero() { Vec::new() } else { self.files_unchanged_for(Duration::ZERO, stores)? };
        Ok(arriving.first().map(|file| {
            let (file, settle) = (stores.shown(file), humantime::format_duration(self.settle));
            format!("no file has settled: {file} is left until it has been unchanged for {settle}")
        }))
    }
}
