//! The step's `skip` policy.

use std::path::PathBuf;

use crate::{
    domain::{Error, ErrorKind, Remedy, Result, SourceLine, text::grouped},
    item::{SkipPolicy, StepContext},
};

#[derive(Clone, Default)]
pub(super) struct Skipping {
    /// None without `skip`.
    limit: Option<u64>,
    kinds: Vec<ErrorKind>,
    pub rejects: Option<PathBuf>,
    pub resubmit: Option<PathBuf>,
    /// Why it doesn't apply in this pass.
    forbidden: Option<&'static str>,
}

impl Skipping {
    pub fn new(policy: &Option<SkipPolicy>, context: &StepContext) -> Result<Self> {
        let Some(policy) = policy else { return Ok(Self::default()) };
        let scope = context.scope();
        let kinds = match &policy.only {
            Some(only) => only.0.iter().map(|kind| kind.get(scope)).collect::<Result<_>>()?,
            None => vec![ErrorKind::Parse, ErrorKind::Invalid, ErrorKind::Constraint],
        };
        let rejects = policy.rejects.as_ref().map(|path| context.target(path)).transpose()?;
        let resubmit = policy.resubmit.as_ref().map(|path| context.target(path)).transpose()?;
        Ok(Self {
            limit: Some(policy.limit.get(scope)?.0.unwrap_or(u64::MAX)),
            kinds,
            rejects,
            resubmit,
            forbidden: None,
        })
    }

    /// The files that get skips.
    pub fn targets(&self) -> impl Iterator<Item = PathBuf> {
        self.rejects.iter().chain(&self.resubmit).cloned()
    }

    pub fn unless(&self, forbidden: Option<&'static str>) -> Self {
        Self { forbidden, ..self.clone() }
    }

    pub fn limit(&self) -> Option<u64> {
        self.limit.filter(|limit| *limit != u64::MAX)
    }

    pub fn left_after(&self, skips: u64) -> u64 {
        self.limit.filter(|_| self.forbidden.is_none()).unwrap_or(0).saturating_sub(skips)
    }

    /// Whether an error may be skipped after so many others.
    pub fn allows(&self, error: &Error, skips_before: u64) -> bool {
        self.kinds.contains(&error.kind()) && self.left_after(skips_before) > 0
    }

    /// The same. If not, gives the error that fails the step.
    pub fn allow(&self, error: &Error, skips_before: u64, place: impl FnOnce() -> SourceLine) -> Result<()> {
        let refused = || error.clone().at_line(place());
        match (self.limit, self.forbidden) {
            (None, _) => Err(refused()),
            (_, Some(reason)) => Err(refused().noting(reason)),
            _ if !self.kinds.contains(&error.kind()) => {
                Err(refused().noting(format!("`skip.only` doesn't list {:?} errors", error.kind()).to_lowercase()))
            }
            (Some(limit), _) if skips_before >= limit => {
                let past = refused().noting(format_args!("past the skip limit of {}", grouped(limit)));
                Err(past.with_remedy(Remedy::RaiseSkipLimit))
            }
            _ => Ok(()),
        }
    }
}
