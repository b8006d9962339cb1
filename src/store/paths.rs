//! Local paths, as a job file spells them.

use std::path::{Path, PathBuf};

use glob::{MatchOptions, Pattern};

use super::location::{Location, is_url, mangled_prefix, without_query};
use crate::domain::{Error, Result};

/// Whether a glob would match a file, given by its [`real_path`], that need not exist yet.
pub(crate) fn would_match(folder: &Path, pattern: &str, file: &Path) -> bool {
    let Some(wildcard) = pattern.find(['*', '?', '[']).filter(|_| !folder.join(pattern).exists()) else { return false };
    let (fixed, open) = pattern.split_at(pattern[..wildcard].rfind('/').map_or(0, |slash| slash + 1));
    let options =
        MatchOptions { require_literal_leading_dot: true, require_literal_separator: true, ..MatchOptions::new() };
    let start = if fixed.contains("://") { fixed.into() } else { real_path(&folder.join(fixed)) };
    file.strip_prefix(start)
        .is_ok_and(|rest| Pattern::new(open).is_ok_and(|glob| glob.matches_path_with(rest, options)))
}

/// One spelling for each file, whether or not it exists yet.
pub(crate) fn real_path(path: &Path) -> PathBuf {
    if is_url(path) {
        return path.into();
    }
    path.canonicalize().unwrap_or_else(|_| match (path.parent(), path.file_name()) {
        (Some(folder), Some(name)) => real_path(folder).join(name),
        (Some(folder), None) if path.ends_with("..") => real_path(folder).parent().unwrap_or(folder).into(),
        _ => path.into(),
    })
}

/// A file from a job file: a local one, or a URL without its password.
pub(crate) fn locate(folder: &Path, written: &str) -> Result<PathBuf> {
    match Location::of(Path::new(written)) {
        Some(location) => location.check().map(|()| location.public().path()),
        None => unless_url(folder, written, "give the path of a local file, or an s3://, sftp:// or http(s):// URL"),
    }
}

/// A local path from a job file.
pub(crate) fn local_path(folder: &Path, written: &str) -> Result<PathBuf> {
    unless_url(folder, written, "give the path of a local file, such as in/orders.csv or /srv/in/orders.csv")
}

/// A URL is refused, since it would become a local folder named after its scheme.
fn unless_url(folder: &Path, written: &str, advice: &str) -> Result<PathBuf> {
    if let Some(prefix) = mangled_prefix(written) {
        return Err(Error::fatal(format_args!("the path begins as {prefix} does, but with one slash")).hint(advice));
    }
    let is_scheme = |text: &str| text.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '+' | '-' | '.'));
    match written.split_once("://") {
        Some((scheme, _)) if scheme.starts_with(char::is_alphabetic) && is_scheme(scheme) => {
            Err(Error::fatal(format_args!("a {scheme}:// URL can't stand for a file here")).hint(advice))
        }
        _ => Ok(folder.join(written)),
    }
}

pub(crate) fn is_glob(pattern: &str) -> bool {
    pattern.contains(['*', '?', '['])
}

/// A path as the job file would spell it.
pub(crate) fn shown(folder: &Path, path: &Path) -> String {
    path.strip_prefix(folder).unwrap_or(without_query(path)).display().to_string()
}

/// Creates the folder and those above it, so that they survive a power cut.
pub(crate) fn create_folders(folder: &Path) -> std::io::Result<()> {
    let missing: Vec<&Path> = folder.ancestors().take_while(|above| !above.exists()).collect();
    std::fs::create_dir_all(folder)?;
    missing.into_iter().try_for_each(sync_folder_of)
}

/// Makes a new name, or a rename, survive a power cut.
pub(crate) fn sync_folder_of(file: &Path) -> std::io::Result<()> {
    file.parent().map_or(Ok(()), |folder| std::fs::File::open(folder)?.sync_all())
}

/// Sets the disk to work on a part of a file, without waiting for it.
pub(crate) fn start_writing_back(file: &std::fs::File, part: std::ops::Range<u64>) {
    // This advice starts the write-back of dirty pages, and drops only those that are clean already.
    let length = std::num::NonZeroU64::new(part.end - part.start);
    let _ = rustix::fs::fadvise(file, part.start, length, rustix::fs::Advice::DontNeed);
}
