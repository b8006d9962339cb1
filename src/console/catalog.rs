//! The job files that the console knows, loaded again only when they change.

use std::{
    collections::{BTreeMap, BTreeSet},
    ffi::OsString,
    path::{Path, PathBuf},
    sync::Arc,
    time::Instant,
};

use crate::{
    definition::{Job, Registry},
    domain::{Status, mask_passwords, outline::Outline},
    repository::{Definition, PastRun, Unfinished},
    schedule::{JobFiles, ListedFile, Listing, Roster},
    store::{real_path, shown},
};

pub(super) struct JobFile {
    pub path: PathBuf,
    /// Or the rendered errors.
    pub checked: Result<Checked, String>,
}

pub(super) struct Checked {
    /// Masked like a stored one, so that the two compare.
    pub definition: Arc<Definition>,
    pub params: Vec<Parameter>,
    pub profiles: Vec<String>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Parameter {
    pub name: String,
    pub kind: &'static str,
    pub default: Option<String>,
    pub is_required: bool,
    pub is_identifying: bool,
    pub increments: bool,
    pub description: Option<String>,
    /// The values that it can have, if they are few.
    pub choices: Vec<String>,
}

impl Parameter {
    /// "date, required, identifying"
    pub fn traits(&self) -> String {
        let traits = [(true, self.kind), (self.is_required, "required"), (self.is_identifying, "identifying")];
        traits.iter().filter(|(holds, _)| *holds).map(|(_, word)| *word).collect::<Vec<_>>().join(", ")
    }
}

impl Checked {
    pub fn of(job: &Job) -> Self {
        let params = job.params.0.iter().map(|(name, param)| Parameter {
            name: name.clone(),
            kind: param.kind().name(),
            default: param.default.as_ref().map(|default| mask_passwords(default.template().source()).into_owned()),
            is_required: param.is_required(),
            is_identifying: param.identifying,
            increments: param.increment,
            description: param.description.clone(),
            choices: Vec::new(),
        });
        let definition = Definition { source: mask_passwords(&job.source).into_owned(), outline: job.outline.clone() };
        Self {
            definition: Arc::new(definition),
            params: params.collect(),
            profiles: job.profiles.names().map(String::from).collect(),
        }
    }
}

impl JobFile {
    pub fn load(path: &Path, registry: &Registry) -> Self {
        Self::of(&ListedFile::load(path, registry))
    }

    fn of(file: &ListedFile) -> Self {
        Self { path: file.path.clone(), checked: file.job.as_deref().map(Checked::of).map_err(String::clone) }
    }

    pub fn outline(&self) -> Option<&Outline> {
        self.checked.as_ref().ok().map(|checked| &checked.definition.outline)
    }
}

/// A console that is opened on a home folder must not walk all of it.
const MOST_ENTRIES_LISTED: usize = 20_000;

pub(super) struct Catalog {
    /// The one whose schedules are shown.
    pub profile: Option<String>,
    folder: Option<PathBuf>,
    /// The file on the command line, which may have any extension.
    opened: Option<PathBuf>,
    listing: Listing,
    listed_at: Option<Instant>,
    loaded: JobFiles,
    files: BTreeMap<OsString, Arc<JobFile>>,
}

impl Catalog {
    pub fn new(folder: Option<PathBuf>, opened: Option<PathBuf>, registry: Registry, profile: Option<String>) -> Self {
        let folder = folder.map(|folder| real_path(&std::path::absolute(&folder).unwrap_or(folder)));
        let opened = opened.and_then(|file| Some(folder.as_ref()?.join(file.file_name()?)));
        let (listing, listed_at, files) = Default::default();
        Self { profile, folder, opened, listing, listed_at, loaded: JobFiles::new(registry), files }
    }

    /// Looks at the folder and at the files that the repository names, and tells whether any changed.
    pub fn refresh<'a>(&'a mut self, named: impl Iterator<Item = &'a PathBuf>) -> bool {
        if let Some(folder) = &self.folder
            && self.listed_at.is_none_or(|then| then.elapsed() >= self.listing.rest())
        {
            // Nobody has called the folder of a single job file a folder of jobs, so its subfolders are left alone.
            self.listing = Listing::of(folder, if self.opened.is_some() { 0 } else { MOST_ENTRIES_LISTED });
            self.listed_at = Some(Instant::now());
        }
        let has_changed = self.loaded.refresh(self.listing.files.iter().chain(named).chain(&self.opened));
        if has_changed {
            self.files =
                self.loaded.all().map(|file| (file.path.clone().into(), Arc::new(JobFile::of(file)))).collect();
        }
        has_changed
    }

    pub fn file(&self, path: &Path) -> Option<&Arc<JobFile>> {
        self.files.get(path.as_os_str())
    }

    pub fn job(&self, path: &Path) -> Option<&Job> {
        self.loaded.get(path)?.job.as_deref().ok()
    }

    /// The folder's schedules, and those that a look has seen elsewhere, unless the folder has a job of the same name.
    pub fn roster(&self, seen: &[(String, PathBuf)]) -> Roster {
        let own = self.listing.files.iter().chain(&self.opened).filter_map(|path| self.loaded.get(path));
        let mut files: BTreeMap<_, _> = own.map(|file| (file.path.as_os_str(), file)).collect();
        let jobs = files.values().filter_map(|file| file.job.as_ref().ok());
        let names: BTreeSet<&String> = jobs.filter(|job| job.schedule.is_some()).map(|job| &job.outline.name).collect();
        let others =
            seen.iter().filter(|(name, _)| !names.contains(name)).filter_map(|(_, path)| self.loaded.get(path));
        files.extend(others.map(|file| (file.path.as_os_str(), file)));
        Roster::of(files.into_values().map(|file| &**file), self.profile.as_deref())
    }

    /// Every job by name: those that were launched, and those that only have a file.
    pub fn jobs(&self, launched: &[(String, PathBuf)]) -> Vec<JobRow> {
        let holds = |file: &&Arc<JobFile>, name: &str| file.outline().is_none_or(|outline| outline.name == name);
        let mut jobs: BTreeMap<String, Option<&Arc<JobFile>>> = launched
            .iter()
            .map(|(name, path)| (name.clone(), self.file(path).filter(|file| holds(file, name))))
            .collect();
        let listed =
            self.listing.files.iter().filter(|path| self.loaded.get(path).is_some_and(|it| it.is_meant_as_job));
        let listed: BTreeSet<_> = listed.chain(&self.opened).map(|path| path.as_os_str()).collect();
        let is_in_folder = |file: &JobFile| listed.contains(file.path.as_os_str());
        for file in self.files.values().filter(|file| is_in_folder(file)) {
            let file_name = shown(self.folder.as_deref().unwrap_or(Path::new("")), &file.path);
            let name = match file.outline() {
                Some(outline) => outline.name.clone(),
                None if launched.iter().any(|(_, path)| *path == file.path) => continue,
                None => file_name.clone(),
            };
            // The folder's file wins over one from elsewhere. A second file with the same job goes by its own name.
            let rival =
                jobs.get(&name).copied().flatten().filter(|other| is_in_folder(other) && other.path != file.path);
            jobs.insert(if rival.is_some() { file_name } else { name }, Some(file));
        }
        jobs.into_iter().map(|(name, file)| JobRow { name, file: file.cloned(), ..JobRow::default() }).collect()
    }
}

/// How many of a job's runs its row holds.
pub(super) const RECENT_RUNS: usize = 12;

#[derive(Clone, Default)]
pub(super) struct JobRow {
    pub name: String,
    /// None once the file is gone.
    pub file: Option<Arc<JobFile>>,
    /// Newest first.
    pub recent: Vec<PastRun>,
    pub unfinished: Unfinished,
    /// In its last execution, or in the last call of `on_late`.
    pub has_failed_listener: bool,
}

impl JobRow {
    pub fn is_restartable(&self) -> bool {
        self.file.as_ref().and_then(|file| file.outline()).is_none_or(|outline| outline.restartable)
    }

    /// The status that it is marked with. No later success hides an instance that awaits a restart.
    pub fn standing(&self) -> Option<Status> {
        match self.recent.first()?.status {
            last if last.is_running() => Some(last),
            _ if self.unfinished.failed > 0 => Some(Status::Failed),
            _ if self.unfinished.stopped > 0 => Some(Status::Stopped),
            last => Some(last),
        }
    }

    pub fn fault(&self) -> Option<&str> {
        self.file.as_ref()?.checked.as_ref().err().map(String::as_str)
    }
}
