//! An output file while it is written, hidden beside its target.

use std::{
    fs::{File, OpenOptions},
    io::{Seek, Write},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use super::commit::CountedFile;
use crate::{
    domain::{At, Error, Result},
    engine::publication::{Publication, beside, copy_start, create_like},
    item::writer::{FileFormat, FileScope},
    store,
};

/// The disk is set to work on each so many bytes, so that a sync finds little left to do.
const WRITE_BACK_BYTES: u64 = 4 << 20;

/// The file that an execution writes for a target, and the one from an earlier execution that it goes on from.
pub(super) struct FilePlan {
    pub file: CountedFile,
    earlier: Option<CountedFile>,
}

impl FilePlan {
    /// `mark` tells this attempt's files from all others. They lie beside the anchor.
    pub fn new(target: PathBuf, anchor: &Path, earlier: Option<CountedFile>, mark: &str, is_remote: bool) -> Self {
        let file = match &earlier {
            Some(earlier) if !earlier.is_remote && !is_remote && earlier.target == target => earlier.clone(),
            _ => {
                let new = CountedFile::new(&target, beside(anchor, &format!("{mark}.part")));
                CountedFile { path: new.path.clone(), target, is_remote, ..earlier.clone().unwrap_or(new) }
            }
        };
        Self { file, earlier }
    }

    pub fn earlier_path(&self) -> Option<&Path> {
        self.earlier.as_ref().map(|earlier| earlier.path.as_path())
    }

    /// Opens it at its committed length.
    pub fn open(&self) -> Result<StagedFile> {
        let CountedFile { target, path, length, .. } = &self.file;
        let earlier = self.earlier.as_ref().filter(|earlier| earlier.length > 0);
        if let Some(lost) =
            earlier.filter(|earlier| !earlier.path.metadata().is_ok_and(|found| found.len() >= earlier.length))
        {
            return Err(damaged(&lost.path));
        }
        let open = || {
            create_like(target, path)?;
            if let Some(earlier) = earlier.filter(|earlier| earlier.path != *path) {
                copy_start(&earlier.path, path, earlier.length)?;
            }
            let file = OpenOptions::new().read(true).append(true).open(path)?;
            file.set_len(*length).map(|()| file)
        };
        let file = open().at(format_args!("can't write {}", target.display()))?;
        Ok(StagedFile { file, length: Some(*length), written_back: *length })
    }
}

pub(super) fn damaged(path: &Path) -> Error {
    Error::start_over(format_args!("the half-written {} is gone or has changed", path.display()), None)
}

/// It only ever appends, so its length shows whether anything else has cut or extended it.
pub(super) struct StagedFile {
    file: File,
    /// None after a write that failed.
    length: Option<u64>,
    written_back: u64,
}

/// What gives a file its footer and its final form.
pub(super) type Finishing<'a> = (&'a dyn FileFormat, &'a FileScope<'a>);

impl StagedFile {
    /// For a file that this execution has written by other means.
    pub fn reopen(counted: &CountedFile) -> Result<Self> {
        let file = match OpenOptions::new().read(true).append(true).open(&counted.path) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Err(damaged(&counted.path)),
            opened => opened.at(format_args!("can't write {}", counted.target.display()))?,
        };
        Ok(Self { length: Some(file.metadata()?.len()), written_back: counted.length, file })
    }

    /// Writes after the bytes that are counted, and counts these too.
    pub fn append(&mut self, counted: &mut CountedFile, bytes: &[u8]) -> Result<()> {
        if bytes.is_empty() {
            return Ok(());
        }
        self.cut_back(counted)?;
        self.length = None;
        self.file.write_all(bytes).at(format_args!("can't write {}", counted.target.display()))?;
        counted.length += bytes.len() as u64;
        self.require(counted, |found| found == counted.length)?;
        self.length = Some(counted.length);
        if counted.length >= self.written_back + WRITE_BACK_BYTES {
            store::start_writing_back(&self.file, self.written_back..counted.length);
            self.written_back = counted.length;
        }
        Ok(())
    }

    /// Drops what was written for a commit that didn't happen.
    fn cut_back(&mut self, counted: &CountedFile) -> Result<()> {
        if self.length != Some(counted.length) {
            self.require(counted, |found| found >= counted.length)?;
            self.file.set_len(counted.length).at(format_args!("can't write {}", counted.target.display()))?;
            self.length = Some(counted.length);
        }
        Ok(())
    }

    /// A file that has been tampered with is emptied, so that no restart can take it for whole.
    fn require(&self, counted: &CountedFile, is_right_length: impl Fn(u64) -> bool) -> Result<()> {
        let found = self.file.metadata()?;
        if found.nlink() > 0 && is_right_length(found.len()) {
            return Ok(());
        }
        let _ = self.file.set_len(0);
        Err(damaged(&counted.path))
    }

    /// Completes the file, and syncs it.
    pub fn finish(&mut self, counted: &CountedFile, format: Option<Finishing>) -> Result<Publication> {
        let complete = self.complete(counted, format)?;
        let synced = File::open(&complete.staged).and_then(|file| file.sync_data());
        synced.at(format_args!("can't write {}", counted.target.display())).map(|()| complete)
    }

    /// Adds the footer, and builds the final form.
    pub fn complete(&mut self, counted: &CountedFile, format: Option<Finishing>) -> Result<Publication> {
        let footer = format.map(|(format, file)| format.footer(file)).transpose()?.unwrap_or_default();
        let (mut whole, target) = (counted.clone(), counted.target.clone());
        self.cut_back(counted)?;
        self.append(&mut whole, &footer)?;
        self.require(&whole, |found| found == whole.length)?;
        if !whole.path.metadata().is_ok_and(|named| self.file.metadata().is_ok_and(|held| held.ino() == named.ino())) {
            return Err(damaged(&whole.path));
        }
        let built = self.build(&whole, format).and_then(|staged| Ok((staged.metadata()?.len(), staged)));
        let (length, staged) = built.at(format_args!("can't write {}", target.display()))?;
        Ok(Publication::new(staged, target, length))
    }

    /// Gives the path of the file in its final form.
    fn build(&mut self, whole: &CountedFile, format: Option<Finishing>) -> Result<PathBuf> {
        let (built, is_packaged) =
            (whole.path.with_extension("built"), format.is_some_and(|(format, _)| format.is_spooled()));
        self.file.rewind()?;
        if let Some((format, file)) = format.filter(|_| is_packaged) {
            create_like(&whole.target, &built)?;
            format.package(&self.file, &built, file)?;
        }
        packed(if is_packaged { built } else { whole.path.clone() }, &whole.target)
    }
}

/// Gives the path of the file as its target's name wants it: compressed, or as it is.
pub(in crate::engine) fn packed(plain: PathBuf, target: &Path) -> Result<PathBuf> {
    let Some(packing) = store::Packing::of(target) else { return Ok(plain) };
    let zipped = plain.with_extension("zipped");
    create_like(target, &zipped)?;
    packing.pack(File::open(&plain)?, &zipped)?;
    Ok(zipped)
}
