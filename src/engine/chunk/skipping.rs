//! The step's `skip` policy.

use std::path::PathBuf;

use crate::{
    domain::{Error, ErrorKind, Result, text::grouped},
    item::{SkipPolicy, StepContext, writer::target_path},
};

pub(super) struct Skipping {
    /// None without `skip`.
    limit: Option<u64>,
    kinds: Vec<ErrorKind>,
    rejects: Option<PathBuf>,
}

impl Skipping {
    pub fn new(policy: &Option<SkipPolicy>, context: &StepContext) -> Result<Self> {
        let Some(policy) = policy else { return Ok(Self { limit: None, kinds: Vec::new(), rejects: None }) };
        let scope = context.scope();
        let kinds = match &policy.only {
            Some(only) => only.0.iter().map(|kind| kind.get(scope)).collect::<Result<_>>()?,
            None => vec![ErrorKind::Parse, ErrorKind::Invalid, ErrorKind::Constraint],
        };
        let rejects = policy.rejects.as_ref().map(|path| target_path(context.folder(), path, scope)).transpose()?;
        Ok(Self { limit: Some(policy.limit.get(scope)?.0.unwrap_or(u64::MAX)), kinds, rejects })
    }

    pub fn limit(&self) -> Option<u64> {
        self.limit.filter(|limit| *limit != u64::MAX)
    }

    pub fn rejects_target(&self) -> Option<PathBuf> {
        self.rejects.clone()
    }

    pub fn left_after(&self, skips: u64) -> u64 {
        self.limit.unwrap_or(0).saturating_sub(skips)
    }

    /// Whether an error may be skipped after so many others. If not, the error that fails the step.
    pub fn allow(&self, error: &Error, skips_before: u64, place: impl FnOnce() -> String) -> Result<()> {
        let note = match self.limit {
            None => String::new(),
            Some(_) if !self.kinds.contains(&error.kind()) => {
                format!(" (`skip.only` doesn't list {:?} errors)", error.kind()).to_lowercase()
            }
            Some(limit) if skips_before >= limit => format!(" (past the skip limit of {})", grouped(limit)),
            Some(_) => return Ok(()),
        };
        Err(Error::fatal(format_args!("{}: {error}{note}", place())))
    }
}
