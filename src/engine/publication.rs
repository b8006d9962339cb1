//! Output files are staged beside their targets, and renamed when their step completes. Those for a server are
//! staged in a scratch folder, and uploaded.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    io::{self, BufRead, BufReader, BufWriter, Read, Write},
    os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, chown},
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use crate::{
    domain::{At, Error, Result, crash_point, text::shorten},
    store::{Packing, Stores, is_url, sync_folders},
};

/// The local path beside which a target is locked and staged: itself, or for one on a server a name in `scratch`.
pub(super) fn anchor(target: &Path, scratch: &Path) -> PathBuf {
    if !is_url(target) {
        return target.into();
    }
    let hash = xxhash_rust::xxh3::xxh3_64(target.as_os_str().as_encoded_bytes());
    scratch.join(format!("{hash:016x}-{}", shorten(&target.file_name().unwrap_or_default().to_string_lossy(), 30)))
}

/// A hidden file beside the target, which no glob picks up.
pub(super) fn beside(target: &Path, suffix: &str) -> PathBuf {
    let name = target.file_name().unwrap_or_default().to_string_lossy();
    // The hash tells apart long names that start alike.
    let short = if name.len() > 120 {
        format!("{}{:x}", shorten(&name, 30), xxhash_rust::xxh3::xxh3_64(name.as_bytes()))
    } else {
        name.into()
    };
    target.with_file_name(format!(".{short}.{suffix}"))
}

/// The hidden folder in which a split's files are staged, beside their index.
pub(super) fn parts_folder(index: &Path) -> PathBuf {
    index.with_extension("parts")
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Publication {
    pub staged: PathBuf,
    pub target: PathBuf,
    pub length: u64,
    /// A file that lists others, a line of JSON each, which are renamed before this one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    list: Option<PathBuf>,
}

impl Publication {
    pub fn new(staged: PathBuf, target: PathBuf, length: u64) -> Self {
        Self { staged, target, length, list: None }
    }

    /// One for them all, so that a checkpoint stays small. The list is not synced.
    pub fn of_many(mut files: Vec<Self>, list: &Path) -> Result<Option<Self>> {
        let Some(last) = files.pop() else { return Ok(None) };
        let write = || {
            let mut lines = BufWriter::new(File::create(list)?);
            for file in &files {
                serde_json::to_writer(&mut lines, file)?;
                lines.write_all(b"\n")?;
            }
            lines.flush()
        };
        write().at(format_args!("can't write {}", list.display()))?;
        Ok(Some(Self { list: Some(list.into()), ..last }))
    }

    fn listed(&self) -> Result<Vec<Self>> {
        match self.list.as_ref().map(File::open) {
            Some(Ok(list)) => BufReader::new(list).lines().map(|line| Ok(serde_json::from_str(&line?)?)).collect(),
            // It is removed only after all have been renamed.
            Some(Err(error)) if error.kind() == io::ErrorKind::NotFound && !self.staged.exists() => Ok(Vec::new()),
            Some(Err(error)) => Err(Error::start_over(format_args!("the list of files can't be read: {error}"), None)),
            None => Ok(Vec::new()),
        }
    }

    fn place(&self) -> String {
        format!("can't publish {}", self.target.display())
    }

    fn with_listed(files: &[Self]) -> Result<Vec<Self>> {
        let mut all = Vec::new();
        for file in files {
            all.extend(file.listed().at(file.place())?.into_iter().chain([file.clone()]));
        }
        Ok(all)
    }

    /// Safe to repeat after a crash at any point.
    pub fn publish(files: &[Self]) -> Result<()> {
        let all = Self::with_listed(files)?;
        for file in &all {
            file.rename().map_err(|error| error.at(file.place()))?;
            crash_point("renamed");
        }
        Ok(sync_folders(&all.iter().filter_map(|file| file.target.parent()).collect::<BTreeSet<_>>())?)
    }

    /// The same for files on servers. Each staged file goes as soon as it is there, so that it isn't sent again.
    pub fn upload(files: &[Self], stores: &Stores) -> Result<()> {
        for file in Self::with_listed(files)? {
            let upload = || match file.staged.metadata() {
                Ok(staged) if staged.len() == file.length => {
                    stores.upload(&file.staged, &file.target)?;
                    crash_point("uploaded");
                    Ok(fs::remove_file(&file.staged)?)
                }
                Err(_) if stores.stat(&file.target)?.is_some_and(|there| there.size == file.length) => Ok(()),
                _ => Err(finished_copy_lost()),
            };
            upload().at(file.place())?;
            crash_point("renamed");
        }
        Ok(())
    }

    fn rename(&self) -> Result<()> {
        let has_length = |path: &Path| path.metadata().is_ok_and(|file| file.len() == self.length);
        if has_length(&self.staged) {
            self.take_group_of_folder();
            keep_permissions(&self.target, &self.staged)?;
            match fs::rename(&self.staged, &self.target) {
                Err(error) if error.kind() == io::ErrorKind::CrossesDevices => Ok(self.copy_over()?),
                renamed => Ok(renamed?),
            }
        } else if !self.staged.exists() && has_length(&self.target) {
            Ok(())
        } else {
            Err(finished_copy_lost())
        }
    }

    /// A split's file was not created in its target's folder, which may hand its own group to new files.
    fn take_group_of_folder(&self) {
        const SET_GROUP: u32 = 0o2000;
        let folder = self.target.parent().filter(|folder| Some(*folder) != self.staged.parent());
        if let Some(folder) = folder.and_then(|folder| folder.metadata().ok()).filter(|it| it.mode() & SET_GROUP != 0) {
            let _ = chown(&self.staged, None, Some(folder.gid()));
        }
    }

    /// For a split's file whose folder lies on another file system. The staged one stays, so this can be repeated.
    fn copy_over(&self) -> io::Result<()> {
        let hash = xxhash_rust::xxh3::xxh3_64(self.staged.as_os_str().as_encoded_bytes());
        let copy = tempfile::TempPath::try_from_path(beside(&self.target, &format!("{hash:x}.copy")))?;
        create_like(&self.target, &copy)?;
        copy_start(&self.staged, &copy, self.length)?;
        File::open(&copy)?.sync_data()?;
        keep_permissions(&self.target, &copy)?;
        Ok(copy.persist(&self.target)?)
    }

    /// Puts a copy of the staged file's start in the target's place, and leaves the staged file as it is.
    pub fn show(&self) -> Result<()> {
        self.with_copy_to_show(|copy| {
            File::open(copy)?.sync_data()?;
            keep_permissions(&self.target, copy)?;
            Ok(fs::rename(copy, &self.target)?)
        })
    }

    pub fn show_on_server(&self, stores: &Stores) -> Result<()> {
        self.with_copy_to_show(|copy| stores.upload(copy, &self.target))
    }

    fn with_copy_to_show(&self, place: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
        let copy = self.staged.with_extension("shown");
        let show = || {
            create_like(&self.target, &copy)?;
            match Packing::of(&self.target) {
                Some(packing) => packing.pack(File::open(&self.staged)?.take(self.length), &copy)?,
                None => copy_start(&self.staged, &copy, self.length)?,
            }
            place(&copy)
        };
        let shown = show().at(self.target.display());
        let _ = fs::remove_file(&copy);
        shown
    }
}

fn finished_copy_lost() -> Error {
    Error::start_over("its finished copy is gone or has changed", None)
}

/// A file that replaces another gets its group and mode, and its owner where that is allowed. If the group can't be
/// kept, the new file's group gets only what everybody has.
fn keep_permissions(old: &Path, new: &Path) -> io::Result<()> {
    let Ok(old) = old.metadata() else { return Ok(()) };
    let has_group = chown(new, Some(old.uid()), Some(old.gid())).or_else(|_| chown(new, None, Some(old.gid()))).is_ok();
    let mode = match has_group || new.metadata()?.gid() == old.gid() {
        true => old.mode(),
        false => old.mode() & !0o070 | (old.mode() & 0o007) << 3,
    };
    fs::set_permissions(new, fs::Permissions::from_mode(mode))
}

/// Creates a file unless it exists. If it is to replace the target or be uploaded, only its owner can read it.
pub(super) fn create_like(target: &Path, path: &Path) -> io::Result<()> {
    let mode = if is_url(target) || target.exists() { 0o600 } else { 0o666 };
    fs::OpenOptions::new().append(true).create(true).mode(mode).open(path).map(drop)
}

pub(super) fn copy_start(from: &Path, to: &Path, length: u64) -> io::Result<()> {
    io::copy(&mut File::open(from)?.take(length), &mut File::create(to)?).map(drop)
}
