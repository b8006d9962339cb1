//! A chunk step's checkpoint. It is stored as JSON, so its fields may be added to but never changed.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::send_journal::CountedJournal;
use crate::{
    domain::{Context, Error, Metrics, Result},
    engine::{journal::KeyedSkip, publication::Publication, scratch::Scratch},
    item::{Checkpoint, Chunk, StepContext, passes::PassPlan, processor::Checkpoints, sets::Spill, writer::GroupCount},
};

/// What the repository holds.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct StepCheckpoint {
    pub token: String,
    pub scratch: Scratch,
    /// Where a target database holds the last commit, this only mirrors it.
    #[serde(rename = "state")]
    pub commit: Option<Commit>,
    /// Set when all that is left is to rename these files.
    pub publishing: Option<Vec<Publication>>,
    /// Set once the journal that `scratch` names exists. From then on the step can't go on without it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_journal: bool,
}

impl StepCheckpoint {
    pub fn new(token: String) -> Self {
        Self { token, scratch: Scratch::default(), commit: None, publishing: None, has_journal: false }
    }
}

/// Everything that one commit fixes.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Commit {
    /// Counts the commits of the pass that writes, from 1.
    pub sequence: i64,
    pub fingerprints: Fingerprints,
    /// The pass that is at work, from 0, and where its source stands.
    #[serde(default)]
    pub pass: usize,
    pub reader: Checkpoint,
    pub processors: Checkpoints,
    /// Those of the writers that are neither files nor tables, in written order.
    pub writers: Vec<Checkpoint>,
    /// Each writer's fields, once they are known and the headers are written.
    pub fields: Option<Vec<Vec<String>>>,
    pub files: Vec<CountedFile>,
    pub rejects: Option<CountedFile>,
    /// The list of the records to resubmit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resubmit: Option<CountedFile>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub journal: Option<CountedJournal>,
    /// By the pass that wrote them. Those that have been merged are empty.
    #[serde(default)]
    pub spills: Vec<Spill>,
    pub totals: Metrics,
    pub context: Context,
    /// The skips since the commit before, which the repository may not have got.
    pub skips: Vec<KeyedSkip>,
    pub wrote_database: bool,
    /// Whether the last pass has met its end.
    pub input_ended: bool,
    /// Whether it is an atomic step's only commit, which comes after `verify`.
    #[serde(default)]
    pub is_verified: bool,
    pub position: Option<String>,
    pub fraction: Option<f64>,
}

/// A staged file, as far as it is written.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct CountedFile {
    pub target: PathBuf,
    pub path: PathBuf,
    /// Whatever lies beyond these bytes is cut off.
    pub length: u64,
    pub items: u64,
    /// A remote worker may live on after it was given up, so nobody else writes to its file.
    pub is_remote: bool,
    #[serde(default, skip_serializing_if = "GroupCount::is_zero")]
    pub groups: GroupCount,
    /// Whether it is the index of a split's files, and so counts those too.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_index: bool,
}

impl CountedFile {
    pub fn new(target: &Path, path: PathBuf) -> Self {
        let (target, groups) = (target.into(), GroupCount::default());
        Self { target, path, length: 0, items: 0, is_remote: false, groups, is_index: false }
    }
}

impl Commit {
    /// Whether a restart would go on from it, and not from scratch.
    pub fn has_begun(&self) -> bool {
        self.sequence > 0 || !self.spills.is_empty()
    }

    /// The spills that the ended pass has merged are no longer needed.
    pub fn begin_next_pass(&mut self, merged: std::ops::Range<usize>) {
        self.spills[merged].fill(Spill::default());
        self.pass += 1;
        (self.reader, self.fraction) = (Checkpoint::default(), Some(0.0));
        self.position = Some(format!("pass {}", self.pass));
    }

    /// What must be on the disk before the commit is stored.
    pub fn counted_files(&self) -> impl Iterator<Item = (&Path, u64)> {
        let staged =
            self.files.iter().chain(&self.rejects).chain(&self.resubmit).map(|file| (file.path.as_path(), file.length));
        let staged = staged.chain(self.journal.iter().map(|journal| (journal.path.as_path(), journal.length)));
        staged.chain(self.spills.iter().flat_map(|spill| &spill.files).map(|file| (file.path.as_path(), file.length)))
    }

    /// Fails if the job has changed in a way that what is committed doesn't allow.
    pub fn require_same_job(&self, now: &Fingerprints) -> Result<()> {
        let then = &self.fingerprints;
        let passes = if then.passes.is_empty() { &[PassPlan::ONLY_PASS][..] } else { &then.passes };
        match () {
            () if then.reader != now.reader => Err(changed("the reader has")),
            () if then.writers != now.writers => Err(changed("the targets have")),
            () if then.sums != now.sums => Err(changed("`sums` has")),
            () if !now.passes.starts_with(passes) => Err(changed(
                "a sort, group, distinct, join or changes, or a processor whose work is spilled for it, has",
            )),
            () => Ok(()),
        }
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Fingerprints {
    reader: u64,
    writers: Vec<u64>,
    sums: u64,
    /// In a commit, only those of the passes that have begun.
    #[serde(default)]
    pub passes: Vec<u64>,
}

impl Fingerprints {
    pub fn of(options: &Chunk, passes: &[PassPlan], context: &StepContext) -> Result<Self> {
        let scope = context.scope();
        let sums: std::collections::BTreeMap<_, _> =
            options.sums.iter().map(|(name, sum)| (name, sum.source())).collect();
        Ok(Self {
            reader: options.read.fingerprint(scope)?,
            writers: options.write.iter().map(|route| route.writer.fingerprint(scope)).collect::<Result<_>>()?,
            sums: xxh3_64(&serde_json::to_vec(&sums)?),
            passes: passes.iter().map(|pass| pass.fingerprint(scope)).collect(),
        })
    }
}

pub(super) fn changed(what: &str) -> Error {
    Error::start_over(format_args!("{what} changed since the step was half done"), Some("change it back"))
}
