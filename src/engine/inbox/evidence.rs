//! What the records of a partition's steps tell of its file.

use super::held::{Inbox, InboxFile};
use crate::{
    definition::{Body, Step},
    domain::{Result, Status, StepExecution},
    engine::place::Place,
    item::{reader::Touched, writer::Writer},
    repository::{HeldFile, Sighting},
};

impl Inbox<'_> {
    /// The partition's own step and those inside it, as far as they have run.
    pub(super) fn steps_of<'p>(&self, place: &'p Place) -> Vec<(&'p Step, StepExecution)> {
        let run = &place.run;
        let ids = self.element.descendants().into_iter().map(|inner| &inner.id);
        ids.filter_map(|id| run.job.steps.get(id).zip(run.latest(&place.name_of(id)))).collect()
    }

    /// The steps of the job that a step runs as a child, and of that one's children.
    fn in_child(&self, record: &StepExecution) -> Result<Vec<StepExecution>> {
        let Some(child_id) = record.child_id else { return Ok(Vec::new()) };
        let history = self.repository.read(|tables| {
            tables.instance_of(child_id)?.map(|instance| tables.history(instance, i64::MAX, false)).transpose()
        })?;
        let mut steps: Vec<StepExecution> = history.unwrap_or_default().into_values().collect();
        let deeper: Vec<_> = steps.iter().map(|step| self.in_child(step)).collect::<Result<_>>()?;
        steps.extend(deeper.into_iter().flatten());
        Ok(steps)
    }

    /// Whether any row has been committed, or may have been.
    pub(super) fn has_committed(&self, place: &Place) -> Result<bool> {
        let has_written = |record: &StepExecution| {
            record.progress.counts_items && (record.wrote_database || record.totals.write_count > 0)
        };
        for (step, record) in self.steps_of(place) {
            let has_rows = match &step.body {
                Body::Chunk(chunk) if chunk.write.iter().all(|it| matches!(it.writer.options, Writer::Discard(_))) => {
                    false
                }
                // What it was given can't be taken back.
                Body::Chunk(chunk) if chunk.has_custom_writer() => record.progress.read_in.is_some(),
                _ => has_written(&record) || self.in_child(&record)?.iter().any(has_written),
            };
            if has_rows {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The content that went through a completed partition. A file may be mended before a restart, and may also be
    /// overwritten when the steps that read it are done. So it is what the file was when the first of them last read it.
    pub(super) fn loaded<'h>(
        &self,
        place: &Place,
        file: &InboxFile,
        held: &'h HeldFile,
    ) -> Result<Option<&'h Sighting>> {
        let steps = self.steps_of(place);
        let reads_the_file = |step: &Step| {
            let Body::Chunk(chunk) = &step.body else { return false };
            let Touched::Files(path) = chunk.read.options.touches() else { return false };
            path.get(place).and_then(|path| self.stores.locate(&path)).is_ok_and(|path| path == file.path)
        };
        let readers = steps.iter().filter(|(step, _)| reads_the_file(step));
        let mut read_in = readers.filter_map(|(_, record)| record.progress.read_in).min();
        if read_in.is_none() {
            // There is no telling which step has read it, so any that completed may have.
            let mut records: Vec<_> = steps.iter().map(|(_, record)| self.in_child(record)).collect::<Result<_>>()?;
            records.push(steps.into_iter().map(|(_, record)| record).collect());
            let completed = records.iter().flatten().filter(|record| record.status == Status::Completed);
            read_in = completed.map(|record| record.progress.read_in.unwrap_or(record.execution_id)).min();
        }
        Ok(held.sightings.iter().rfind(|sighting| read_in.is_none_or(|read_in| sighting.execution_id <= read_in)))
    }
}
