//! The rejects file, which gets every skipped record of every pass.

use std::io::Read;

use super::protocol::{Sink, Staging};
use crate::{
    domain::{Result, Secrets, Value},
    engine::{
        chunk::{
            commit::{Commit, CountedFile},
            held::Portion,
            staged::StagedFile,
        },
        publication::Publication,
    },
    item::writer::csv::Csv,
};

const COLUMNS: [&str; 5] = ["source", "line", "phase", "error", "record"];
const WRITE_BYTES: usize = 256 << 10;

pub(in crate::engine::chunk) struct RejectsSink {
    file: StagedFile,
    csv: Csv,
    secrets: Secrets,
}

impl RejectsSink {
    /// Whether a file is one that some run has written as its rejects.
    pub fn has_written(file: impl Read) -> bool {
        let header = COLUMNS.join(",");
        std::io::read_to_string(file.take(header.len() as u64)).is_ok_and(|start| start == header)
    }

    /// Writes the header into a new file.
    pub fn new(mut file: StagedFile, counted: &mut CountedFile, secrets: &Secrets) -> Result<Self> {
        let (csv, mut header) = (Csv::new(b',', true), Vec::new());
        if counted.length == 0 {
            csv.write_row(COLUMNS.into_iter().map(Value::from), &mut header)?;
            file.append(counted, &header)?;
        }
        Ok(Self { file, csv, secrets: secrets.clone() })
    }
}

impl Sink for RejectsSink {
    fn stage(&mut self, portion: &mut Portion, staging: &mut Staging) -> Result<()> {
        let (Some(counted), mut bytes) = (&mut staging.next.rejects, Vec::new()) else { return Ok(()) };
        for (batch, row, refusal) in portion.refusals() {
            let row = batch.row(row);
            let cells = [
                Value::from(&*row.origin().name),
                Value::Int(row.line() as i64),
                Value::from(refusal.phase.as_str()),
                Value::from(self.secrets.mask(&refusal.error.to_string())),
                Value::from(row.raw(staging.read_fields)),
            ];
            self.csv.write_row(cells.into_iter(), &mut bytes)?;
            if bytes.len() > WRITE_BYTES {
                self.file.append(counted, &std::mem::take(&mut bytes))?;
            }
        }
        self.file.append(counted, &bytes)
    }

    fn finish(&mut self, last: &Commit) -> Result<Option<Publication>> {
        last.rejects.as_ref().map(|counted| self.file.finish(counted, None)).transpose()
    }
}
