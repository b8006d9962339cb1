//! Reads the file as a draft would.

use std::sync::Arc;

use super::{
    column::Column,
    reading::{Format, Reading},
    yaml::{Lines, literal},
};
use crate::{
    definition::{Body, Job, Registry},
    domain::{Error, Result, mask_passwords},
    engine::lone_context,
    item::{
        Checkpoint, Frame, Row, StepContext,
        frame::Ending,
        reader::{FRAME_BYTES, Glance, Pace, ReaderOptions, Undecodable},
    },
};

pub(super) const SAMPLED_RECORDS: usize = 100_000;

pub(super) struct Sample {
    pub columns: Vec<Column>,
    pub records: usize,
    pub bad_records: usize,
    pub first_fault: Option<Error>,
}

/// A job that only reads.
fn job(reading: &Reading) -> Result<Job> {
    let mut chunk = reading.lines(&literal(&reading.path)).under("read");
    chunk.push("write: [{discard: {}}]");
    let mut step = Lines::default();
    step.push("id: probe");
    step.append(chunk.under("chunk"));
    let source = format!("name: probe\n{}", step.listed().under("steps"));
    Ok(Job::parse(source, &std::env::current_dir()?.join("draft.yaml"), &Registry::new())?)
}

/// The job's own error would point into a file that the user has never seen.
pub(super) fn check_encoding(name: &str) -> Result<()> {
    job(&Reading::of("any.csv", Some(name))?).map(drop).map_err(|_| {
        Error::fatal(format_args!("--encoding {name} is unknown"))
            .hint("use a name such as utf-8, windows-1252, shift_jis or ibm037")
    })
}

fn with_reader<T>(reading: &Reading, work: impl FnOnce(&dyn ReaderOptions, &StepContext) -> Result<T>) -> Result<T> {
    let job = Arc::new(job(reading)?);
    let Some(Body::Chunk(chunk)) = job.steps.get("probe").map(|step| &step.body) else {
        return Err(Error::fatal("the draft has no chunk step"));
    };
    work(&*chunk.read.options, &lone_context(job.clone())?).map_err(|error| match is_undecodable(&error) {
        true => Error::fatal(mask_passwords(error.message())).hint("name its encoding, as in --encoding windows-1252"),
        false => Error::fatal(mask_passwords(&error.to_string())),
    })
}

fn is_undecodable(error: &Error) -> bool {
    error.source().is_some_and(|source| source.is::<Undecodable>())
}

pub(super) fn glance(reading: &Reading) -> Result<Glance> {
    let mut reading = reading.clone();
    if reading.format == Format::Xml {
        reading.options.set("items", "any");
    }
    with_reader(&reading, |reader, step| reader.glance(step))
}

/// Fails if the reader does, or if bad records are the rule: the file is then not what it was taken for.
pub(super) fn sample(reading: &Reading) -> Result<Sample> {
    with_reader(reading, |reader, step| {
        let mut source = reader.source(step)?;
        let fields = source.open(&Checkpoint::default(), Pace::unchecked())?.fields;
        let columns = fields.names().map(|name| Column::new(name, step.scope().zone())).collect();
        let mut sample = Sample { columns, records: 0, bad_records: 0, first_fault: None };
        let mut frame = Frame::default();
        while sample.records < SAMPLED_RECORDS && frame.ending.is_none() {
            frame.clear();
            source.fill(&mut frame, FRAME_BYTES)?;
            frame.parse();
            sample.take(&frame)?;
        }
        source.close()?;
        match (frame.ending, &sample.first_fault) {
            (Some(Ending::Failure(error)), _) => Err(error),
            (_, Some(fault)) if sample.bad_records * 2 >= sample.records => Err(fault.clone()),
            _ => Ok(sample),
        }
    })
}

impl Sample {
    fn take(&mut self, frame: &Frame) -> Result<()> {
        let records = &frame.records;
        for record in 0..records.len().min(SAMPLED_RECORDS - self.records) {
            self.records += 1;
            if let [(_, refusal)] = records.refusals(record..record + 1) {
                let error = refusal.error.clone().at(records.place(record));
                if is_undecodable(&error) {
                    return Err(error);
                }
                self.bad_records += 1;
                self.first_fault.get_or_insert(error);
            } else {
                let row = Row::of_record(records, record);
                self.columns.iter_mut().enumerate().for_each(|(slot, column)| column.see(&row.value(slot)));
            }
        }
        Ok(())
    }
}
