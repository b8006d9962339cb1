//! Matches a glob on a server, one folder at a time, by the rules for local files.

use glob::{MatchOptions, Pattern};

use super::{
    interface::{Stat, Store},
    paths::is_glob,
};
use crate::domain::{Error, Result, Stop};

/// The files that match, in no order.
pub(super) fn matching(store: &dyn Store, glob: &str, stop: &Stop) -> Result<Vec<(String, Stat)>> {
    let pattern = |text| Pattern::new(text).map_err(|error| Error::fatal(error.msg));
    pattern(glob)?;
    let options = MatchOptions { require_literal_leading_dot: true, ..MatchOptions::new() };
    let segments: Vec<&str> = glob.split('/').skip(1).collect();
    let (mut found, mut open) = (Vec::new(), vec![("/".to_string(), &segments[..])]);
    while let Some((folder, [segment, rest @ ..])) = open.pop() {
        stop.check()?;
        if !is_glob(segment) {
            match rest {
                [] => found.extend(store.stat(&(folder.clone() + segment))?.map(|stat| (folder + segment, stat))),
                _ => open.push((format!("{folder}{segment}/"), rest)),
            }
            continue;
        }
        let is_any_depth = *segment == "**";
        let own = pattern(if is_any_depth { "*" } else { segment })?;
        let prefix = segment.split(['*', '?', '[']).next().unwrap_or_default();
        let mut entries = store.list(&folder, prefix)?;
        entries.retain(|entry| !matches!(&*entry.name, "" | "." | "..") && own.matches_with(&entry.name, options));
        let inside = |name: &str| format!("{folder}{name}/");
        if is_any_depth {
            // A link may lead in a circle.
            let folders = entries.iter().filter(|entry| entry.stat.is_folder && !entry.is_link);
            let again = &segments[segments.len() - rest.len() - 1..];
            open.extend(folders.map(|entry| (inside(&entry.name), again)));
            open.extend((!rest.is_empty()).then_some((folder, rest)));
        } else if rest.is_empty() {
            found.extend(entries.into_iter().map(|entry| (format!("{folder}{}", entry.name), entry.stat)));
        } else {
            open.extend(entries.iter().filter(|entry| entry.stat.is_folder).map(|entry| (inside(&entry.name), rest)));
        }
    }
    found.retain(|(_, stat)| !stat.is_folder);
    Ok(found)
}
