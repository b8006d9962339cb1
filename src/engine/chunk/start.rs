//! A chunk step from its checkpoint to its published files.

use std::path::PathBuf;

use super::{
    commit::{Fingerprints, StepCheckpoint},
    course::Course,
    database::TargetDatabase,
    guards::Needs,
    ledger::Ledger,
    opening::{Opening, Writers, starting_point},
    pass::PassOptions,
    saver::Saver,
    sink::SendingRules,
    skipping::Skipping,
    transaction::Setback,
};
use crate::{
    definition::{Body, Step},
    domain::{Error, ErrorKind, Metrics, Result, crash_point, shrink_factor},
    engine::{
        attempt::{Attempt, new_token},
        journal::{Request, Urgency},
        place::Place,
        publication::{Publication, anchor},
        retry::Tries,
        scratch::Scratch,
        tasklet::refuse_remote_sqlite,
        threads::thread_count,
    },
    expr::Templated,
    item::{
        Chunk, StepContext,
        passes::{self, PassPlan},
        writer::target_path,
    },
};

/// About what the frames and batches that keep one worker busy can take.
const MEMORY_FOR_A_THREAD: usize = 4 << 20;

/// The files that the step would write here, as far as their paths can be worked out yet.
pub(in crate::engine) fn fixed_targets(step: &Step, place: &Place) -> Vec<PathBuf> {
    let paths = match &step.body {
        Body::Chunk(chunk) => {
            let outputs = chunk.write.iter().filter_map(|route| route.writer.options.path());
            outputs.chain(chunk.skip.iter().flat_map(|skip| skip.rejects.iter().chain(&skip.resubmit))).collect()
        }
        Body::Workbook(report) => vec![&report.path],
        _ => Vec::new(),
    };
    paths.into_iter().filter_map(|path| target_path(place.run.job.folder(), path, place).ok()).collect()
}

pub(in crate::engine) fn run(attempt: &Attempt, step: &Step, options: &Chunk, context: &StepContext) -> Result<()> {
    let mut tries = Tries::new(&step.retry, context)?;
    loop {
        match run_from_last_commit(attempt, step, options, context) {
            // Rows that were no longer held are read again, as by a restart.
            Err(Setback::Lost(error)) if error.kind() == ErrorKind::Transient => {
                tries.wait(error, context)?;
                attempt.count(Metrics { retry_count: 1, ..Metrics::default() });
            }
            ended => return ended.map_err(|setback| setback.error().clone()),
        }
    }
}

fn run_from_last_commit(attempt: &Attempt, step: &Step, chunk: &Chunk, context: &StepContext) -> Result<(), Setback> {
    let mut stored = attempt.checkpoint()?.unwrap_or_else(|| StepCheckpoint::new(new_token()));
    let mut writers = Writers::build(chunk, context)?;
    let mut database = TargetDatabase::of(&writers.tables, &stored.token, attempt, context)?;
    database.iter().try_for_each(|database| refuse_remote_sqlite(attempt, &database.address))?;
    let scratch = &chunk.scratch.as_ref().map_or_else(|| attempt.scratch_folder(), |folder| context.path(folder))?;
    if let Some(files) = &stored.publishing {
        // The stored targets have no passwords, so the stores have to see each URL again.
        Skipping::new(&chunk.skip, context)?;
        claim(attempt, files.iter().map(|file| anchor(&file.target, scratch)).collect())?;
        return Ok(publish(attempt, files, &stored.scratch, context)?);
    }

    let options = pass_options(attempt, step, chunk, &stored.token, context)?;
    let (passes, is_atomic) = (passes::plan(chunk, chunk.process.len()), is_atomic(chunk, context)?);
    writers.tables.iter_mut().for_each(|(_, table)| table.is_atomic = is_atomic);
    let fingerprints = Fingerprints::of(chunk, &passes, context)?;
    stored.commit.iter().try_for_each(|commit| commit.require_same_job(&fingerprints))?;
    let skipping = &options.skipping;
    let context = &StepContext { targets: writers.targets().chain(skipping.targets()).collect(), ..context.clone() };
    let databases = chunk.write.iter().filter_map(|route| route.writer.options.db());
    let needs = Needs::of(chunk.readers(), databases, &attempt.place.run, context);
    needs.refuse_overwrites()?;
    skipping.rejects.iter().try_for_each(|rejects| needs.check_rejects(rejects))?;
    skipping.resubmit.iter().try_for_each(|resubmit| needs.check_resubmit(resubmit, &chunk.read.options))?;
    claim(attempt, context.targets.iter().map(|target| anchor(target, scratch)).collect())?;

    attempt.note_targets(context, writers.tables.iter().map(|(_, table)| table.target_name()));
    attempt.update(|record| record.progress.skip_limit = options.skipping.limit());
    if is_atomic && stored.commit.is_none() {
        // What earlier executions tried counts for nothing.
        attempt.update(|record| record.totals = record.metrics);
    }
    if let Some(database) = &mut database {
        take_over(database, &mut stored, options.tries, attempt, context)?;
        if passes.len() > 1 {
            database.disconnect();
        }
    }
    let mut start = starting_point(stored.commit.take(), &fingerprints, attempt, chunk)?;
    if start.pass == 0 && !start.is_verified {
        attempt.update(|record| record.progress.read_in = Some(record.execution_id));
    }
    let (has_database, spill_folder) = (database.is_some(), (passes.len() > 1).then(|| options.scratch.clone()));
    let key = if passes.len() == 1 { chunk.read.options.key(context.scope())? } else { Vec::new() };
    let first_grouped_pass = passes.iter().position(PassPlan::reads_groups);
    let sending = SendingRules { key, skipping: options.skipping.clone(), tries: options.tries };
    let sinks = Opening {
        attempt,
        context,
        writers,
        database,
        skipping,
        first_grouped_pass,
        spill_folder,
        scratch,
        needs,
        sending,
    }
    .open(&mut stored, &mut start)?;

    let saver = Saver::new(attempt, stored);
    let ledger = Ledger::new(attempt, context, &saver, start, is_atomic);
    let mut course = Course { step, passes: &passes, fingerprints: &fingerprints, options: &options, sinks, ledger };
    match course.run() {
        Ok(files) => {
            let Course { sinks, ledger, .. } = course;
            drop(sinks);
            ledger.record_publishing(&files)?;
            Ok(publish(attempt, &files, &saver.scratch, context)?)
        }
        Err(setback) => {
            course.keep_for_restart(setback.error(), has_database);
            Err(setback)
        }
    }
}

fn is_atomic(chunk: &Chunk, context: &StepContext) -> Result<bool> {
    match Templated::optional(&chunk.atomic, context.scope())?.unwrap_or(false) {
        true => chunk.check_atomic().map(|()| true).map_err(Error::fatal),
        false => Ok(false),
    }
}

fn pass_options<'a>(
    attempt: &Attempt,
    step: &Step,
    chunk: &'a Chunk,
    token: &str,
    context: &StepContext,
) -> Result<PassOptions<'a>> {
    let threads = thread_count(&chunk.threads, context.scope())?;
    let memory = chunk.memory(context.scope())?;
    let own_folder = format!("batch-tui-{token}");
    let scratch = match &chunk.scratch {
        Some(folder) => context.path(folder)?.join(own_folder),
        None => attempt.scratch_path(&own_folder)?,
    };
    Ok(PassOptions {
        chunk,
        size: chunk.size(context.scope())?,
        threads: threads.min(memory / MEMORY_FOR_A_THREAD),
        memory: memory / shrink_factor() as usize,
        scratch,
        skipping: Skipping::new(&chunk.skip, context)?,
        tries: Tries::new(&step.retry, context)?,
    })
}

fn take_over(
    database: &mut TargetDatabase,
    stored: &mut StepCheckpoint,
    mut tries: Tries,
    attempt: &Attempt,
    context: &StepContext,
) -> Result<()> {
    if stored.commit.is_none() && database.keeps_checkpoint {
        // The row that is about to be made could never be removed if a kill lost its token.
        attempt.set_checkpoint(stored)?;
        attempt.save(Urgency::Confirmed, Vec::new())?;
    }
    let taken = tries.persist(context, || database.take_over(stored, attempt));
    crash_point("row-claimed");
    attempt.count(Metrics { retry_count: tries.used, rollback_count: tries.used, ..Metrics::default() });
    // Rows that earlier executions committed are there, whether or not this one gets to the database.
    let has_rows = stored.commit.as_ref().is_some_and(|commit| commit.wrote_database);
    attempt.update(|record| record.wrote_database |= has_rows);
    taken
}

/// Reserves these targets, in place of those that the step held.
pub(in crate::engine) fn claim(attempt: &Attempt, targets: Vec<PathBuf>) -> Result<()> {
    let step_id = attempt.update(|record| record.id);
    if targets.is_empty() { Ok(()) } else { attempt.place.run.record(&Request::Claim { step_id, targets }).map(drop) }
}

pub(in crate::engine) fn release_claims(attempt: &Attempt) -> Result<()> {
    let step_id = attempt.update(|record| record.id);
    attempt.place.run.record(&Request::Claim { step_id, targets: Vec::new() }).map(drop)
}

/// Nothing may be left to tidy when the step is recorded as completed, since nothing would come back to it.
fn publish(attempt: &Attempt, files: &[Publication], scratch: &Scratch, context: &StepContext) -> Result<()> {
    if !files.is_empty() {
        crash_point("publishing");
        attempt.publish(files, context)?;
        release_claims(attempt)?;
    }
    scratch.remove_all();
    attempt.forget_checkpoint_row();
    crash_point("row-forgotten");
    Ok(())
}
