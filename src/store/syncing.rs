//! Makes many files durable at once.

use std::{
    collections::{BTreeSet, HashSet},
    fs::File,
    io,
    os::unix::fs::MetadataExt,
    path::Path,
};

/// So many are synced one by one. For more it is quicker to sync their whole file system, with whatever other programs
/// have written to it.
pub(crate) const FEW_FILES: usize = 16;

/// With their names.
pub(crate) fn sync_files_in(folder: &Path) -> io::Result<()> {
    let files = folder.read_dir()?.take(FEW_FILES + 1).collect::<io::Result<Vec<_>>>()?;
    if files.len() > FEW_FILES {
        return Ok(rustix::fs::syncfs(File::open(folder)?)?);
    }
    for file in files {
        match File::open(file.path()) {
            // One that nothing counts yet may be replaced at any moment.
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            opened => opened?.sync_data()?,
        }
    }
    File::open(folder)?.sync_all()
}

/// Makes the new names in them survive a power cut.
pub(crate) fn sync_folders(folders: &BTreeSet<&Path>) -> io::Result<()> {
    let mut devices = HashSet::new();
    folders.iter().try_for_each(|folder| match File::open(folder)? {
        opened if folders.len() <= FEW_FILES => opened.sync_all(),
        opened if devices.insert(opened.metadata()?.dev()) => Ok(rustix::fs::syncfs(opened)?),
        _ => Ok(()),
    })
}
