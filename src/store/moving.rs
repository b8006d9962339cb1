//! Moves a file between any two places. It never overwrites, and the source goes only when the copy is whole.

use std::{
    fs::{self, File},
    io::{self, BufRead, BufReader, Seek, Write},
    path::Path,
};

use super::{
    interface::{Stat, Upload},
    location::{Location, is_in_bucket, is_url},
    paths::{create_folders, real_path, sync_folder_of},
    stores::{Stores, mark_of},
};
use crate::domain::{At, Error, Result, crash_point};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Moved {
    Done,
    /// Another file has the name. Nothing has moved.
    NameTaken,
    /// The source is no longer what it was, and stays.
    SourceChanged,
}

impl Stores {
    /// Safe to repeat: an identical file at the destination is taken for the copy from a move that was cut short.
    /// With `version`, only that version of the source is moved.
    pub fn move_file(&self, source: &Path, version: Option<u64>, destination: &Path) -> Result<Moved> {
        let is_local = !is_url(source) && !is_url(destination);
        let version = match version {
            None if !is_local => Some(self.stat(source)?.ok_or_else(|| Error::fatal("it is gone"))?.version),
            given => given,
        };
        let has_changed = || match version {
            Some(version) => self.stat(source).map(|now| now.is_none_or(|now| now.version != version)),
            None => Ok(false),
        };
        if let (Some(from), Some(to), Some((store, _))) =
            (Location::of(source), Location::of(destination), self.store_of(source)?)
            && from.root() == to.root()
            && !has_changed()?
            && store.rename(from.name, to.name)?
        {
            crash_point("move-linked");
            return Ok(Moved::Done);
        }
        let is_new = match () {
            () if is_local => link_or_copy(source, destination)?,
            () if self.stat(destination)?.is_some() => false,
            () => self.create(destination, &self.whole_file(source)?, mark_of(source))?,
        };
        if !is_new && !self.have_same_content(source, destination)? {
            return Ok(Moved::NameTaken);
        }
        if !is_url(destination) {
            sync_folder_of(destination)?;
        }
        crash_point("move-linked");
        if has_changed()? {
            return if is_new { self.remove(destination) } else { Ok(()) }.map(|()| Moved::SourceChanged);
        }
        self.remove(source).map(|()| Moved::Done)
    }

    /// Writes a small file, unless one of that name is there.
    pub fn write_new(&self, path: &Path, text: &str) -> Result<()> {
        let mut content = tempfile::tempfile()?;
        content.write_all(text.as_bytes())?;
        content.rewind()?;
        self.create(path, &content, mark_of(path)).map(drop)
    }

    /// Makes a new file with this content, which appears whole. False if the name is taken.
    fn create(&self, path: &Path, mut content: &File, mark: u64) -> Result<bool> {
        match self.store_of(path)? {
            Some((store, name)) => {
                store.put(name, &Upload { file: content, length: content.metadata()?.len(), replaces: false, mark })
            }
            None => create_local(path, mark, |copy| io::copy(&mut content, &mut File::create(copy)?)),
        }
    }

    fn remove(&self, path: &Path) -> Result<()> {
        match self.store_of(path)? {
            Some((store, name)) => store.remove(name),
            None => Ok(fs::remove_file(path).and_then(|()| sync_folder_of(path))?),
        }
    }

    pub fn have_same_content(&self, one: &Path, other: &Path) -> Result<bool> {
        let size = |path| self.stat(path).map(|stat| stat.filter(|stat| !stat.is_folder).map(|stat| stat.size));
        if size(one)? != size(other)? {
            return Ok(false);
        }
        let stores = self.apart();
        let (mut one, mut other) = (BufReader::new(stores.bytes(one)?), BufReader::new(stores.bytes(other)?));
        let mut compare = || loop {
            let (ours, theirs) = (one.fill_buf()?, other.fill_buf()?);
            let length = ours.len().min(theirs.len());
            if length == 0 || ours[..length] != theirs[..length] {
                return Ok(ours == theirs);
            }
            one.consume(length);
            other.consume(length);
        };
        stores.or_outage(compare())
    }

    /// Whether two paths lead to one file, which must then not be taken for its own copy and removed. A server may
    /// have several names, and may be this machine. Only a new file in one folder shows that it is also the other.
    pub fn is_one_file(&self, one: &Path, other: &Path) -> Result<bool> {
        let are_local = !is_url(one) && !is_url(other);
        if are_local || is_in_bucket(one) || is_in_bucket(other) || one.file_name() != other.file_name() {
            return Ok(real_path(one) == real_path(other));
        }
        // SFTP tells times in whole seconds.
        let are_alike = |(one, other): (Stat, Stat)| {
            let apart = one.modified.duration_since(other.modified).unwrap_or_else(|earlier| earlier.duration());
            one.size == other.size && apart.as_secs() <= 1
        };
        if !self.stat(other)?.zip(self.stat(one)?).is_some_and(are_alike) {
            return Ok(false);
        }
        let name = format!(".{:016x}.probe", mark_of(one));
        let probe = other.with_file_name(&name);
        self.create(&probe, &tempfile::tempfile()?, mark_of(one))?;
        let is_seen = self.stat(&one.with_file_name(name))?.is_some();
        self.remove(&probe).map(|()| is_seen)
    }
}

/// Gives the source's content the new name. False if that is taken, which another step may do at any moment.
fn link_or_copy(source: &Path, destination: &Path) -> Result<bool> {
    let source = source.canonicalize()?;
    create_folder_of(destination)?;
    let _ = fs::remove_file(copy_beside(destination, mark_of(&source)));
    match fs::hard_link(&source, destination) {
        Ok(()) => Ok(true),
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(false),
        Err(_) => create_local(destination, mark_of(&source), |copy| fs::copy(&source, copy)),
    }
}

fn create_folder_of(file: &Path) -> Result<()> {
    file.parent().map_or(Ok(()), |folder| create_folders(folder).at(folder.display()))
}

/// The name is the same in every try, so that a copy which a kill left behind is found again.
fn copy_beside(destination: &Path, mark: u64) -> std::path::PathBuf {
    destination.with_file_name(format!(".{mark:016x}.moving"))
}

fn create_local(path: &Path, mark: u64, fill: impl FnOnce(&Path) -> io::Result<u64>) -> Result<bool> {
    create_folder_of(path)?;
    let copy = tempfile::TempPath::try_from_path(copy_beside(path, mark))?;
    // What a kill left there may be a link to a finished file.
    let _ = fs::remove_file(&copy);
    fill(&copy)?;
    File::open(&copy)?.sync_all()?;
    match copy.persist_noclobber(path) {
        Err(refused) if refused.error.kind() == io::ErrorKind::AlreadyExists => Ok(false),
        persisted => Ok(persisted.map(|()| true)?),
    }
}
