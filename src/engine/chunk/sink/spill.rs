//! The end of a pass that leads to a blocking processor: sorted runs, which are checkpointed like any file.

use std::{
    path::PathBuf,
    time::{Duration, Instant},
};

use super::protocol::{Binding, Sink, Staging};
use crate::{
    domain::{Result, shrink_factor},
    engine::chunk::{commit::Commit, held::Portion},
    item::{
        Fields,
        passes::Blocker,
        router::Delivery,
        sets::{Layout, Round, Setup, Spill, Spiller},
    },
};

/// A commit ends the run that is being gathered, however short. With the saver's delay and the sync, a restart
/// repeats under two seconds.
const COMMIT_EVERY: Duration = Duration::from_secs(1);

pub(in crate::engine::chunk) struct SpillSink<'a> {
    pub blocker: Blocker<'a>,
    pub setup: Setup<'a>,
    /// What its spill starts as.
    pub empty: Spill,
    pub folder: PathBuf,
    pub memory: usize,
    pub bound: Option<(Layout, Spiller)>,
    pub last_commit: Instant,
}

impl SpillSink<'_> {
    /// The pass's own.
    fn spill<'c>(&self, commit: &'c mut Commit) -> Result<&'c mut Spill> {
        if commit.spills.len() == commit.pass {
            commit.spills.push(self.empty.clone());
        }
        let spill = &mut commit.spills[commit.pass];
        self.bound.iter().try_for_each(|(layout, _)| spill.adopt(layout)).map(|()| spill)
    }
}

impl Sink for SpillSink<'_> {
    fn bind(&mut self, fields: &Fields, from: &Commit) -> Result<Vec<Binding>> {
        let first = (self.blocker.round == Round::Second).then(|| &from.spills[from.pass - 1]);
        let intake = self.blocker.options.intake(fields, first, &self.setup)?;
        self.bound = Some((intake.layout.clone(), Spiller::new(&intake, self.folder.clone(), self.memory)));
        self.spill(&mut from.clone()).inspect_err(|_| self.bound = None)?;
        Ok(vec![Binding { writer: 0, names: Vec::new(), delivery: Delivery::Bytes(intake.encoder) }])
    }

    /// It can't take rows back, so it comes last among the sinks, and checks all before it takes any.
    fn stage(&mut self, portion: &mut Portion, staging: &mut Staging) -> Result<()> {
        let spill = self.spill(&mut staging.next)?;
        let Some((_, spiller)) = &mut self.bound else { return Ok(()) };
        portion.slices().try_for_each(|slice| Spiller::check_classes(slice.batch, slice.rows, spill))?;
        portion.slices().try_for_each(|slice| spiller.add(slice.batch, slice.rows, spill))
    }

    fn wants_commit(&self) -> bool {
        self.last_commit.elapsed() >= COMMIT_EVERY / shrink_factor()
    }

    fn flush(&mut self, staging: &mut Staging) -> Result<()> {
        let spill = self.spill(&mut staging.next)?;
        self.last_commit = Instant::now();
        self.bound.iter_mut().try_for_each(|(_, spiller)| spiller.flush(spill))
    }
}
