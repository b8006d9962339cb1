//! An inbox in a running step, and its files as the repository holds them.

use std::path::{Path, PathBuf};

use crate::{
    domain::{At, Error, Result, outline::Element},
    engine::{attempt::Attempt, place::Place},
    item::StepContext,
    repository::{Durability, HeldFile, InboxKey, Repository},
    store::{self, Stores},
    task::{Folders, InboxOptions},
};

pub(in crate::engine) struct Inbox<'a> {
    pub(super) folders: Folders,
    pub(super) key: InboxKey,
    pub(super) element: &'a Element,
    pub(super) repository: &'a Repository,
    pub(super) whole: &'a Attempt,
    pub(super) context: &'a StepContext,
    pub(super) stores: Stores,
}

pub(super) struct InboxFile {
    pub path: PathBuf,
    /// What the repository knows it by, since its path may hold a secret.
    pub hash: String,
    /// For people, and masked.
    pub name: String,
}

impl<'a> Inbox<'a> {
    pub fn new(
        options: &InboxOptions,
        whole: &'a Attempt,
        element: &'a Element,
        context: &'a StepContext,
    ) -> Result<Self> {
        let run = &whole.place.run;
        let host = run.host.as_ref().ok_or_else(|| Error::fatal("an inbox can't be inside a remote partition"))?;
        let key = InboxKey {
            track: run.facts.track.clone(),
            step_id: element.id.clone(),
            instance_id: run.facts.instance_id,
            step_name: whole.name.clone(),
        };
        let (folders, repository) = (options.folders(context)?, &*host.operator.repository);
        Ok(Self { folders, key, element, repository, whole, context, stores: context.stores() })
    }

    pub(super) fn file_at(&self, path: &Path) -> InboxFile {
        let name = path.file_name().unwrap_or_default();
        let real = store::real_path(path.parent().unwrap_or(path)).join(name);
        InboxFile {
            path: path.into(),
            hash: format!("{:032x}", xxhash_rust::xxh3::xxh3_128(real.as_os_str().as_encoded_bytes())),
            name: self.whole.place.run.facts.secrets.mask(&name.to_string_lossy()),
        }
    }

    /// That of a partition.
    pub(super) fn file_of(&self, place: &Place) -> Result<InboxFile> {
        let path = place.partitions.last().and_then(|partition| partition.values().get("path"));
        let changed =
            || Error::start_over("the step's plan has changed since it was half done", Some("change it back"));
        Ok(self.file_at(&self.stores.locate(&path.ok_or_else(changed)?.to_string())?))
    }

    pub(super) fn held(&self, file: &InboxFile) -> Result<Option<HeldFile>> {
        self.repository.read(|tables| tables.held_file(&self.key, &file.hash))
    }

    pub(super) fn save(&self, file: &InboxFile, held: &HeldFile, durability: Durability) -> Result<()> {
        self.repository.write(durability, |tables| tables.save_held_file(&self.key, &file.hash, held)).at(&file.name)
    }
}
