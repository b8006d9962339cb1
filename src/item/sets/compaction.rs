//! Merges neighbouring runs until few enough are left to be read together within the memory.

use std::{
    path::Path,
    time::{Duration, Instant},
};

use super::{
    merge::Merge,
    run_file::{BLOCK_BYTES, RunWriter},
    spill::{Run, Spill},
};
use crate::domain::{Result, crash_point};

const CHECKPOINT_EVERY: Duration = Duration::from_millis(500);

/// `memory` is for reading this spill's runs. `checkpoint` gets the spill now and then, at which it is always whole:
/// the merged start of some runs stands before what is left of them.
pub(crate) fn compact(
    spill: &mut Spill,
    folder: &Path,
    memory: usize,
    checkpoint: &mut dyn FnMut(&Spill) -> Result<()>,
) -> Result<()> {
    let most = (memory / (2 * spill.largest_block.max(BLOCK_BYTES))).max(2);
    while spill.runs.len() > most {
        let count = most.min(spill.runs.len() - most + 1);
        let bytes = |first: &usize| spill.runs[*first..][..count].iter().map(Run::bytes).sum::<u64>();
        let first = (0..=spill.runs.len() - count).min_by_key(bytes).unwrap_or(0);
        merge_runs(spill, first..first + count, folder, checkpoint)?;
    }
    Ok(())
}

fn merge_runs(
    spill: &mut Spill,
    which: std::ops::Range<usize>,
    folder: &Path,
    checkpoint: &mut dyn FnMut(&Spill) -> Result<()>,
) -> Result<()> {
    let before = spill.clone();
    let inputs = &before.runs[which.clone()];
    let (mut merge, mut file) = (Merge::of_runs(&before, inputs, None)?, RunWriter::create(folder)?);
    while merge.key().is_some() {
        let (start, mut count) = (Instant::now(), 0u64);
        while let Some((key, payload)) = merge.entry() {
            file.push(key, payload)?;
            merge.advance()?;
            count += 1;
            if count.is_multiple_of(256) && start.elapsed() > CHECKPOINT_EVERY {
                break;
            }
        }
        file.end_run()?;
        *spill = before.clone();
        let merged = file.count_in(spill).last().map(|piece| Run { start: Default::default(), ..*piece });
        let rests = inputs.iter().zip(merge.place()).map(|(run, start)| Run { start, ..*run });
        spill.runs.splice(which.clone(), merged.into_iter().chain(rests.filter(|run| run.bytes() > 0)));
        forget_unused_files(spill);
        checkpoint(spill)?;
        crash_point("runs-merged");
    }
    Ok(())
}

fn forget_unused_files(spill: &mut Spill) {
    for file in (0..spill.files.len()).rev() {
        if spill.runs.iter().all(|run| run.file != file) {
            spill.files.remove(file);
            spill.runs.iter_mut().filter(|run| run.file > file).for_each(|run| run.file -= 1);
        }
    }
}
