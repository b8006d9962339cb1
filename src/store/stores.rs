//! A step's way to its files, wherever they are.

use std::{
    collections::HashMap,
    fs::{File, Metadata},
    io::{self, Read, Seek, Write},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, UNIX_EPOCH},
};

use parking_lot::Mutex;
use ring::digest;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::{
    access::{Access, Retry},
    confinement::Confinement,
    download::{Download, Outage, SharedDownload},
    globbing,
    input::Input,
    interface::{Stat, Store, Upload},
    local_glob,
    location::{Location, Scheme, is_in_bucket, is_url},
    network::{self, Connections},
    paths::{self, is_glob, locate, real_path},
};
use crate::domain::{At, Error, MASK, Result, Stop, text::hex};

#[derive(Clone)]
pub(crate) struct Stores {
    folder: Arc<Path>,
    pub(super) access: Access,
    connections: Arc<Connections>,
    /// What stood before the `@` in the step's URLs, by their roots without it.
    logins: Arc<Mutex<HashMap<String, String>>>,
    /// By their roots.
    opened: Arc<Mutex<HashMap<String, Arc<dyn Store>>>>,
    outage: Outage,
    confinement: Confinement,
}

impl Stores {
    /// Relative paths start at `folder`.
    pub fn new(folder: &Path, env: &[(String, String)], connections: &Arc<Connections>) -> Self {
        let (logins, opened, outage, confinement) = Default::default();
        let access = Access { env: env.into(), stop: Stop::default(), retry: None };
        Self { folder: folder.into(), access, connections: connections.clone(), logins, opened, outage, confinement }
    }

    pub fn confined(self, confinement: &Confinement) -> Self {
        Self { confinement: confinement.clone(), ..self }
    }

    pub fn with_retry(self, retry: Retry) -> Self {
        Self { access: Access { retry: Some(retry), ..self.access }, ..self }
    }

    /// For one piece of work.
    pub fn obeying(&self, stop: Stop) -> Self {
        let access = Access { stop, ..self.access.clone() };
        Self { access, opened: Arc::default(), outage: Arc::default(), ..self.clone() }
    }

    /// For downloads whose outage is no others'.
    pub(super) fn apart(&self) -> Self {
        Self { outage: Arc::default(), ..self.clone() }
    }

    /// A path from a job file. A URL's password is kept here, so that no path, checkpoint or message has it.
    pub fn locate(&self, written: &str) -> Result<PathBuf> {
        self.confinement.admit(&self.folder, written)?;
        let path = locate(&self.folder, written)?;
        if let Some(location) = Location::of(Path::new(written))
            && let Some(login) = location.login.filter(|_| location.login != location.public().login)
        {
            if login.split_once(':').is_some_and(|(_, password)| password == MASK) {
                return Err(Error::fatal("the URL's password is masked, and is never stored").hint("give it again"));
            }
            self.logins.lock().entry(location.public().root()).or_insert_with(|| login.into());
        }
        Ok(path)
    }

    /// The same for what is to be listed, moved or written, which a web server doesn't allow.
    pub fn locate_writable(&self, written: &str) -> Result<PathBuf> {
        let path = self.locate(written)?;
        match Location::of(&path) {
            Some(location) if location.scheme == Scheme::Web => {
                Err(Error::fatal("an http:// or https:// URL can only be a reader's `path`")
                    .hint("give a local path, or an s3:// or sftp:// URL"))
            }
            // Missing credentials are told before any work is done.
            _ => self.store_of(&path).map(drop).map(|()| path),
        }
    }

    /// One spelling for each output file. A link is followed, so that publishing replaces the file and not the link.
    pub fn target(&self, written: &str) -> Result<PathBuf> {
        let path = self.locate_writable(written)?;
        match Location::of(&path) {
            Some(location) if matches!(location.name.rsplit('/').next(), Some("" | "." | "..")) => {
                Err(Error::fatal(format_args!("{} names no file", path.display())).hint("add the file's name to it"))
            }
            _ => Ok(real_path(&path)),
        }
    }

    /// As a job file would spell it, password and all.
    pub fn spelt(&self, path: &Path) -> String {
        match Location::of(path) {
            Some(location) => location.with_login(self.login(&location).as_deref()).path().display().to_string(),
            None => self.shown(path),
        }
    }

    pub fn shown(&self, path: &Path) -> String {
        paths::shown(&self.folder, path)
    }

    fn login(&self, location: &Location) -> Option<String> {
        self.logins.lock().get(&location.root()).cloned().or(location.login.map(String::from))
    }

    /// With the file's name there. None for a local file.
    pub(super) fn store_of<'p>(&self, path: &'p Path) -> Result<Option<(Arc<dyn Store>, &'p str)>> {
        let Some(location) = Location::of(path) else { return Ok(None) };
        let mut opened = self.opened.lock();
        let store = match opened.get(&location.root()) {
            Some(store) => store.clone(),
            None => {
                let login = self.login(&location);
                let store = network::store(
                    &location.with_login(login.as_deref()),
                    &self.access,
                    &self.folder,
                    &self.connections,
                );
                opened.entry(location.root()).or_insert(store.at(location.root())?).clone()
            }
        };
        Ok(Some((store, location.name)))
    }

    /// None if there is no such file.
    pub fn stat(&self, path: &Path) -> Result<Option<Stat>> {
        match self.store_of(path)? {
            Some((store, name)) => store.stat(name),
            None => match path.metadata() {
                Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
                    Ok(None)
                }
                found => Ok(Some(local_stat(&found?))),
            },
        }
    }

    /// False if that can't be told. In a bucket, a folder is only the start of some keys.
    pub fn is_folder(&self, path: &Path) -> bool {
        match self.store_of(path) {
            Ok(Some((store, name))) if is_in_bucket(path) => {
                let folder = format!("{}/", name.trim_end_matches('/'));
                !is_glob(name) && store.list(&folder, "").is_ok_and(|inside| !inside.is_empty())
            }
            _ => self.stat(path).is_ok_and(|stat| stat.is_some_and(|stat| stat.is_folder)),
        }
    }

    /// Never in a bucket, where an empty folder can't be told from a missing one.
    pub fn lacks_folder(&self, folder: &Path) -> bool {
        !is_in_bucket(folder) && matches!(self.stat(folder), Ok(None))
    }

    /// Sorted. A path that exists as written is never taken for a glob, and a wildcard passes over hidden files,
    /// among them outputs that are still being written.
    pub fn matching(&self, pattern: &str) -> Result<Vec<PathBuf>> {
        match self.locate_writable(pattern)? {
            url if is_url(&url) => Ok(self.matching_on_server(&url)?.into_iter().map(|(path, _)| path).collect()),
            _ => local_glob::matching(&self.folder, pattern),
        }
    }

    /// The same, without folders, and without files that have been modified in the last `settle`.
    pub fn settled(&self, pattern: &str, settle: Duration) -> Result<Vec<PathBuf>> {
        let found = match self.locate_writable(pattern)? {
            url if is_url(&url) => self.matching_on_server(&url)?,
            _ => {
                let with_stat = |path: PathBuf| Ok(self.stat(&path).at(self.shown(&path))?.map(|stat| (path, stat)));
                let files = local_glob::matching_any_name(&self.folder, pattern)?.into_iter().map(with_stat);
                files.filter_map(Result::transpose).collect::<Result<_>>()?
            }
        };
        let settled = found.into_iter().filter(|(_, stat)| !stat.is_folder && stat.time_to_settle(settle).is_none());
        Ok(settled.map(|(path, _)| path).collect())
    }

    fn matching_on_server(&self, url: &Path) -> Result<Vec<(PathBuf, Stat)>> {
        let (Some(location), Some((store, name))) = (Location::of(url), self.store_of(url)?) else {
            return Ok(Vec::new());
        };
        match store.stat(name).at(url.display())? {
            Some(stat) => return Ok(vec![(url.into(), stat)]),
            None if !is_glob(name) => return Ok(Vec::new()),
            None => {}
        }
        let found = globbing::matching(&*store, name, &self.access.stop).at(url.display())?;
        let path = |name: &str| PathBuf::from(location.root() + name);
        let mut files: Vec<_> = found.into_iter().map(|(name, stat)| (path(&name), stat)).collect();
        files.sort_by(|one, other| one.0.cmp(&other.0));
        files.dedup_by(|one, other| one.0.as_os_str() == other.0.as_os_str());
        Ok(files)
    }

    pub fn at_least_one(&self, pattern: &str) -> Result<Vec<PathBuf>> {
        let path = self.locate(pattern)?;
        let (files, is_folder, place) = match Location::of(&path) {
            Some(location) if location.scheme == Scheme::Web => return Ok(vec![path]),
            Some(_) => {
                let found = self.matching_on_server(&path)?;
                let is_folder =
                    found.iter().any(|(_, stat)| stat.is_folder) || (found.is_empty() && self.is_folder(&path));
                (found.into_iter().map(|(path, _)| path).collect(), is_folder, String::new())
            }
            None => {
                let place = format!(" (relative paths start at {})", self.folder.display());
                (local_glob::matching(&self.folder, pattern)?, path.is_dir(), place)
            }
        };
        let pattern = if is_url(&path) { self.shown(&path) } else { pattern.into() };
        let fault = if is_glob(&pattern) { "no file matches" } else { "no such file:" };
        match () {
            () if is_folder => Err(Error::fatal(format_args!("{pattern} is a folder; name a file, or use a glob"))),
            () if files.is_empty() => Err(Error::fatal(format_args!("{fault} {pattern}{place}"))),
            () => Ok(files),
        }
    }

    fn download(&self, path: &Path) -> Result<Option<SharedDownload>> {
        let Some((store, name)) = self.store_of(path)? else { return Ok(None) };
        let (download, shown) = (Download::open(store, name, &self.access), self.shown(path).into());
        let download = download.inspect_err(|error| *self.outage.lock() = Some(error.clone().at(&shown)))?;
        Ok(Some(SharedDownload { download: Arc::new(download.into()), outage: self.outage.clone(), shown }))
    }

    /// The file's bytes as they are stored. Pass their errors through [`Self::or_outage`].
    pub(super) fn bytes(&self, path: &Path) -> Result<Box<dyn Read>> {
        Ok(match self.download(path)? {
            Some(download) => Box::new(download),
            None => Box::new(File::open(path)?),
        })
    }

    /// The SHA-256 of those bytes.
    pub fn digest(&self, path: &Path) -> Result<String> {
        let stores = self.apart();
        let (mut bytes, mut hasher) = (stores.bytes(path)?, digest::Context::new(&digest::SHA256));
        let mut buffer = vec![0; 128 << 10];
        while let count @ 1.. = stores.or_outage(bytes.read(&mut buffer).map_err(Error::from))? {
            self.access.stop.check()?;
            hasher.update(&buffer[..count]);
        }
        Ok(hex(hasher.finish().as_ref()))
    }

    /// The file as it is, or unpacked if its name says so. Pass its errors through [`Self::or_outage`].
    pub fn input(&self, path: &Path) -> Result<Input> {
        Ok(match self.download(path)? {
            Some(download) => Input::downloading(download, path)?,
            None => Input::unpacking(File::open(path)?, path, None)?,
        })
    }

    /// What [`Input::proof`] would give now.
    pub fn proof(&self, path: &Path) -> Result<Option<u64>> {
        Ok(self.stat(path)?.and_then(|stat| stat.proof()).map(|proof| Input::proof_for(path, proof)))
    }

    /// Fails if a download has, whatever was made of the bytes that came.
    pub fn or_outage<T>(&self, outcome: Result<T>) -> Result<T> {
        self.outage.lock().clone().map_or(outcome, Err)
    }

    /// For a format that is read in an order of its own. A file on a server is copied to a nameless temporary one.
    pub fn whole_file(&self, path: &Path) -> Result<File> {
        let Some((store, name)) = self.store_of(path)? else { return Ok(File::open(path)?) };
        let no_room = |error: io::Error| {
            Error::fatal(format_args!("can't copy it to {}: {error}", std::env::temp_dir().display()))
                .hint("set TMPDIR to a folder that has room")
                .given_up()
        };
        let (mut download, mut buffer) = (Download::open(store, name, &self.access)?, vec![0; 256 << 10]);
        let mut copy = tempfile::tempfile().map_err(no_room)?;
        while let count @ 1.. = download.read(&mut buffer)? {
            copy.write_all(&buffer[..count]).map_err(no_room)?;
        }
        Ok(copy.rewind().map(|()| copy)?)
    }

    /// Puts a local file in the place of one on a server, where it appears whole.
    pub fn upload(&self, file: &Path, target: &Path) -> Result<()> {
        let (store, name) = self.store_of(target)?.ok_or_else(|| Error::fatal("it is on no server"))?;
        let (mark, file) = (mark_of(file), &File::open(file)?);
        store.put(name, &Upload { file, length: file.metadata()?.len(), replaces: true, mark }).map(drop)
    }
}

pub(super) fn mark_of(path: &Path) -> u64 {
    xxh3_64(path.as_os_str().as_encoded_bytes())
}

/// A local file may be written to and get its old time back, and reading it again is cheap. So its version is no proof.
fn local_stat(found: &Metadata) -> Stat {
    let facts = [found.len(), found.mtime() as u64, found.mtime_nsec() as u64].map(u64::to_le_bytes);
    Stat {
        is_folder: found.is_dir(),
        size: found.len(),
        modified: found.modified().unwrap_or(UNIX_EPOCH),
        version: xxh3_64_with_seed(facts.as_flattened(), found.ino()),
        is_version_proof: false,
    }
}
