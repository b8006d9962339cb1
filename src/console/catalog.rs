//! The job files that the console knows, loaded again only when they change.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
    sync::Arc,
    time::SystemTime,
};

use crate::{
    definition::{Job, Registry},
    domain::{Status, mask_passwords, outline::Outline},
    repository::Definition,
    store::real_path,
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
        });
        let definition = Definition { source: mask_passwords(&job.source).into_owned(), outline: job.outline.clone() };
        Self { definition: Arc::new(definition), params: params.collect() }
    }
}

impl JobFile {
    pub fn load(path: &Path, registry: &Registry) -> Self {
        // Errors name the file as it is given, and a short name leaves room for the line number.
        let here = std::env::current_dir().unwrap_or_default();
        let loaded = Job::load(path.strip_prefix(here).unwrap_or(path), registry);
        Self { path: path.into(), checked: loaded.map(|job| Checked::of(&job)).map_err(|invalid| invalid.0) }
    }

    pub fn outline(&self) -> Option<&Outline> {
        self.checked.as_ref().ok().map(|checked| &checked.definition.outline)
    }
}

/// A file's modification time and length.
type Stamp = (Option<SystemTime>, u64);

pub(super) struct Catalog {
    folder: Option<PathBuf>,
    /// The file on the command line, which may have any extension.
    opened: Option<PathBuf>,
    registry: Registry,
    files: BTreeMap<PathBuf, (Stamp, Arc<JobFile>)>,
}

impl Catalog {
    pub fn new(folder: Option<PathBuf>, opened: Option<PathBuf>, registry: Registry) -> Self {
        let folder = folder.map(|folder| real_path(&std::path::absolute(&folder).unwrap_or(folder)));
        let opened = opened.and_then(|file| Some(folder.as_ref()?.join(file.file_name()?)));
        Self { folder, opened, registry, files: BTreeMap::new() }
    }

    /// Looks at the folder and at the files that the history names, and tells whether any changed.
    pub fn refresh(&mut self, launched: impl Iterator<Item = PathBuf>) -> bool {
        let is_yaml = |path: &PathBuf| path.extension().is_some_and(|end| end == "yaml" || end == "yml");
        let is_hidden = |path: &PathBuf| path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
        let entries = self.folder.iter().filter_map(|folder| fs::read_dir(folder).ok()).flatten().flatten();
        let listed = entries.map(|entry| entry.path()).filter(|path| is_yaml(path) && !is_hidden(path));
        let paths: BTreeSet<PathBuf> = listed.chain(launched).chain(self.opened.clone()).collect();

        let (mut known, mut has_changed) = (std::mem::take(&mut self.files), false);
        for path in paths {
            let Some(found) = fs::metadata(&path).ok().filter(fs::Metadata::is_file) else { continue };
            let stamp = (found.modified().ok(), found.len());
            let file = known.remove(&path).filter(|(seen, _)| *seen == stamp).unwrap_or_else(|| {
                has_changed = true;
                (stamp, Arc::new(JobFile::load(&path, &self.registry)))
            });
            self.files.insert(path, file);
        }
        has_changed || !known.is_empty()
    }

    pub fn file(&self, path: &Path) -> Option<&Arc<JobFile>> {
        self.files.get(path).map(|(_, file)| file)
    }

    /// Every job by name: those that were launched, and those that only have a file.
    pub fn jobs(&self, launched: &[(String, PathBuf)]) -> Vec<JobRow> {
        let holds = |file: &&Arc<JobFile>, name: &str| file.outline().is_none_or(|outline| outline.name == name);
        let mut jobs: BTreeMap<String, Option<&Arc<JobFile>>> = launched
            .iter()
            .map(|(name, path)| (name.clone(), self.file(path).filter(|file| holds(file, name))))
            .collect();
        let is_in_folder = |file: &JobFile| file.path.parent() == self.folder.as_deref();
        for file in self.files.values().map(|(_, file)| file).filter(|file| is_in_folder(file)) {
            let file_name = file.path.file_name().unwrap_or_default().to_string_lossy().into_owned();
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
        jobs.into_iter().map(|(name, file)| JobRow { name, file: file.cloned(), recent: Vec::new() }).collect()
    }
}

#[derive(Clone, Default)]
pub(super) struct JobRow {
    pub name: String,
    /// None once the file is gone.
    pub file: Option<Arc<JobFile>>,
    /// Newest first.
    pub recent: Vec<Status>,
}

impl JobRow {
    pub fn fault(&self) -> Option<&str> {
        self.file.as_ref()?.checked.as_ref().err().map(String::as_str)
    }
}
