//! A writer in Rust, or `discard`. What it has been given can't be taken back, so it gets no row twice.

use super::protocol::{Binding, Sink, Staging};
use crate::{
    domain::{Error, ErrorKind, Result},
    engine::chunk::{commit::Commit, held::Portion},
    item::{Checkpoint, Fields, ItemWriter, StepContext, router::Delivery},
};

pub(in crate::engine::chunk) struct CustomSink {
    writer: usize,
    /// Its place among the commit's `writers`.
    number: usize,
    /// None for `discard`.
    component: Option<Box<dyn ItemWriter>>,
    context: StepContext,
    /// Set while it is open.
    fields: Option<Fields>,
    /// The first row that it hasn't been offered.
    delivered: usize,
    /// For the commit that is being tried.
    checkpoint: Option<Checkpoint>,
}

impl CustomSink {
    pub fn new(writer: usize, number: usize, component: Option<Box<dyn ItemWriter>>, context: &StepContext) -> Self {
        Self { writer, number, component, context: context.clone(), fields: None, delivered: 0, checkpoint: None }
    }
}

/// It has used up its own tries, and trying the whole chunk again would repeat items.
pub(super) fn no_more_tries(error: Error) -> Error {
    if error.kind() == ErrorKind::Transient { error.with_kind(ErrorKind::Fatal) } else { error }
}

impl Sink for CustomSink {
    fn bind(&mut self, fields: &Fields, _: &Commit) -> Result<Vec<Binding>> {
        let delivery = if self.component.is_some() { Delivery::Cells } else { Delivery::Nothing };
        Ok(vec![Binding { writer: self.writer, names: fields.names().map(String::from).collect(), delivery }])
    }

    fn open(&mut self, fields: &Fields, from: &Commit) -> Result<()> {
        let checkpoint = from.writers.get(self.number).cloned().unwrap_or_default();
        self.component.iter_mut().try_for_each(|component| component.open(&self.context, fields, &checkpoint))?;
        self.fields = Some(fields.clone());
        Ok(())
    }

    fn stage(&mut self, portion: &mut Portion, staging: &mut Staging) -> Result<()> {
        let (Some(component), Some(fields)) = (&mut self.component, &self.fields) else { return Ok(()) };
        let (rows, mut refused) = (self.delivered.max(portion.rows.start)..portion.rows.end, Vec::new());
        self.delivered = rows.end;
        for (batch, row, number) in portion.taken_by(self.writer, rows) {
            match staging.tries.persist(&self.context, || component.write(&batch.item(row, fields))) {
                Ok(()) => {}
                Err(error) if error.is_skippable() => refused.push((number, error)),
                Err(error) => return Err(no_more_tries(error).at_line(batch.place(row))),
            }
        }
        refused.into_iter().for_each(|(row, error)| portion.refuse(row, error));
        Ok(())
    }

    fn flush(&mut self, staging: &mut Staging) -> Result<()> {
        let (Some(component), Some(_)) = (&mut self.component, &self.fields) else { return Ok(()) };
        if self.checkpoint.is_none() {
            self.checkpoint =
                Some(staging.tries.persist(&self.context, || component.checkpoint()).map_err(no_more_tries)?);
        }
        let writers = &mut staging.next.writers;
        writers.resize(writers.len().max(self.number + 1), Checkpoint::default());
        writers[self.number] = self.checkpoint.clone().unwrap_or_default();
        Ok(())
    }

    fn keep(&mut self) {
        self.checkpoint = None;
    }

    fn close(&mut self) -> Result<()> {
        self.fields.take().and(self.component.as_mut()).map_or(Ok(()), |component| component.close())
    }
}
