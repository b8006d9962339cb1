//! The chunk step. One thread reads ahead, this one processes, writes and commits in input order,
//! and a third syncs files and stores checkpoints.

mod commit;
mod feed;
mod outputs;
mod saver;
mod search;
mod skipping;
mod staged;
mod state;
mod target;

use std::path::PathBuf;

use commit::Committer;
use feed::{Feed, Pace};
use outputs::Outputs;
use saver::Saver;
use skipping::Skipping;
use state::{Fingerprints, Saved, State};
use target::Target;

use super::{
    attempt::{Attempt, new_token},
    journal::Request,
    place::Place,
    publication::Publication,
    retry::Tries,
    step,
    tasklet::refuse_remote_sqlite,
};
use crate::{
    definition::Step,
    domain::{Error, Result, crash_point, guard},
    expr::{Template, Templated},
    item::{
        Chunk, StepContext,
        processor::Pipeline,
        reader::Reader,
        writer::{Writer, target_path},
    },
    store,
};

const DEFAULT_SIZE: usize = 1000;

/// The files that the step would write here, as far as their paths can be worked out yet.
pub(super) fn fixed_targets(options: &Chunk, place: &Place) -> Vec<PathBuf> {
    let paths = options
        .write
        .iter()
        .filter_map(|route| route.writer.options.path())
        .chain(options.skip.iter().flat_map(|skip| &skip.rejects));
    paths.filter_map(|path| target_path(place.run.job.folder(), path, place).ok()).collect()
}

pub(super) fn run(attempt: &Attempt, step: &Step, options: &Chunk, context: &StepContext) -> Result<()> {
    let mut saved = attempt.checkpoint()?.unwrap_or_else(|| Saved::new(new_token()));
    let (mut outputs, skipping) = (Outputs::build(options, context)?, Skipping::new(&options.skip, context)?);
    let mut target = outputs.database()?.map(|database| Target::new(database, &saved.token, attempt, context));
    if let Some(target) = &target {
        refuse_remote_sqlite(attempt, target.address())?;
    }
    if let Some(files) = &saved.publishing {
        claim(attempt, files.iter().map(|file| file.target.clone()).collect())?;
        return publish(attempt, files, &saved);
    }
    let (fingerprints, mut tries) = (Fingerprints::of(options, context)?, Tries::new(&step.retry, context)?);
    let all_tries = tries;
    saved.state.iter().try_for_each(|state| state.fingerprints.require(&fingerprints))?;
    let context =
        &StepContext { targets: outputs.targets().chain(skipping.rejects_target()).collect(), ..context.clone() };
    refuse_overwrites(options, &skipping, target.as_ref(), context)?;
    claim(attempt, context.targets.to_vec())?;
    let claimed = target.as_mut().map(|target| tries.persist(context, || target.take_over(&mut saved, attempt)));
    let mut state = State::resume(saved.state.take(), fingerprints, attempt, options)?;
    state.count_retries(tries.used);
    attempt.update(|record| record.progress.skip_limit = skipping.limit());
    if let Some(Err(error)) = claimed {
        state.count_in(attempt);
        return Err(error);
    }

    let rejects = staged::open_all(attempt, &mut saved, &mut state, &mut outputs, &skipping, target.is_some())?;
    let saver = Saver::new(attempt, saved, outputs.files().chain(&rejects));
    let mut committer =
        Committer { attempt, context, outputs, skipping, rejects, target, state, saver: &saver, tries: all_tries };
    let pumped = saver.while_running(|| guard(|| pump(&mut committer, options)));
    // Only now that the saver has ended can no older totals replace those that a footer reads.
    let finished = pumped.and(guard(|| committer.outputs.close())).and_then(|()| {
        committer.state.count_in(attempt);
        if step.partition.is_none() {
            step::promoted(step, context)?;
        }
        committer.finish_files()
    });
    match finished {
        Ok(files) => {
            let saved = saver.record_publishing(&committer.state, &files)?;
            publish(attempt, &files, &saved)
        }
        Err(error) => {
            committer.keep_for_restart(&error);
            Err(error)
        }
    }
}

fn pump(committer: &mut Committer, options: &Chunk) -> Result<()> {
    let (context, state) = (committer.context, &committer.state);
    // Chunks commit in groups, unless foreign code could keep one waiting for the next, or notice the difference.
    let one_by_one = matches!(options.read.options, Reader::Use(_))
        || options.process.iter().any(|processor| processor.options.may_block())
        || options.write.iter().any(|route| matches!(route.writer.options, Writer::Use(_)))
        || !committer.attempt.place.run.listeners.is_empty();
    let pace = Pace {
        size: Templated::optional(&options.size, context.scope())?.map_or(DEFAULT_SIZE, |size| size.get()),
        batch_bytes: if one_by_one { 0 } else { committer.best_batch_bytes() },
        skips: committer.skipping.left_after(state.totals.skip_count()),
        tries: committer.tries,
        records_before: state.totals.read_count + state.totals.read_skip_count,
    };
    let mut feed = Feed::start(&options.read.options, context, state.reader.clone(), pace)?;
    let fields = feed.opened().map_err(|failure| committer.state.count_failure(failure, false))?;
    let mut pipeline =
        Pipeline::new(context, options.process.iter(), fields.clone(), committer.state.processors.clone());
    let pumped = guard(|| {
        pipeline.open()?;
        committer.bind(pipeline.output(), options)?;
        // Partitions keep the cores busy by themselves.
        if committer.attempt.place.partitions.is_empty()
            && options.process.iter().all(|processor| processor.options.is_stateless())
        {
            let mut copy = Pipeline::new(context, options.process.iter(), fields.clone(), Default::default());
            copy.open()?;
            copy.detach().into_iter().for_each(|copy| feed.share(copy));
        }
        while let Some(mut batch) = feed.next().map_err(|failure| committer.state.count_failure(failure, true))? {
            committer.take(&mut batch, &fields, &mut pipeline, options)?;
            feed.recycle(batch);
        }
        Ok(())
    });
    pumped.and(pipeline.close())
}

fn claim(attempt: &Attempt, targets: Vec<PathBuf>) -> Result<()> {
    let step_id = attempt.update(|record| record.id);
    if targets.is_empty() { Ok(()) } else { attempt.place.run.record(&Request::Claim { step_id, targets }).map(drop) }
}

fn publish(attempt: &Attempt, files: &[Publication], saved: &Saved) -> Result<()> {
    if !files.is_empty() {
        crash_point("publishing");
        attempt.place.run.record(&Request::Publish(files.to_vec()))?;
    }
    saved.scratch.remove_files();
    attempt.forget_checkpoint_row();
    crash_point("row-forgotten");
    Ok(())
}

/// No output may replace a database of the step. Nor may the rejects replace its input: they are published even when
/// the step fails, and the restart needs that input.
fn refuse_overwrites(
    options: &Chunk,
    skipping: &Skipping,
    target: Option<&Target>,
    context: &StepContext,
) -> Result<()> {
    let written = target.and_then(|target| target.address().file()).map(PathBuf::from);
    let mut databases = written.into_iter().chain(reader_path(options, "db", context)?);
    let (role, file, other) = match (databases.find(|db| context.targets.contains(db)), skipping.rejects_target()) {
        (Some(db), _) => ("output", db, "database"),
        (_, Some(rejects)) if reader_path(options, "path", context)?.as_ref() == Some(&rejects) => {
            ("rejects", rejects, "input")
        }
        _ => return Ok(()),
    };
    let shown = store::shown(context.folder(), &file);
    Err(Error::fatal(format_args!("the {role} file {shown} is also this step's {other}; give it another path")))
}

/// The reader's option `key`, if it has one, taken as a path.
fn reader_path(options: &Chunk, key: &str, context: &StepContext) -> Result<Option<PathBuf>> {
    let Some(Ok(path)) = options.read.written(key).map(str::parse::<Template>) else { return Ok(None) };
    Ok(Some(store::real_path(&context.folder().join(path.render(context.scope())?))))
}
