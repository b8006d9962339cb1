//! Processes a batch and commits its chunks: as one where all goes well, and otherwise one by one,
//! so that what is committed, counted and skipped never depends on how chunks were grouped.

use std::ops::Range;

use super::{
    outputs::Outputs, saver::Saver, search::Search, skipping::Skipping, staged::Staged, state::State, target::Target,
};
use crate::{
    domain::{
        At, Error, ErrorKind, Metrics, Phase, Result, Skip, Value, crash_point,
        text::{grouped, shorten},
    },
    engine::{
        attempt::Attempt,
        journal::{Request, Urgency},
        publication::Publication,
        retry::Tries,
    },
    item::{
        Batch, Checkpoint, Chunk, Fate, Fields, StepContext,
        processor::{Checkpoints, Pipeline},
        writer::csv::Csv,
    },
};

/// How many of a step's skips the repository keeps, and how much of each.
const RECORDED_SKIPS: u64 = 1000;
const RECORDED_CHARACTERS: usize = 10_000;

pub(super) struct Committer<'a> {
    pub attempt: &'a Attempt,
    pub context: &'a StepContext,
    pub outputs: Outputs,
    pub skipping: Skipping,
    pub rejects: Option<Staged>,
    pub target: Option<Target>,
    /// The last commit, and the rollbacks and retries since.
    pub state: State,
    pub saver: &'a Saver<'a>,
    pub tries: Tries,
}

/// Chunks that are processed and are to commit together.
struct Group<'g> {
    batch: &'g mut Batch,
    read_fields: &'g Fields,
    chunks: Range<usize>,
    processors: &'g Checkpoints,
    /// Set once the custom writers have had the items, which they must not get again when the rest is retried.
    delivered: Option<Option<Vec<Checkpoint>>>,
    /// What was last sent to be committed, with its skips.
    sent: Option<(State, Vec<Skip>)>,
}

impl Group<'_> {
    fn records(&self) -> Range<usize> {
        let end_of = |chunks: usize| chunks.checked_sub(1).map_or(0, |last| self.batch.chunks[last].records);
        end_of(self.chunks.start)..end_of(self.chunks.end)
    }

    fn end(&self) -> &crate::item::ChunkEnd {
        &self.batch.chunks[self.chunks.end - 1]
    }
}

impl Committer<'_> {
    /// A database's commit is costly; for files, a batch that stays in the processor's cache is best.
    pub fn best_batch_bytes(&self) -> usize {
        if self.target.is_some() { 5 << 20 } else { 256 << 10 }
    }

    pub fn bind(&mut self, fields: Option<&Fields>, options: &Chunk) -> Result<()> {
        match fields {
            Some(fields) if !self.outputs.is_bound() => self.outputs.bind(fields, options, &self.state, self.context),
            _ => Ok(()),
        }
    }

    /// The chunks before one that fails are committed first.
    pub fn take(
        &mut self,
        batch: &mut Batch,
        read_fields: &Fields,
        pipeline: &mut Pipeline,
        options: &Chunk,
    ) -> Result<()> {
        let (mut ready, mut tries) = (0, self.tries);
        let processed = self.process(batch, pipeline, &mut ready, &mut tries);
        self.state.count_retries(tries.used);
        let committed =
            if ready == 0 { Ok(()) } else { self.commit_ready(batch, ready, read_fields, pipeline, options) };
        committed.and(processed).map_err(|error| self.state.count_rollback(error))
    }

    fn process(&self, batch: &mut Batch, pipeline: &mut Pipeline, ready: &mut usize, tries: &mut Tries) -> Result<()> {
        let (context, patience) = (self.context, self.context.stop.patient());
        self.attempt
            .place
            .run
            .listeners
            .iter()
            .try_for_each(|listener| listener.before_chunk(context))
            .at("a listener")?;
        let (mut skips, mut start) = (self.state.totals.skip_count(), 0);
        while let Some(end) = batch.chunks.get(*ready).map(|chunk| chunk.records) {
            for record in start..end {
                if record.is_multiple_of(256) || batch.chunks.len() == 1 {
                    patience.check()?;
                }
                if record >= batch.processed_ahead && matches!(batch.records[record].fate, Fate::Kept) {
                    pipeline
                        .process(batch, record, &mut |error| tries.wait(error, context))
                        .map_err(|error| error.at(batch.place(record)))?;
                }
                if let Fate::Refused(_, error) = &batch.records[record].fate {
                    self.skipping.allow(error, skips, || batch.place(record))?;
                    skips += 1;
                }
            }
            (start, *ready) = (end, *ready + 1);
        }
        Ok(())
    }

    fn commit_ready(
        &mut self,
        batch: &mut Batch,
        ready: usize,
        read_fields: &Fields,
        pipeline: &mut Pipeline,
        options: &Chunk,
    ) -> Result<()> {
        self.bind(pipeline.output(), options)?;
        let processors = &pipeline.checkpoints()?;
        if batch.chunks[ready - 1].is_last {
            // With no item to tell the fields, a header that fits is written, and one that doesn't is no fault.
            let _ = self.bind(pipeline.guess_output(), options);
            // A program that ends badly must not leave a step that only has to publish.
            pipeline.close()?;
        }
        let mut commit =
            |chunks| self.commit(&mut Group { batch, read_fields, chunks, processors, delivered: None, sent: None });
        match commit(0..ready) {
            Ok(()) => Ok(()),
            Err(Setback::BeforeCommit(error))
                if ready > 1 && !matches!(error.kind(), ErrorKind::Transient | ErrorKind::Interrupted) =>
            {
                (0..ready).try_for_each(|chunk| commit(chunk..chunk + 1)).map_err(Setback::into_error)
            }
            Err(setback) => Err(setback.into_error()),
        }
    }

    fn commit(&mut self, group: &mut Group) -> Result<(), Setback> {
        let mut tries = self.tries;
        while let Err(error) = self.try_commit(group) {
            self.saver.distrust_syncs();
            self.target.iter_mut().for_each(Target::rollback);
            if error.kind() != ErrorKind::Transient {
                return Err(Setback::BeforeCommit(error));
            }
            self.target.iter_mut().for_each(Target::disconnect);
            tries.wait(error, self.context).map_err(Setback::BeforeCommit)?;
            self.state.count_retries(1);
        }
        crash_point("chunk-committed");
        group
            .sent
            .take()
            .map_or(Ok(()), |(state, skips)| self.committed(state, &skips, group.end().is_whole))
            .map_err(Setback::AfterCommit)
    }

    fn try_commit(&mut self, group: &mut Group) -> Result<()> {
        let (records, is_last) = (group.records(), group.end().is_last);
        if let Some(target) = &mut self.target {
            if target.reconnect(self.state.sequence)? && group.sent.is_some() {
                return Ok(());
            }
            self.outputs.prepare_tables(target.connection()?, group.batch, records.clone(), is_last, &self.state)?;
        }
        let mut sums = self.outputs.route(group.batch, records.clone(), &self.state, self.context)?;
        let mut counts = self.count(group)?;
        if self.write_rows(group, counts.skip_count())? {
            sums = self.outputs.route(group.batch, records.clone(), &self.state, self.context)?;
            counts = self.count(group)?;
        }
        if group.delivered.is_none() {
            let mut tries = self.tries;
            let refused = self.outputs.deliver(group.batch, &mut tries, self.context);
            let checkpoints = refused
                .clone()
                .and_then(|_| self.count(group))
                .and_then(|_| self.outputs.checkpoints(&mut tries, self.context));
            self.state.count_retries(tries.used);
            // The custom writers have used up their own tries, and can't take the items again.
            group.delivered = Some(checkpoints.map_err(|error| {
                if error.kind() == ErrorKind::Transient { error.with_kind(ErrorKind::Fatal) } else { error }
            })?);
            if refused? {
                self.target.iter_mut().for_each(Target::rollback);
                return self.try_commit(group);
            }
        }
        let (mut next, skips) = self.next_state(group, counts)?;
        next.context.merge(&sums);
        self.outputs.write_files(&mut next)?;
        crash_point("files-written");
        let (next, _) = group.sent.insert((next, skips));
        match &mut self.target {
            Some(target) if target.keeps_checkpoint() => self.saver.sync(next).and_then(|()| target.commit(next)),
            Some(target) => target.commit(next),
            None => Ok(()),
        }
    }

    /// What the group adds to the totals. Fails at the first skip that isn't allowed.
    fn count(&self, group: &Group) -> Result<Metrics> {
        let mut counts = Metrics::default();
        for record in group.records() {
            match &group.batch.records[record].fate {
                Fate::Kept => counts.write_count += 1,
                Fate::Filtered => counts.filter_count += 1,
                Fate::Refused(phase, error) => {
                    self.skipping.allow(error, self.state.totals.skip_count() + counts.skip_count(), || {
                        group.batch.place(record)
                    })?;
                    match phase {
                        Phase::Read => counts.read_skip_count += 1,
                        Phase::Process => counts.process_skip_count += 1,
                        Phase::Write => counts.write_skip_count += 1,
                    }
                }
            }
        }
        counts.read_count = group.records().len() as u64 - counts.read_skip_count;
        let chunks = &group.batch.chunks[group.chunks.clone()];
        // A restart that finds the end of the input once more has nothing to commit.
        let is_repeat = self.state.input_ended && group.records().is_empty();
        counts.commit_count = chunks.iter().filter(|chunk| chunk.is_whole && !is_repeat).count() as u64;
        counts.retry_count = chunks.iter().map(|chunk| chunk.retries).sum();
        counts.rollback_count = counts.retry_count;
        Ok(counts)
    }

    /// Begins the transaction and writes the rows. Tells whether some were refused, and are marked so.
    fn write_rows(&mut self, group: &mut Group, skips: u64) -> Result<bool> {
        let (Some(target), records) = (&mut self.target, group.records()) else { return Ok(false) };
        let connection = target.connection()?;
        connection.begin(true)?;
        match self.outputs.write_rows(connection, group.batch, records.clone()) {
            Err(error) if error.is_skippable() && group.chunks.len() == 1 => {
                connection.rollback();
                connection.begin(true)?;
                let mut search = Search {
                    outputs: &self.outputs,
                    connection,
                    batch: group.batch,
                    left: self.skipping.left_after(self.state.totals.skip_count() + skips),
                };
                let is_cut_short = !search.narrow(records)?;
                // A search that ends in failing the step counts as that failure's rollback.
                if self.count(group).is_ok() {
                    self.state.totals.rollback_count += 1;
                    return if is_cut_short { Err(Error::fatal(error)) } else { Ok(true) };
                }
                Ok(true)
            }
            written => written.map(|()| false),
        }
    }

    /// Also writes the rejects.
    fn next_state(&self, group: &Group, counts: Metrics) -> Result<(State, Vec<Skip>)> {
        let (before, batch, end) = (&self.state, &*group.batch, group.end());
        let position = group.records().last().map(|record| match batch.source(record) {
            "range" | "query" | "reader" => format!("item {}", grouped(batch.records[record].line)),
            source => format!("line {} of {source}", grouped(batch.records[record].line)),
        });
        let mut next = State {
            sequence: before.sequence + 1,
            fingerprints: before.fingerprints.clone(),
            reader: end.reader.clone(),
            processors: group.processors.clone(),
            writers: group.delivered.clone().flatten().unwrap_or_else(|| before.writers.clone()),
            fields: self.outputs.written_fields.clone().or_else(|| before.fields.clone()),
            files: before.files.clone(),
            rejects: before.rejects.clone(),
            totals: before.totals + counts,
            context: self.context.values.lock().clone(),
            skips: Vec::new(),
            wrote_database: before.wrote_database || self.outputs.has_rows(),
            input_ended: end.is_last,
            position: position.or_else(|| before.position.clone()),
            fraction: end.fraction,
        };
        let skips = if counts.skip_count() == 0 { Vec::new() } else { self.skips(group) };
        let token = &self.saver.token;
        for (number, skip) in (before.totals.skip_count()..RECORDED_SKIPS).zip(&skips) {
            let [error, record] =
                [&skip.error, &skip.record].map(|text| shorten(text, RECORDED_CHARACTERS).into_owned());
            next.skips.push((format!("{token}-{number}"), Skip { error, record, ..skip.clone() }));
        }
        if let (Some(staged), Some(counted), false) = (&self.rejects, &mut next.rejects, skips.is_empty()) {
            let (csv, mut bytes) = (Csv::new(b',', true), Vec::new());
            for Skip { source, line, phase, error, record, .. } in &skips {
                let row = [
                    Value::from(&**source),
                    Value::Int(*line as i64),
                    Value::from(&**phase),
                    Value::from(&**error),
                    Value::from(&**record),
                ];
                csv.write_row(row.into_iter(), &mut bytes)?;
            }
            staged.append(counted, &bytes)?;
        }
        Ok((next, skips))
    }

    fn skips(&self, group: &Group) -> Vec<Skip> {
        let (batch, secrets) = (&*group.batch, &self.attempt.place.run.facts.secrets);
        let skip = |record: usize| {
            let Fate::Refused(phase, error) = &batch.records[record].fate else { return None };
            Some(Skip {
                step: self.attempt.name.clone(),
                source: batch.source(record).into(),
                line: batch.records[record].line,
                phase: phase.as_str().into(),
                error: secrets.mask(&error.to_string()),
                record: batch.raw(record, group.read_fields),
            })
        };
        group.records().filter_map(skip).collect()
    }

    fn committed(&mut self, mut state: State, skips: &[Skip], is_whole: bool) -> Result<()> {
        state.keep_setbacks(&self.state.totals);
        self.outputs.sum_names().for_each(|name| self.context.set(name, state.context.get_or_null(name)));
        self.state = state;
        let offered = self.saver.offer(&self.state);
        let has_skips = !std::mem::take(&mut self.state.skips).is_empty();
        offered?;
        // The next commit replaces the target's copy of these skips, so the repository must have them by then.
        if has_skips && self.target.as_ref().is_some_and(Target::keeps_checkpoint) {
            self.saver.save(Urgency::Durable)?;
        }
        let (run, context) = (&self.attempt.place.run, self.context);
        skips.iter().for_each(|skip| run.notify(context, |listener| listener.on_skip(context, skip)));
        if is_whole {
            run.notify(context, |listener| listener.after_chunk(context, &self.state.totals));
        }
        Ok(())
    }

    pub fn finish_files(&mut self) -> Result<Vec<Publication>> {
        self.state.context = self.context.values.lock().clone();
        self.attempt.update(|record| record.wrote_database = self.state.wrote_database);
        let mut files = self.outputs.finish_files(&self.state, self.context)?;
        files.extend(
            self.rejects
                .iter()
                .zip(&self.state.rejects)
                .map(|(staged, counted)| staged.finish(counted, &[], None))
                .next()
                .transpose()?,
        );
        Ok(files)
    }

    /// After a failure or a stop: stores the last commit, and shows the rejects so far.
    pub fn keep_for_restart(&mut self, error: &Error) {
        // After a lost connection or a cancelled call, a commit may have taken place unseen.
        let is_in_doubt =
            self.target.is_some() && matches!(error.kind(), ErrorKind::Transient | ErrorKind::Interrupted);
        self.target.iter_mut().for_each(Target::disconnect);
        self.attempt.update(|record| record.wrote_database = self.state.wrote_database || is_in_doubt);
        let mut stored = self.saver.offer(&self.state).and_then(|()| self.saver.save(Urgency::Confirmed));
        if let Some(rejects) = self.state.rejects.as_ref().filter(|_| stored.is_ok()) {
            let file =
                Publication { staged: rejects.path.clone(), target: rejects.target.clone(), length: rejects.length };
            stored = self.attempt.place.run.record(&Request::Show(file)).map(drop);
        }
        stored.unwrap_or_else(|error| self.context.log(error));
        if self.state.sequence == 0 && !is_in_doubt {
            self.saver.discard_files();
        }
    }
}

enum Setback {
    BeforeCommit(Error),
    AfterCommit(Error),
}

impl Setback {
    fn into_error(self) -> Error {
        let (Self::BeforeCommit(error) | Self::AfterCommit(error)) = self;
        error
    }
}
