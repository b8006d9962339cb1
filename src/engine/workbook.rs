//! The `workbook` step. It keeps nothing over a failure, so its checkpoint only names the file that it is building.

use std::{fs::File, path::Path};

use serde::{Deserialize, Serialize};

use super::{
    attempt::{Attempt, new_token},
    chunk::{Needs, claim, packed, release_claims},
    journal::Urgency,
    publication::{Publication, anchor, beside, create_like},
    retry::Tries,
    scratch::Scratch,
};
use crate::{
    definition::Step,
    domain::{At, Metrics, Result, crash_point},
    item::{StepContext, writer::Report},
};

#[derive(Default, Serialize, Deserialize)]
struct Building {
    scratch: Scratch,
}

pub(super) fn run(attempt: &Attempt, step: &Step, report: &Report, context: &StepContext) -> Result<()> {
    let target = context.target(&report.path)?;
    let anchor = anchor(&target, &attempt.scratch_folder()?);
    let context = &StepContext { targets: [target.clone()].into(), ..context.clone() };
    Needs::of(report.sheets.values(), std::iter::empty(), &attempt.place.run, context).refuse_overwrites()?;
    claim(attempt, vec![anchor.clone()])?;
    attempt.note_targets(context, std::iter::empty());

    let (mut building, staged) = (
        attempt.checkpoint::<Building>()?.unwrap_or_default(),
        beside(&anchor, &format!("{}.part", &new_token()[..12])),
    );
    building.scratch.add_file(&staged, &anchor);
    attempt.set_checkpoint(&building)?;
    attempt.save(Urgency::Confirmed, Vec::new())?;

    let mut tries = Tries::new(&step.retry, context)?;
    let published = tries.persist(context, || build(report, &staged, &target, context)).and_then(|(file, items)| {
        crash_point("publishing");
        attempt.publish(&[file], context).map(|()| items)
    });
    release_claims(attempt)?;
    building.scratch.remove_all();
    let items = published?;
    let counts = Metrics { read_count: items, write_count: items, retry_count: tries.used, ..Metrics::default() };
    attempt.update(|record| (record.metrics, record.totals) = (counts, counts));
    Ok(())
}

/// Gives the synced file, and the number of its items.
fn build(report: &Report, staged: &Path, target: &Path, context: &StepContext) -> Result<(Publication, u64)> {
    let place = || format!("can't write {}", target.display());
    create_like(target, staged).at(place())?;
    let items = report.write(staged, context)?;
    let staged = packed(staged.into(), target).at(place())?;
    let length = File::open(&staged).and_then(|file| file.sync_data().and(file.metadata())).at(place())?.len();
    Ok((Publication::new(staged, target.into(), length), items))
}
