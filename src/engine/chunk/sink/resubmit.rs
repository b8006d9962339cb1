//! `skip.resubmit`. Its staged file only lists where each skipped record is, a line of JSON each. The file that is
//! published is copied together from the input.

use std::{
    fs::File,
    io::{BufRead, BufReader, BufWriter, Read, Write},
};

use super::protocol::{Sink, Staging};
use crate::{
    domain::{At, Result, text::counted},
    engine::{
        chunk::{
            commit::CountedFile,
            held::Portion,
            staged::{StagedFile, packed},
        },
        publication::{Publication, create_like},
    },
    item::{
        StepContext,
        reader::{Reader, RecordMark, Wanted},
    },
};

/// A record's file, its first line and its mark. None for an item that isn't one record.
type Listed = Option<(String, u64, RecordMark)>;

pub(in crate::engine::chunk) struct ResubmitSink {
    pub file: StagedFile,
    /// From this pass on, the items are groups.
    pub first_grouped_pass: Option<usize>,
}

impl Sink for ResubmitSink {
    fn stage(&mut self, portion: &mut Portion, staging: &mut Staging) -> Result<()> {
        let are_records = self.first_grouped_pass.is_none_or(|grouped| staging.next.pass < grouped);
        let (Some(counted), mut bytes) = (&mut staging.next.resubmit, Vec::new()) else { return Ok(()) };
        for row in portion.refusals().map(|(batch, row, _)| batch.row(row)) {
            let place = || (row.origin().name.to_string(), row.line(), RecordMark::of(&row.raw(staging.read_fields)));
            serde_json::to_writer::<_, Listed>(&mut bytes, &are_records.then(place))?;
            bytes.push(b'\n');
        }
        self.file.append(counted, &bytes)
    }
}

/// The [`resubmission`], ready to be published.
pub(in crate::engine::chunk) fn finished_resubmission(
    list: &CountedFile,
    reader: &Reader,
    context: &StepContext,
) -> Result<Publication> {
    let Publication { staged, target, .. } = resubmission(list, reader, context)?;
    let finish = || {
        let staged = packed(staged, &target)?;
        let file = File::open(&staged)?;
        file.sync_data()?;
        Result::<_>::Ok(Publication::new(staged, target.clone(), file.metadata()?.len()))
    };
    finish().at(format_args!("can't write {}", target.display()))
}

/// Builds the file of the records that are listed so far. It is neither packed nor synced.
pub(in crate::engine::chunk) fn resubmission(
    list: &CountedFile,
    reader: &Reader,
    context: &StepContext,
) -> Result<Publication> {
    let built = list.path.with_extension("built");
    let build = || {
        let (mut wanted, mut groups) = (Wanted::new(), 0);
        for line in BufReader::new(File::open(&list.path)?.take(list.length)).lines() {
            match serde_json::from_str::<Listed>(&line?)? {
                Some((name, line, mark)) => drop(wanted.entry(name).or_default().insert(line, mark)),
                None => groups += 1,
            }
        }
        create_like(&list.target, &built)?;
        let mut out = BufWriter::new(File::create(&built)?);
        reader.source(context)?.excerpt(&mut wanted, context, &mut out)?;
        out.flush()?;
        let left_out = groups + wanted.values().map(|records| records.len() as u64).sum::<u64>();
        if left_out > 0 {
            let items = counted(left_out, "skipped item");
            context.warn(format_args!("`resubmit` lacks {items}: only a record of the step's input can be put there"));
        }
        Result::<_>::Ok(built.metadata()?.len())
    };
    let length = build().at("`resubmit`")?;
    Ok(Publication::new(built, list.target.clone(), length))
}
