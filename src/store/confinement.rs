//! Keeps an element of a job under test to the test's scratch folder.

use std::{
    fmt::Display,
    path::{Path, PathBuf},
    sync::Arc,
};

use parking_lot::Mutex;

use super::real_path;
use crate::domain::{Error, Result, mask_passwords};

/// The default confines nothing.
#[derive(Clone, Default)]
pub(crate) struct Confinement(Option<Arc<Bounds>>);

struct Bounds {
    /// A real path.
    scratch: PathBuf,
    /// The id by which the test can mock what is confined.
    element: String,
    breaches: Breaches,
}

/// What has been refused. A job may catch its failures, but not these.
pub(crate) type Breaches = Arc<Mutex<Vec<Error>>>;

impl Confinement {
    pub fn new(scratch: &Path, element: &str, breaches: &Breaches) -> Self {
        Self(Some(Arc::new(Bounds { scratch: scratch.into(), element: element.into(), breaches: breaches.clone() })))
    }

    /// Fails if anything is confined. The deed follows "would".
    pub fn forbid(&self, deed: impl Display) -> Result<()> {
        let Some(Bounds { element, breaches, .. }) = self.0.as_deref() else { return Ok(()) };
        let breach = Error::fatal(format_args!("`{element}` would {}", mask_passwords(&deed.to_string())))
            .hint("put it in the test's `mock`, or in `real`");
        breaches.lock().push(breach.clone());
        Err(breach)
    }

    /// `written` is a path, a glob or a URL.
    pub fn admit(&self, folder: &Path, written: &str) -> Result<()> {
        match &self.0 {
            Some(_) if written.contains("://") => self.forbid(format_args!("use {written}")),
            Some(bounds) if !real_path(&folder.join(written)).starts_with(&bounds.scratch) => {
                self.forbid(format_args!("use {written}, which lies outside the test's scratch folder"))
            }
            _ => Ok(()),
        }
    }
}
