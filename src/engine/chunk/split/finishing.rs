//! Gets a split's files ready to be published.

use std::{collections::BTreeSet, fs, path::Path};

use super::{part::Part, parts::Parts};
use crate::{
    domain::{At, Result, text::grouped},
    engine::{
        chunk::{commit::CountedFile, staged::StagedFile},
        publication::Publication,
    },
    item::writer::{FileFormat, FileScope},
    store,
};

const MAX_NAMED_IN_WARNING: usize = 100;

impl Parts {
    fn with_items(&self) -> impl Iterator<Item = &Part> {
        self.parts.iter().filter(|part| part.extent.items > 0)
    }

    pub fn count(&self) -> u64 {
        self.with_items().count() as u64
    }

    /// Adds the footers, builds the final forms, and syncs them all at once.
    pub fn finish(&self, format: &dyn FileFormat) -> Result<Option<Publication>> {
        if self.ignores_case() {
            self.targets.borrow().require_distinct_in_any_case()?;
        }
        let files = self.with_items().map(|part| self.complete(part, format)).collect::<Result<_>>()?;
        self.create_folders()?;
        let publication = Publication::of_many(files, &self.folder.join("list"))?;
        store::sync_files_in(&self.folder).at(format_args!("can't sync {}", self.folder.display()))?;
        self.warn_of_older_files();
        Ok(publication)
    }

    fn ignores_case(&self) -> bool {
        self.folder.with_extension("PARTS").exists()
    }

    fn complete(&self, part: &Part, format: &dyn FileFormat) -> Result<Publication> {
        self.context.stop.check()?;
        let (step, key, count) = (self.context.scope(), self.keys.value(part.key), part.extent.items);
        let counted =
            CountedFile { length: part.extent.length, ..CountedFile::new(&part.target, part.path(&self.folder)) };
        StagedFile::reopen(&counted)?
            .complete(&counted, Some((format, &FileScope { step, key, number: part.number, count })))
    }

    /// Many new folders are synced together, when the files have been renamed.
    fn create_folders(&self) -> Result<()> {
        let local = self.with_items().filter(|part| !store::is_url(&part.target));
        let folders: BTreeSet<&Path> = local.filter_map(|part| part.target.parent()).collect();
        let is_few = folders.len() <= store::FEW_FILES;
        folders.into_iter().try_for_each(|folder| {
            let created = if is_few { store::create_folders(folder) } else { fs::create_dir_all(folder) };
            created.at(format_args!("can't create {}", folder.display()))
        })
    }

    /// Whoever picks the files up by their pattern would take those for new.
    fn warn_of_older_files(&self) {
        let mut older = self.splitting.files_that_fit().unwrap_or_default();
        older.retain(|file| !self.targets.borrow().is_taken(file));
        let named = older.iter().take(MAX_NAMED_IN_WARNING).map(|file| store::shown(self.context.folder(), file));
        let mut names = named.collect::<Vec<_>>().join(", ");
        if older.len() > MAX_NAMED_IN_WARNING {
            names += &format!(" and {} more", grouped((older.len() - MAX_NAMED_IN_WARNING) as u64));
        }
        if !older.is_empty() {
            self.context.warn(format_args!("older files that fit `path` were not written, and are left: {names}"));
        }
    }
}
