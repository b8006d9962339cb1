//! Matches a glob among local files. The glob crate's own walk panics at a name that isn't UTF-8, or passes over it.

use std::{
    fs,
    path::{Path, PathBuf},
};

use glob::{MatchOptions, Pattern};

use super::paths::{is_glob, local_path, shown};
use crate::domain::{At, Error, Result};

/// By the rules of `Stores::matching`. A name that can't be recorded is refused.
pub(super) fn matching(folder: &Path, glob: &str) -> Result<Vec<PathBuf>> {
    let files = matching_any_name(folder, glob)?;
    match files.iter().find(|file| file.strip_prefix(folder).unwrap_or(file).to_str().is_none()) {
        Some(file) => Err(Error::fatal(format_args!("the name of {} is not UTF-8", shown(folder, file)))
            .hint("rename it, or change the glob so that it doesn't match")),
        None => Ok(files),
    }
}

pub(super) fn matching_any_name(folder: &Path, glob: &str) -> Result<Vec<PathBuf>> {
    let literal = local_path(folder, glob)?;
    if literal.exists() {
        return Ok(vec![literal]);
    }
    let (start, mut files) = (if glob.starts_with('/') { Path::new("/") } else { folder }, Vec::new());
    let segments: Vec<&str> = glob.split('/').filter(|segment| !segment.is_empty()).collect();
    pattern(glob).and_then(|_| walk(start, &segments, &mut files)).at(format_args!("the glob `{glob}`"))?;
    files.retain(|file| !file.is_dir() && !glob.ends_with('/'));
    files.sort();
    files.dedup();
    Ok(files)
}

fn pattern(text: &str) -> Result<Pattern> {
    Pattern::new(text).map_err(|error| Error::fatal(error.msg))
}

fn walk(path: &Path, segments: &[&str], found: &mut Vec<PathBuf>) -> Result<()> {
    match segments {
        [] => found.extend(path.symlink_metadata().is_ok().then(|| path.into())),
        _ if !path.is_dir() => {}
        ["**", rest @ ..] => {
            walk(path, rest, found)?;
            entries(path, "*")?.iter().try_for_each(|entry| walk(entry, segments, found))?;
        }
        [segment, rest @ ..] if is_glob(segment) => {
            entries(path, segment)?.iter().try_for_each(|entry| walk(entry, rest, found))?;
        }
        [name, rest @ ..] => walk(&path.join(name), rest, found)?,
    }
    Ok(())
}

/// Never hidden ones, among which are outputs that are still being written.
fn entries(folder: &Path, segment: &str) -> Result<Vec<PathBuf>> {
    let (pattern, mut matching) = (pattern(segment)?, Vec::new());
    for entry in fs::read_dir(folder).at(folder.display())? {
        let name = entry.at(folder.display())?.file_name();
        let text = name.to_string_lossy();
        if !text.starts_with('.') && pattern.matches_with(&text, MatchOptions::new()) {
            matching.push(folder.join(name));
        }
    }
    Ok(matching)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_finds_what_the_glob_crate_finds() {
        let root = tempfile::tempdir().unwrap();
        for file in ["a.csv", "B.CSV", ".h.csv", "in/b.csv", "in/x/c.csv", "in/x/y/d.txt", "in/.old/e.csv", "d.csv/f"] {
            fs::create_dir_all(root.path().join(file).parent().unwrap()).unwrap();
            fs::write(root.path().join(file), "").unwrap();
        }
        std::os::unix::fs::symlink("in/x", root.path().join("link")).unwrap();
        std::os::unix::fs::symlink("nowhere", root.path().join("broken.csv")).unwrap();
        let globs = "* *.csv .* ?.csv [!a].* **/*.csv in/** in/**/* in/**/c.csv */*.csv */b.csv ./in/*.csv in//*.csv \
                     in/../*.csv in/.old/* in/*/ */ none/* none.csv a.csv/* broken.csv **/x/**/*.txt";
        for glob in globs.split(' ') {
            let (full, options) = (format!("{}/{glob}", root.path().display()), MatchOptions::new());
            let theirs = glob::glob_with(&full, MatchOptions { require_literal_leading_dot: true, ..options }).unwrap();
            let mut theirs: Vec<_> = theirs.map(Result::unwrap).filter(|file| !file.is_dir()).collect();
            theirs.sort();
            assert_eq!(matching(root.path(), glob).unwrap(), theirs, "{glob}");
            assert_eq!(matching(Path::new("/elsewhere"), &full).unwrap(), theirs, "{full}");
        }
    }
}
