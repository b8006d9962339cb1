//! Which paths a step's split files may have. Data chooses them, so none can be checked before its first item.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    sync::Arc,
};

use crate::{
    domain::{Error, Result, Value},
    item::StepContext,
    store,
};

/// Shared by all the step's writers.
pub(in crate::engine::chunk) struct Targets {
    folder: PathBuf,
    taken: HashMap<Arc<Path>, Holder>,
}

enum Holder {
    Key(Value<'static>),
    Other(&'static str),
}

impl Targets {
    /// `needed` are the files that must not be replaced, each with what it is.
    pub fn new(needed: Vec<(PathBuf, &'static str)>, context: &StepContext) -> Self {
        let taken = needed.into_iter().map(|(path, role)| (path.into(), Holder::Other(role)));
        Self { folder: context.folder().into(), taken: taken.collect() }
    }

    pub(super) fn take(&mut self, target: PathBuf, key: &Value<'static>) -> Result<Arc<Path>> {
        let shown = || store::shown(&self.folder, &target);
        match self.taken.get(target.as_path()) {
            Some(Holder::Key(other)) if !key.is_null() && !other.is_null() && other != key => {
                let (other, key) = (other.literal(), key.literal());
                Err(Error::fatal(format_args!("the keys {other} and {key} would both be written to {}", shown()))
                    .hint("give each a `path` of its own, or make them equal in `split.by`"))
            }
            Some(Holder::Key(_)) => {
                Err(Error::fatal(format_args!("two files would both be {}", shown()))
                    .hint("give each a `path` of its own"))
            }
            Some(Holder::Other(role)) => Err(Error::fatal(format_args!("the output file {} is also {role}", shown()))
                .hint("give the split files a folder of their own")),
            None if target.metadata().is_ok_and(|found| !found.is_file()) => {
                Err(Error::fatal(format_args!("can't write {}: it is not a regular file", shown())))
            }
            None => {
                let target: Arc<Path> = target.into();
                self.taken.insert(target.clone(), Holder::Key(key.clone()));
                Ok(target)
            }
        }
    }

    pub(super) fn is_taken(&self, path: &Path) -> bool {
        self.taken.contains_key(path) || self.taken.contains_key(store::real_path(path).as_path())
    }

    /// For a file system that takes names in either case for one.
    pub(super) fn require_distinct_in_any_case(&self) -> Result<()> {
        let mut seen = HashMap::new();
        for target in self.taken.keys() {
            if let Some(other) = seen.insert(target.to_string_lossy().to_lowercase(), target) {
                let [one, other] = [target, other].map(|path| store::shown(&self.folder, path));
                return Err(Error::fatal(format_args!("{one} and {other} are one file on this file system"))
                    .hint("put `upper` or `lower` around `split.by`"));
            }
        }
        Ok(())
    }
}
