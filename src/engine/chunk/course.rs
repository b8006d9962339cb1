//! The course of a step whose sinks are open: its passes, `verify`, and what is kept if it doesn't get to its end.

use super::{
    commit::{Commit, Fingerprints},
    held::Held,
    ledger::Ledger,
    opening::StepSinks,
    pass::{self, PassOptions},
    send_journal::SendJournal,
    sink::{finished_resubmission, resubmission},
    transaction::{Commits, Extent, PassRole, Setback, Transactor, Uncommitted},
};
use crate::{
    definition::Step,
    domain::{At, Blame, Error, ErrorKind, LineOrigin, Pass, Result, crash_point, guard},
    engine::{journal::Urgency, publication::Publication, step},
    item::{
        Chunk, Fields,
        passes::{PassInput, PassPlan},
        sets::{Spill, compact},
    },
};

pub(super) struct Course<'c, 'a> {
    pub step: &'c Step,
    pub passes: &'c [PassPlan<'c>],
    pub fingerprints: &'c Fingerprints,
    pub options: &'c PassOptions<'c>,
    pub sinks: StepSinks,
    pub ledger: Ledger<'a>,
}

impl Course<'_, '_> {
    /// Gives the finished files, once the last commit has been made.
    pub fn run(&mut self) -> Result<Vec<Publication>, Setback> {
        // An atomic step's only commit comes after all its work, which is then not done again.
        let is_done = self.ledger.committed.is_verified;
        let saver = self.ledger.saver;
        let passed = if is_done { Ok(Ok(())) } else { saver.while_running(|| guard(|| Ok(self.run_passes()))) };
        let closed = guard(|| self.sinks.for_pass(true).into_iter().map(|sink| sink.close()).fold(Ok(()), Result::and));
        passed.map_err(Setback::Lost)??;
        closed?;

        // Only now that the saver has ended can no older totals replace those that `verify` and a footer read.
        self.ledger.expose(&self.ledger.staged);
        self.count_split_files();
        self.ledger.staged.context = self.ledger.context.values.lock().clone();
        if !is_done {
            let is_input_spilled = self.passes.len() > 1 && !self.ledger.is_atomic;
            self.verify().map_err(|error| match is_input_spilled {
                true => error.hint("the input is spilled and not read again, so after mending it restart with --from"),
                false => error,
            })?;
        }
        if self.step.partition.is_none() {
            step::promoted(self.step, self.ledger.context)?;
        }
        let start = std::time::Instant::now();
        let finished = self.sinks.for_pass(true).into_iter().map(|sink| sink.finish(&self.ledger.staged));
        let mut files: Vec<_> = finished.filter_map(Result::transpose).collect::<Result<_>>()?;
        if let Some(list) = &self.ledger.staged.resubmit {
            files.push(finished_resubmission(list, &self.options.chunk.read.options, self.ledger.context)?);
        }
        self.ledger.activity.time.waiting += start.elapsed();
        if self.ledger.is_atomic && !is_done {
            self.commit_all()?;
        }
        Ok(files)
    }

    fn count_split_files(&mut self) {
        let counts = self.sinks.for_pass(true).into_iter().filter_map(|sink| sink.split_files(&self.ledger.staged));
        if let Some(count) = counts.reduce(|some, more| some + more) {
            self.ledger.context.set(Chunk::FILE_COUNT, count as i64);
        }
    }

    fn run_passes(&mut self) -> Result<(), Setback> {
        self.check_what_is_to_come()?;
        loop {
            let (number, count) = (self.ledger.staged.pass, self.passes.len());
            let plan = &self.passes[number];
            self.ledger.staged.fingerprints.passes = self.fingerprints.passes[..=number].to_vec();
            self.ledger.activity.pass = (count > 1).then(|| Pass { number: number + 1, count, work: plan.work() });
            self.ledger.activity.fraction = self.ledger.staged.fraction;
            self.ledger.saver.report(&self.ledger.activity);
            self.ledger.remove_unused_spills()?;
            self.prepare_merge(plan)?;
            if let Some(reason) =
                plan.forbids_skips().filter(|_| plan.is_before_changes() && self.ledger.staged.totals.skip_count() > 0)
            {
                return Err(Error::start_over(format_args!("items have been skipped, but {reason}"), None).into());
            }
            let writes = plan.spills_for.is_none();
            let passed = pass::run(plan, self.options, self.sinks.for_pass(writes), &mut self.ledger);
            let passed = match plan.input {
                PassInput::OtherSide(_) => passed.map_err(|setback| setback.map(|it| it.blaming(Blame::OtherSide))),
                _ => passed,
            };
            match passed {
                // What can't be resumed is read again from its start.
                Err(setback) if !plan.is_resumable() => return Err(Setback::Lost(setback.error().clone())),
                Ok(()) if !writes => crash_point("pass-ended"),
                Err(setback) if matches!(plan.input, PassInput::Merge(..)) && !self.ledger.is_atomic => {
                    return Err(setback.map(|error| error.with_line_from(LineOrigin::Spilled)));
                }
                ended => return ended,
            }
        }
    }

    /// Finds now what would otherwise fail the step only after its first passes.
    fn check_what_is_to_come(&self) -> Result<()> {
        let from = &self.ledger.staged;
        for spill in &from.spills {
            spill.require_files()?;
            spill.drop_uncounted_bytes();
        }
        self.passes[from.pass..].iter().try_for_each(|plan| plan.require_other_side(self.ledger.context))
    }

    /// Brings the runs down to a number that can be merged within half of the memory.
    fn prepare_merge(&mut self, plan: &PassPlan) -> Result<()> {
        let PassInput::Merge(_, merged) = &plan.input else { return Ok(()) };
        if self.ledger.staged.reader.to_json()? != serde_json::Value::Null {
            return Ok(());
        }
        for pass in merged.clone() {
            let (ledger, memory) = (&mut self.ledger, self.options.memory / 2 / merged.len());
            compact(&mut ledger.staged.spills[pass].clone(), &self.options.scratch, memory, &mut |spill: &Spill| {
                ledger.staged.spills[pass] = spill.clone();
                if !ledger.is_atomic {
                    ledger.commit()?;
                }
                ledger.remove_unused_spills().and_then(|()| ledger.context.stop.check())
            })?;
        }
        Ok(())
    }

    fn verify(&self) -> Result<()> {
        let scope = self.ledger.context.scope();
        for (message, condition) in &self.options.chunk.verify {
            if !condition.holds(scope).at(format_args!("verify: {message}"))? {
                return Err(Error::invalid(format_args!(
                    "verify: {message}: {} is not true",
                    condition.explain(scope)
                )));
            }
        }
        Ok(())
    }

    /// An atomic step's one commit.
    fn commit_all(&mut self) -> Result<(), Setback> {
        crash_point("verified");
        self.ledger.staged.is_verified = true;
        let mut transactor = Transactor {
            ledger: &mut self.ledger,
            sinks: self.sinks.for_pass(true),
            role: PassRole { reads: false, writes: true, merges: 0..0, commits: Commits::AsItGoes },
            skipping: self.options.skipping.clone(),
            tries: self.options.tries,
            read_fields: &Fields::default(),
            sums: Vec::new(),
            written_fields: None,
            uncommitted: Uncommitted::WholeChunks,
        };
        transactor.write(&mut Held::new(1).portion(0..0), &Extent { must_commit: true, ..Extent::until(0) })
    }

    /// After a failure or a stop: stores the last commit, and shows the rejects so far.
    pub fn keep_for_restart(self, error: &Error, has_database: bool) {
        let Self { sinks, mut ledger, options, .. } = self;
        drop(sinks);
        let (attempt, saver) = (ledger.attempt, ledger.saver);
        // After a lost connection or a cancelled call, a commit may have taken place unseen.
        let may_have_committed = !ledger.is_atomic || ledger.staged.input_ended;
        let is_in_doubt =
            has_database && may_have_committed && matches!(error.kind(), ErrorKind::Transient | ErrorKind::Interrupted);
        let may_have_sent = saver.scratch.journal.as_deref().is_some_and(SendJournal::has_entries);
        attempt
            .update(|record| record.wrote_database = ledger.committed.wrote_database || is_in_doubt || may_have_sent);
        let Commit { rejects, resubmit, .. } =
            if ledger.is_atomic { &ledger.staged } else { &ledger.committed }.clone();
        ledger.forget_staged();

        let mut stored = saver.offer(ledger.committed.clone()).and_then(|()| saver.save(Urgency::Confirmed));
        // The rejects of an earlier run are worth more than those of one that never got to read.
        if stored.is_ok() && (ledger.has_read || ledger.committed.has_begun()) {
            let rejects = rejects.map(|rejects| Ok(Publication::new(rejects.path, rejects.target, rejects.length)));
            let resubmit = resubmit.iter().map(|list| resubmission(list, &options.chunk.read.options, ledger.context));
            stored = rejects.into_iter().chain(resubmit).try_for_each(|file| attempt.show(file?, ledger.context));
        }
        stored.unwrap_or_else(|error| ledger.context.log(error));
        if !ledger.committed.has_begun() && !is_in_doubt {
            saver.scratch.remove_files();
        }
    }
}
