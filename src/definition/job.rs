use std::{
    collections::{BTreeSet, HashMap},
    path::{Path, PathBuf},
    sync::Arc,
};

use indexmap::IndexMap;

use super::{
    diagnostic::Span,
    format::{Located, Step},
    job_tests::JobTest,
    params::Params,
    profiles::Profiles,
    stored_copy::LostPasswords,
};
use crate::{
    domain::{Result, Track, Zone, outline::Outline, schedule::Schedule},
    item::Components,
    task::{Decision, Listeners},
};

/// A job file that has passed every check.
pub(crate) struct Job {
    /// Absolute.
    pub file: PathBuf,
    pub source: String,
    pub outline: Outline,
    pub zone: Zone,
    pub exit_code_for: IndexMap<String, u8>,
    pub params: Params,
    pub profiles: Profiles,
    pub schedule: Option<Schedule>,
    pub listeners: Listeners,
    pub steps: HashMap<String, Step>,
    pub decisions: HashMap<String, Decision>,
    /// The names after `secrets.`, anywhere in the file but in its profiles.
    pub secrets: BTreeSet<String>,
    /// The names after `env.`.
    pub variables: BTreeSet<String>,
    pub components: Arc<dyn Components>,
    /// Rendered like errors, with their places.
    pub warnings: Vec<String>,
    pub tests: Vec<Arc<JobTest>>,
    pub lost_passwords: LostPasswords,
    /// The child jobs whose paths have no template.
    pub(super) children: Vec<(String, Span)>,
    pub(super) except_file: Option<Located<String>>,
}

impl Job {
    pub fn folder(&self) -> &Path {
        self.file.parent().unwrap_or(Path::new("/"))
    }

    /// The file that lists the days without slots.
    pub fn except_file(&self) -> Option<PathBuf> {
        self.except_file.as_ref().map(|path| self.folder().join(&path.value))
    }

    /// The file that holds its profiles, unless its own does.
    pub fn profiles_file(&self) -> Option<PathBuf> {
        self.profiles.shared_file.as_ref().map(|path| self.folder().join(&path.value))
    }

    /// Fails if the job has profiles, and this is none of them.
    pub fn track(&self, profile: Option<&str>) -> Result<Track> {
        let job = self.outline.name.clone();
        let first_profile = self.profiles.names().next().map(String::from);
        Ok(Track { profile: self.profiles.choose(&job, profile)?, job, first_profile })
    }
}
