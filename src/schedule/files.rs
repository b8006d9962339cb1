//! Finds the job files in a folder, and loads each again only when it has changed.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    ffi::{OsStr, OsString},
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use crate::{
    definition::{Job, Registry, is_meant_as_job, load_each},
    domain::now,
    store::real_path,
};

/// The YAML files in a folder and its subfolders, but for hidden ones.
#[derive(Default)]
pub(crate) struct Listing {
    pub files: Vec<PathBuf>,
    pub unreadable: Vec<(PathBuf, String)>,
    /// Of any kind: jobs often keep their data beside them.
    entry_count: usize,
}

impl Listing {
    /// `folder` is a real path. Once it has met `limit` entries it enters no more subfolders.
    pub fn of(folder: &Path, limit: usize) -> Self {
        let (mut listing, mut visited) = (Self::default(), BTreeSet::new());
        let mut folders = VecDeque::from([folder.to_path_buf()]);
        while let Some(folder) = folders.pop_front().filter(|_| listing.entry_count <= limit) {
            if visited.insert(folder.clone())
                && let Err(error) = listing.add(&folder, &mut folders)
            {
                listing.unreadable.push((folder, error.to_string()));
            }
        }
        listing
    }

    fn add(&mut self, folder: &Path, subfolders: &mut VecDeque<PathBuf>) -> std::io::Result<()> {
        for entry in fs::read_dir(folder)? {
            let entry = entry?;
            self.entry_count += 1;
            let (name, Ok(kind)) = (entry.file_name(), entry.file_type()) else { continue };
            match name.as_encoded_bytes() {
                [b'.', ..] => {}
                _ if kind.is_dir() => subfolders.push_back(entry.path()),
                _ if kind.is_symlink() && entry.path().is_dir() => subfolders.push_back(real_path(&entry.path())),
                name if name.ends_with(b".yaml") || name.ends_with(b".yml") => self.files.push(entry.path()),
                _ => {}
            }
        }
        Ok(())
    }

    /// How long to wait before listing again, so that watching a large folder costs no more than a small one.
    pub fn rest(&self) -> Duration {
        Duration::from_millis(1000 + self.entry_count.min(29_000) as u64)
    }
}

pub(crate) struct ListedFile {
    pub path: PathBuf,
    /// Or the rendered errors.
    pub job: Result<Arc<Job>, String>,
    /// Other YAML may lie among the jobs.
    pub is_meant_as_job: bool,
}

impl ListedFile {
    pub fn load(path: &Path, registry: &Registry) -> Self {
        // Errors name the file as it is given, and a short name leaves room for the line number.
        let here = std::env::current_dir().unwrap_or_default();
        let job =
            Job::load(path.strip_prefix(here).unwrap_or(path), registry).map(Arc::new).map_err(|invalid| invalid.text);
        Self { path: path.into(), is_meant_as_job: job.is_ok() || is_meant_as_job(path), job }
    }

    /// The other files that were read for it.
    fn side_files(&self) -> [Option<PathBuf>; 2] {
        self.job.as_ref().map(|job| [job.except_file(), job.profiles_file()]).unwrap_or_default()
    }
}

/// Differs once a file has changed.
#[derive(Clone, Copy, PartialEq)]
struct Stamp {
    inode: u64,
    length: u64,
    changed: (i64, i64),
}

impl Stamp {
    /// None for a file that has only just changed, because a second change could leave the same stamp.
    fn of(found: &fs::Metadata) -> Option<Self> {
        let stamp = Self { inode: found.ino(), length: found.len(), changed: (found.ctime(), found.ctime_nsec()) };
        (now().timestamp().abs_diff(found.ctime()) > 1).then_some(stamp)
    }

    fn at(path: &Path) -> Option<Self> {
        Self::of(&fs::metadata(path).ok()?)
    }
}

struct Cached {
    file: Arc<ListedFile>,
    stamp: Option<Stamp>,
    side_stamps: [Option<Stamp>; 2],
}

impl Cached {
    /// A broken job is always loaded again, since what it lacks may be another file.
    fn is_current(&self, stamp: Option<Stamp>, stamp_at: &mut impl FnMut(PathBuf) -> Option<Stamp>) -> bool {
        let is_same = |then: Option<Stamp>, now| then.is_some() && then == now;
        is_same(self.stamp, stamp)
            && (self.file.job.is_ok() || !self.file.is_meant_as_job)
            && (self.file.side_files().into_iter().zip(self.side_stamps))
                .all(|(path, then)| path.is_none_or(|path| is_same(then, stamp_at(path))))
    }
}

pub(crate) struct JobFiles {
    registry: Registry,
    /// By text, which compares faster than a path.
    cached: BTreeMap<OsString, Cached>,
}

impl JobFiles {
    pub fn new(registry: Registry) -> Self {
        Self { registry, cached: BTreeMap::new() }
    }

    /// Keeps those of the files that exist, and tells whether anything may have changed.
    pub fn refresh<'a>(&mut self, paths: impl Iterator<Item = &'a PathBuf>) -> bool {
        let paths: BTreeSet<&OsStr> = paths.map(|path| path.as_os_str()).collect();
        let (mut earlier, mut stale) = (std::mem::take(&mut self.cached), Vec::new());
        // Many jobs share one file of holidays, or of profiles.
        let mut stamps = BTreeMap::<OsString, _>::new();
        let mut stamp_at =
            |path: PathBuf| *stamps.entry(path.into()).or_insert_with_key(|path| Stamp::at(path.as_ref()));
        for path in paths {
            let stamp = match fs::metadata(path) {
                Ok(found) if found.is_file() => Stamp::of(&found),
                Err(_) if Path::new(path).is_symlink() => None,
                _ => continue,
            };
            match earlier.remove_entry(path) {
                Some((path, cached)) if cached.is_current(stamp, &mut stamp_at) => {
                    drop(self.cached.insert(path, cached))
                }
                before => stale.push((path, stamp, before.map(|(_, cached)| cached.file))),
            }
        }
        let mut has_changed = !earlier.is_empty();
        let loaded = load_each(&stale, |(path, ..)| ListedFile::load(Path::new(path), &self.registry));
        for ((path, stamp, before), file) in stale.into_iter().zip(loaded) {
            let still_broken = before.filter(|before| matches!((&before.job, &file.job), (Err(a), Err(b)) if a == b));
            has_changed |= still_broken.is_none();
            let side_stamps = file.side_files().map(|path| path.and_then(&mut stamp_at));
            let file = still_broken.unwrap_or_else(|| Arc::new(file));
            self.cached.insert(path.into(), Cached { file, stamp, side_stamps });
        }
        has_changed
    }

    pub fn all(&self) -> impl Iterator<Item = &Arc<ListedFile>> {
        self.cached.values().map(|cached| &cached.file)
    }

    pub fn get(&self, path: &Path) -> Option<&Arc<ListedFile>> {
        self.cached.get(path.as_os_str()).map(|cached| &cached.file)
    }
}
