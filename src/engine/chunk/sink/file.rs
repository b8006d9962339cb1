//! A file writer. The workers have encoded its items, so it only appends their bytes.

use std::sync::Arc;

use super::protocol::{Binding, Sink, Staging};
use crate::{
    domain::{At, Error, ErrorKind, Result},
    engine::{
        chunk::{
            commit::{Commit, CountedFile},
            held::{Portion, Slice},
            staged::StagedFile,
        },
        publication::Publication,
    },
    item::{
        Encoder, Fields, StepContext,
        router::Delivery,
        writer::{FileFormat, FileScope, Numbered, Selection},
    },
};

/// What it takes to turn items into a file's bytes, whether into one file or many.
pub(in crate::engine::chunk) struct FileWriter {
    /// In the step's list.
    pub place: usize,
    /// Its place among the commit's files.
    pub number: usize,
    pub format: Arc<dyn FileFormat>,
    pub selection: Selection,
    pub header: Vec<u8>,
}

impl FileWriter {
    /// Gives the names of the fields that it will write, and what encodes them.
    pub(super) fn begin(&mut self, fields: &Fields) -> Result<(Vec<String>, Arc<dyn Encoder>)> {
        let format = Arc::get_mut(&mut self.format).ok_or_else(|| Error::fatal("a writer was bound twice"))?;
        let taken = self.selection.of(fields)?;
        let names = format.begin(&taken, &mut self.header).map_err(|error| error.with_kind(ErrorKind::Fatal))?;
        Ok((names, self.selection.encoder(taken, self.format.clone())))
    }
}

/// Offers a writer's encoded items in order, and refuses those for which there is an error that can be skipped.
#[inline]
pub(super) fn refuse_or_fail(
    portion: &mut Portion,
    writer: usize,
    mut take: impl FnMut(&[u8]) -> Result<()>,
) -> Result<()> {
    let mut refused = Vec::new();
    for Slice { batch, rows, offset } in portion.slices() {
        let share = batch.rows.routed.share(writer);
        for place in share.find(rows).filter(|place| batch.is_kept(share.row(*place))) {
            match take(share.bytes(place..place + 1)) {
                Ok(()) => {}
                Err(error) if error.is_skippable() => refused.push((offset + share.row(place), error)),
                Err(error) => return Err(error.at_line(batch.place(share.row(place)))),
            }
        }
    }
    refused.into_iter().for_each(|(row, error)| portion.refuse(row, error));
    Ok(())
}

pub(in crate::engine::chunk) struct FileSink {
    pub writer: FileWriter,
    pub file: StagedFile,
    pub context: StepContext,
}

impl FileSink {
    /// Refuses the items that can't be written under the numbers that they would get.
    fn admit(&self, numbered: &dyn Numbered, portion: &mut Portion, counted: &mut CountedFile) -> Result<()> {
        let mut file = FileScope::only_file(self.context.scope(), counted.items);
        refuse_or_fail(portion, self.writer.place, |encoded| {
            counted.groups = numbered.admit(encoded, counted.groups, &file)?;
            file.count += 1;
            Ok(())
        })
    }
}

impl Sink for FileSink {
    fn bind(&mut self, fields: &Fields, _: &Commit) -> Result<Vec<Binding>> {
        let (names, encoder) = self.writer.begin(fields)?;
        Ok(vec![Binding { writer: self.writer.place, names, delivery: Delivery::Bytes(encoder) }])
    }

    fn stage(&mut self, portion: &mut Portion, staging: &mut Staging) -> Result<()> {
        let (counted, format) = (&mut staging.next.files[self.writer.number], &self.writer.format);
        if staging.needs_headers {
            self.file.append(counted, &self.writer.header)?;
        }
        format.numbered().map_or(Ok(()), |numbered| self.admit(numbered, portion, counted))?;
        for Slice { batch, rows, .. } in portion.slices() {
            let share = batch.rows.routed.share(self.writer.place);
            // The bytes of rows that have been refused since they were encoded are left out.
            let gaps =
                batch.refusals(rows.clone()).map(|(row, _)| share.find(row..row + 1)).filter(|gap| !gap.is_empty());
            let places = share.find(rows);
            let mut start = places.start;
            for gap in gaps.chain(std::iter::once(places.end..places.end)) {
                let separator = if counted.items == 0 && gap.start > start { format.separator_length() } else { 0 };
                counted.items += (gap.start - start) as u64;
                format.check_count(counted.items).at(counted.target.display())?;
                self.file.append(counted, &share.bytes(start..gap.start)[separator..])?;
                start = gap.end;
            }
        }
        Ok(())
    }

    fn finish(&mut self, last: &Commit) -> Result<Option<Publication>> {
        let (mut counted, format) = (last.files[self.writer.number].clone(), &*self.writer.format);
        if last.fields.is_none() {
            self.file.append(&mut counted, &format.header_without_fields())?;
        }
        let file = FileScope::only_file(self.context.scope(), counted.items);
        self.file.finish(&counted, Some((format, &file))).map(Some)
    }
}
