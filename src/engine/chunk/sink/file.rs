//! A file writer. The workers have encoded its items, so it only appends their bytes.

use std::sync::Arc;

use super::protocol::{Binding, Sink, Staging};
use crate::{
    domain::{At, Error, ErrorKind, Result},
    engine::{
        chunk::{
            commit::Commit,
            held::{Portion, Slice},
            staged::StagedFile,
        },
        publication::Publication,
    },
    item::{Fields, StepContext, router::Delivery, writer::FileFormat},
};

pub(in crate::engine::chunk) struct FileSink {
    writer: usize,
    /// Its place among the commit's files.
    number: usize,
    format: Arc<dyn FileFormat>,
    file: StagedFile,
    header: Vec<u8>,
    context: StepContext,
}

impl FileSink {
    pub fn new(
        writer: usize,
        number: usize,
        format: Box<dyn FileFormat>,
        file: StagedFile,
        context: &StepContext,
    ) -> Self {
        Self { writer, number, format: format.into(), file, header: Vec::new(), context: context.clone() }
    }
}

impl Sink for FileSink {
    fn bind(&mut self, fields: &Fields, _: &Commit) -> Result<Vec<Binding>> {
        let format = Arc::get_mut(&mut self.format).ok_or_else(|| Error::fatal("a writer was bound twice"))?;
        let names = format.begin(fields, &mut self.header).map_err(|error| error.with_kind(ErrorKind::Fatal))?;
        Ok(vec![Binding { writer: self.writer, names, delivery: Delivery::Bytes(self.format.clone()) }])
    }

    fn stage(&mut self, portion: &mut Portion, staging: &mut Staging) -> Result<()> {
        let counted = &mut staging.next.files[self.number];
        if staging.needs_headers {
            self.file.append(counted, &self.header)?;
        }
        for Slice { batch, rows, .. } in portion.slices() {
            let share = batch.rows.routed.share(self.writer);
            // The bytes of rows that another sink has refused since are left out.
            let gaps =
                batch.refusals(rows.clone()).map(|(row, _)| share.find(row..row + 1)).filter(|gap| !gap.is_empty());
            let places = share.find(rows);
            let mut start = places.start;
            for gap in gaps.chain(std::iter::once(places.end..places.end)) {
                counted.items += (gap.start - start) as u64;
                self.format.check_count(counted.items).at(counted.target.display())?;
                self.file.append(counted, share.bytes(start..gap.start))?;
                start = gap.end;
            }
        }
        Ok(())
    }

    fn finish(&mut self, last: &Commit) -> Result<Option<Publication>> {
        let footer = self.format.footer(self.context.scope())?;
        self.file.finish(&last.files[self.number], &footer, Some(&*self.format)).map(Some)
    }
}
